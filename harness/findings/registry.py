"""The built-in checks, and how a list of checks is run."""

import copy
import re
from collections.abc import Sequence
from dataclasses import replace

from harness.diagnose.diagnosis import brief, said
from harness.errors import HarnessError
from harness.findings.agents import agent_findings
from harness.findings.batches import batch_findings
from harness.findings.check import Check
from harness.findings.thresholds import Thresholds
from harness.models import Call, Finding

BUILT_IN_CHECKS: tuple[Check, ...] = (batch_findings, agent_findings)

# A finding's name goes into baselines, links and tags as it is, unscrubbed.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")


class CheckFailed(HarnessError):
    """A check from outside the package raised, or returned something other than findings."""


def run_checks(checks: Sequence[Check], calls: Sequence[Call], thresholds: Thresholds) -> list[Finding]:
    """Return the findings of each check in turn. Raises `CheckFailed`."""
    findings: list[Finding] = []
    for check in checks:
        if check in BUILT_IN_CHECKS:
            findings += check(calls, thresholds)  # they change nothing, and a copy would slow every case
        else:
            findings += _run_on_copies(check, calls, thresholds)
    return findings


def _run_on_copies(check: Check, calls: Sequence[Call], thresholds: Thresholds) -> list[Finding]:
    """Run a check so that nothing it does to the calls reaches the metrics, the row or another check."""
    name = getattr(check, "__name__", type(check).__name__)
    try:
        findings = list(check(_copies(calls), thresholds))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # or `pytest.skip` and `sys.exit` would decide the case
        raise CheckFailed(f"The check {name} failed with {said(error)}. Fix it, or leave it out.") from error
    for finding in findings:
        mistake = _mistake_in(finding, len(calls))
        if mistake:
            raise CheckFailed(f"The check {name} returned {brief(repr(finding))}. {mistake}")
    return [replace(finding) for finding in findings]


def _copies(calls: Sequence[Call]) -> list[Call]:
    # `on_overrun` leads to the recorder, which is neither to be copied nor to be called.
    detached = [replace(call, response=replace(call.response, on_overrun=None)) for call in calls]
    return copy.deepcopy(detached)


def _mistake_in(finding: object, call_count: int) -> str | None:
    """Return what to do about a value that no row can hold as a finding."""
    if not isinstance(finding, Finding):
        return "Return a list of Finding(name, evidence, call)."
    if not isinstance(finding.name, str) or not _NAME.fullmatch(finding.name):
        return "Give it a short name with no spaces, such as 'slow_reply'."
    if not isinstance(finding.evidence, str):
        return "Give its evidence as text."
    if finding.call is not None and not (type(finding.call) is int and 0 <= finding.call < call_count):
        return f"Its call must be None, or an index from 0 into the {call_count} that the check was given."
    return None
