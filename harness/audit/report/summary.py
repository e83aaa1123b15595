"""The findings of an audit, as data. Every view is made from it, and its JSON is this, field for field."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.audit.accepted import Accepted
from harness.audit.driver import Run
from harness.audit.edits import path_of
from harness.audit.observed import ObservedTest
from harness.audit.report.cassettes import CassetteFindings, findings_in
from harness.audit.report.groups import EditGroup, ShownEdit, grouped
from harness.audit.report.record_again import RecordAgain, record_again
from harness.settings import Project

# unrecorded: it sent a request, and has no recording. unchecked: its cassette kept no body to compare.
# idle: it opened a cassette, and sent nothing.
Status = Literal[
    "exact", "varies", "stale", "unrecorded", "unchecked", "damaged", "failed", "idle", "skipped"
]


@dataclass(slots=True)
class AuditedTest:
    """A test that uses vcrpy."""

    id: str
    status: Status
    outcome: str  # as pytest has it
    is_accepted: bool  # `accept --vcr` has accepted each of its differences
    cassettes: list[str]
    edits: list[ShownEdit]
    varying: list[str]  # the places that differ from run to run
    is_unsteady: bool  # it differs from run to run where no mask will do


@dataclass(frozen=True, slots=True)
class NotAudited:
    """A test or a file of which the audit cannot say that it is not stale."""

    name: str
    why: str


@dataclass(slots=True)
class Summary:
    """All that an audit has found."""

    exit_code: int
    is_gated: bool  # the project has run `accept --vcr`
    tests: list[AuditedTest]
    groups: list[EditGroup]
    record_again: RecordAgain | None
    cassettes: CassetteFindings
    not_audited: list[NotAudited]

    def having(self, status: Status) -> list[AuditedTest]:
        """Return the tests of one status."""
        return [test for test in self.tests if test.status == status]


def summarise(project: Project, run: Run, paths: Sequence[str] = ()) -> Summary:
    """Return the summary of a run of the tests at these paths, or of all."""
    accepted = Accepted(project.root)
    observed = [test for test in run.tests.values() if uses_vcrpy(test)]
    tests = [_audited(project, test, accepted) for test in observed]
    stale = [each for each, test in zip(observed, tests, strict=True) if test.status == "stale"]
    not_audited = list(dict.fromkeys(_not_audited(run, observed, tests)))
    folders = [Path(path).resolve() for path in paths or ["."] if Path(path).is_dir()]
    findings = findings_in(project.root, observed, folders)
    return Summary(
        exit_code=_exit_code(bool(stale), not_audited),
        is_gated=accepted.folder.exists(),
        tests=tests,
        groups=grouped([(test.id, test.edits) for test in tests if test.status == "stale"]),
        record_again=record_again(project.root, stale, observed, is_whole=folders == [project.root]),
        cassettes=findings,
        not_audited=not_audited,
    )


def _exit_code(is_stale: bool, not_audited: list[NotAudited]) -> int:
    if is_stale:
        return 1
    return 3 if not_audited else 0


def uses_vcrpy(test: ObservedTest) -> bool:
    """A marker alone does not show that: many a project gives one to every test of a file."""
    if test.played or any(cassette.files or cassette.damage for cassette in test.opened):
        return True
    return test.has_marker and test.outcome != "passed"


def status_of(test: ObservedTest) -> Status:
    """Return the worst that is true of a test."""
    if test.error_in_harness or any(cassette.damage for cassette in test.opened):
        return "damaged"
    if any(each.recorded is not None and not each.only_varies for each in test.differences):
        return "stale"
    if any(each.recorded is None for each in test.differences):
        return "unrecorded"
    if test.outcome in ("failed", "skipped"):
        return test.outcome
    if test.outcome == "xfailed" and not test.played:
        return "skipped"
    if test.hides_a_body:
        return "unchecked"
    if test.differences:
        return "varies"
    return "exact" if test.played else "idle"


def _audited(project: Project, test: ObservedTest, accepted: Accepted) -> AuditedTest:
    edits = [
        edit
        for difference in test.differences
        for edit in ShownEdit.all_in(difference, accepted, project.settings.redact)
    ]
    varying = [path_of(mask.place) for difference in test.differences for mask in difference.masks]
    return AuditedTest(
        id=test.id,
        status=status_of(test),
        outcome=test.outcome,
        is_accepted=bool(test.differences) and all(map(accepted.covers, test.differences)),
        cassettes=list(dict.fromkeys([*(cassette.name for cassette in test.opened), *test.played])),
        edits=list(dict.fromkeys(edits)),
        varying=list(dict.fromkeys(varying)),
        is_unsteady=any(difference.is_unsteady for difference in test.differences),
    )


def _not_audited(run: Run, observed: list[ObservedTest], tests: list[AuditedTest]) -> Iterator[NotAudited]:
    are_all_skipped = all(test.status == "skipped" for test in tests)
    for file in run.uncollected:
        yield NotAudited(file.file, f"It cannot be imported ({file.error}). pytest shows why.")
    for name in run.unfinished:
        yield NotAudited(name, "pytest crashed or was stopped before the test had ended.")
    for each, test in zip(observed, tests, strict=True):
        if each.error_in_harness:
            yield NotAudited(test.id, each.error_in_harness)
        elif test.status == "damaged":
            yield from (NotAudited(test.id, cassette.damage) for cassette in each.opened if cassette.damage)
        elif test.status == "failed" and each.blocked:
            yield NotAudited(
                test.id, f"It failed, and an audit is offline, so it was kept from {each.blocked[0]}."
            )
        elif test.status == "failed":
            error = f" with {each.error}" if each.error else ""
            yield NotAudited(test.id, f"It failed{error}, so it may have more to send. pytest shows why.")
        elif are_all_skipped:
            yield NotAudited(
                test.id, "pytest skips it here. If that is for a key, set its variable to any value."
            )
        elif test.status == "unchecked":
            yield NotAudited(
                test.id, "Its cassette has no body that can be compared, so no edit to it is seen or gated."
            )
        elif test.status == "unrecorded" and test.outcome == "failed":
            yield NotAudited(test.id, "It has no recording, and failed. Record it.")
        elif test.status == "unrecorded" and not test.is_accepted:
            yield NotAudited(
                test.id, "It has no recording, and goes on with no reply. Record it, or accept that."
            )
