"""The project's own command for recording stale tests again."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.audit.observed import ObservedTest, OpenedCassette

_RECORD_ONCE = {"pytest-recording": "--record-mode=once", "pytest-vcr": "--vcr-record=once"}


@dataclass(slots=True)
class RecordAgain:
    """Shell commands, to be run in the project's root."""

    command: str
    first_test: str  # the same for the first test alone
    before: str | None  # what must be edited first


def record_again(
    root: Path, stale: Sequence[ObservedTest], tests: Sequence[ObservedTest]
) -> RecordAgain | None:
    """Return the commands for the stale tests among all that use vcrpy."""
    if not stale:
        return None
    before = None
    if any(each.is_mode_in_code and each.record_mode == "none" for each in _cassettes_of(stale, tests)):
        before = 'Your code sets record_mode to "none", so make that "once" first.'
    return RecordAgain(_command(root, stale, tests), _command(root, stale[:1], tests), before)


def _cassettes_of(stale: Sequence[ObservedTest], tests: Sequence[ObservedTest]) -> list[OpenedCassette]:
    """A wide fixture's cassette may have been opened for another test."""
    names = {each.cassette for test in stale for each in test.differences if not each.only_varies}
    return [cassette for test in tests for cassette in test.opened if cassette.name in names]


def _command(root: Path, stale: Sequence[ObservedTest], tests: Sequence[ObservedTest]) -> str:
    """Files are deleted, since in mode `all` an older vcrpy adds to one and goes on playing its old calls."""
    cassettes = _cassettes_of(stale, tests)
    files = {file for cassette in cassettes for file in cassette.files}
    names = {each.name for test in tests for each in test.opened if not files.isdisjoint(each.files)}
    # Whoever shares a cassette loses its calls with it.
    sharers = [test for test in tests if not names.isdisjoint(test.played)]
    arguments = dict.fromkeys(_argument(root, test) for test in [*stale, *sharers])
    openers = {cassette.opener for cassette in cassettes}
    can_rewrite = not any(each.is_mode_in_code or each.files != [each.name] for each in cassettes)
    if openers == {"pytest-recording"} and can_rewrite and len(cassettes) == len(files) == len(arguments):
        return shlex.join(["pytest", "--record-mode=rewrite", *arguments])
    options = [_RECORD_ONCE[opener] for opener in openers if opener in _RECORD_ONCE]
    return f"{shlex.join(['rm', '--', *sorted(files)])} && {shlex.join(['pytest', *options, *arguments])}"


def _argument(root: Path, test: ObservedTest) -> str:
    """Return a test as pytest's argument. Its id starts from pytest's own root, which may be another."""
    return f"{Path(os.path.relpath(test.file, root)).as_posix()}::{test.id.partition('::')[2]}"
