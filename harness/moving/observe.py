"""The first step of a move: an audit shows which tests use vcrpy, and what each of them plays."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from harness.audit.driver import run_audit
from harness.audit.forms import Mask
from harness.audit.observed import ObservedTest, OpenedCassette
from harness.audit.report.summary import status_of, uses_vcrpy
from harness.errors import HarnessError, UsageError
from harness.moving.draft import Orders, VcrTest
from harness.moving.move import from_root
from harness.report import display
from harness.settings import Project


def observe(project: Project, paths: Sequence[str]) -> Orders:
    """Run the tests at these paths, or all, under vcrpy, and return the orders for their move."""
    run = run_audit(project.root, from_root(project.root, paths), workers="0", folder=project.root)
    if run.unfinished:
        raise HarnessError(f"Nothing was moved: pytest crashed or was stopped in {run.unfinished[0]}.")
    # One with only the marker will get ours by the same edit, so it is tried too.
    tests = [test for test in run.tests.values() if uses_vcrpy(test) or test.has_marker or test.differences]
    if not tests:
        unread = "".join(f"\n{each.file} cannot be imported ({each.error})." for each in run.uncollected)
        raise UsageError(
            f"pytest ran {display.count(len(run.tests), 'test')}, and none uses vcrpy. Run this where you "
            f"run pytest, with its plugins installed, and before you change the marker.{unread}"
        )
    opened = {cassette.name: cassette for test in tests for cassette in test.opened}
    users = Counter(file for test in tests for file in _files_of(_cassettes_of(test, opened)))
    orders = Orders()
    for each in run.uncollected:
        orders.refused[each.file] = f"It cannot be imported ({each.error}). pytest shows why."
    for test in tests:
        damage = [cassette.damage for cassette in test.opened if cassette.damage]
        damage += filter(None, [test.error_in_harness])
        if damage:
            orders.refused[test.id] = damage[0]
        elif test.outcome == "skipped":
            orders.skipped.append(test.id)
        else:
            orders.tests[test.id] = _described(project, test, _cassettes_of(test, opened), users)
    return orders


def _cassettes_of(test: ObservedTest, opened: dict[str, OpenedCassette]) -> list[OpenedCassette]:
    """Return the cassettes that a test opened, or played while a wide fixture held them open."""
    held_open = {name: opened[name] for name in test.played if name in opened}
    return list((held_open | {cassette.name: cassette for cassette in test.opened}).values())


def _files_of(cassettes: list[OpenedCassette]) -> list[str]:
    """pytest-recording may join several files into one cassette."""
    return sorted({file for cassette in cassettes for file in cassette.files})


def _described(
    project: Project, test: ObservedTest, cassettes: list[OpenedCassette], users: Counter[str]
) -> VcrTest:
    played: dict[str, dict[int, list[Mask]]] = {}
    for name, indexes in sorted(test.played.items()):
        played[name] = {index: [] for index in sorted(indexes)}
    for difference in test.differences:
        if difference.index is not None:
            played[difference.cassette][difference.index] += difference.masks
    shared = [each for each in cassettes if any(users[file] > 1 for file in each.files)]
    status = status_of(test)
    digest = hashlib.sha256(f"{status} {test.outcome} {len(shared)}".encode())
    for path in (project.root / file for file in _files_of(cassettes)):
        if path.is_file():
            digest.update(path.read_bytes())
    return VcrTest(
        file=test.file,
        status=status,
        hides_a_body=test.hides_a_body,
        played=played,
        shared={each.name: len(each.calls) for each in shared},
        digest=digest.hexdigest()[:16],
    )
