"""The project's own command for recording stale tests again."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.audit.observed import ObservedTest
from harness.audit.vcrpy.files import argument_for, path_from

_MODE_OPTIONS = {"pytest-recording": "--record-mode", "pytest-vcr": "--vcr-record"}


@dataclass(slots=True)
class RecordAgain:
    """Shell commands, to be run in the folder of the audit."""

    command: str
    first_test: str  # the same for the first test alone
    before: str | None  # what to do first


class _Plan:
    """The files to delete and the tests to run, so that some stale tests are recorded again.

    Files are deleted, since in mode `all` an older vcrpy adds to one and goes on playing its old calls.
    """

    def __init__(self, root: Path, stale: Sequence[ObservedTest], tests: Sequence[ObservedTest]) -> None:
        self._root = root
        # A wide fixture's cassette may have been opened for another test.
        names = {each.cassette for test in stale for each in test.differences if not each.only_varies}
        opened = [cassette for test in tests for cassette in test.opened]
        self._cassettes = [cassette for cassette in opened if cassette.name in names]
        self._files = {file for cassette in self._cassettes for file in cassette.files}
        # Whoever shares a file loses its calls with it.
        names |= {each.name for each in opened if not self._files.isdisjoint(each.files)}
        sharers = (test for test in tests if not names.isdisjoint(test.played))
        self._tests = list({test.id: test for test in [*stale, *sharers]}.values())
        is_shared = len(self._cassettes) > len({each.name for each in self._cassettes})
        self._mode = "new_episodes" if is_shared else "once"  # in `once`, only a file's first test records
        is_each_its_own = all(each.files == [each.name] for each in self._cassettes) and not is_shared
        by_option = all(
            each.opener == "pytest-recording" and not each.is_mode_in_code for each in self._cassettes
        )
        played: dict[str, set[int]] = defaultdict(set)
        for test in self._tests:
            for name, indexes in test.played.items():
                played[name] |= indexes
        self._has_unplayed_calls = any(len(each.calls) > len(played[each.name]) for each in self._cassettes)
        self._can_rewrite = is_each_its_own and by_option

    def command(self) -> str:
        """Return the shell command."""
        here = Path.cwd()
        tests = [argument_for(test.id, test.file, here) for test in self._tests]
        if self._can_rewrite:
            return shlex.join(["pytest", "--record-mode=rewrite", *tests])
        openers = sorted(_MODE_OPTIONS.keys() & {cassette.opener for cassette in self._cassettes})
        options = [f"{_MODE_OPTIONS[opener]}={self._mode}" for opener in openers]
        files = [path_from(here, self._root / file) for file in sorted(self._files)]
        return f"{shlex.join(['rm', '--', *files])} && {shlex.join(['pytest', *options, *tests])}"

    def cautions(self, *, is_whole: bool) -> Iterator[str]:
        """Yield what to do before the command is run."""
        will_do = {self._mode, "new_episodes", "all", "rewrite"}
        if any(each.is_mode_in_code and each.record_mode not in will_do for each in self._cassettes):
            yield f'First set record_mode to "{self._mode}" in your code.'
        if not is_whole and (self._has_unplayed_calls or not self._can_rewrite):
            yield "Check that no test outside this audit uses these files."


def record_again(
    root: Path, stale: Sequence[ObservedTest], tests: Sequence[ObservedTest], *, is_whole: bool
) -> RecordAgain | None:
    """Return the commands for the stale ones among these tests. `is_whole`: the project has no others."""
    if not stale:
        return None
    plan = _Plan(root, stale, tests)
    before = " ".join(plan.cautions(is_whole=is_whole)) or None
    return RecordAgain(plan.command(), _Plan(root, stale[:1], tests).command(), before)
