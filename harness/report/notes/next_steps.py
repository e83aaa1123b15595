"""What to run next about a suite."""

import re
from typing import NamedTuple

from harness.gate.receipt import SuiteResult
from harness.report import display
from harness.report.judges.words import pending_step
from harness.suites.reply_check import DECLARE_REPLY
from harness.upkeep.accept import NO_CALLS_CAUSES, lacking_replies, lacks_calls, newly_unscored

UPGRADE_STEP = "The baseline is from another version of the diagnosis. To gate on what this one sees"
_WANTS_A_KEY = re.compile(r"(?i:api.?key|credentials)|_(KEY|TOKEN|SECRET)\b")


class NextStep(NamedTuple):
    """What to do next: some words, and the command."""

    lead: str
    command: str


def next_step(suite: SuiteResult, *, with_variants: bool = False) -> NextStep | None:
    """Return what to do about the suite, if anything."""
    name = suite.card.suite
    lacking = [] if suite.problems else lacking_replies(suite)
    if (suite.misses or lacking) and suite.stage_is_outdated:
        lead = "The last rebuild does not cover this run. Bring it up to date (nothing is paid for twice)"
        return NextStep(lead, display.command("rebuild", name))
    if (suite.misses or lacking) and suite.staged:
        return NextStep("A rebuild has recorded these. To keep it", accept_command(name))
    if suite.pending:
        return NextStep(*pending_step(suite))
    if suite.misses:
        size = f"at least {display.count(sum(group.count for group in suite.misses), 'call')}"
        if _has_edited_requests(suite):
            lead = f"Record the new requests and compare ({size}; --plan gives the cost)"
            return NextStep(lead, display.command("rebuild", name))
        return NextStep(f"Record them ({size})", display.command("record", name))
    if suite.comparison.looks == "stopped" and not suite.problems:
        return NextStep("To accept it, first ask for the other cases", display.command("rebuild", name))
    if suite.orphan:
        return NextStep("If the suite is gone for good", accept_command(suite.name))
    if lacking:
        lead = f"Replies were used again or out of order in {display.listed(lacking)}. Get the real ones"
        return NextStep(lead, display.command("record", name))
    lost = bool(newly_unscored(suite))
    if suite.passed and suite.whole and newly_unread(suite):
        lead = f"Give {display.one_line(name)} that reply= or, if those scores were only the app's fallbacks"
        return NextStep(lead, accept_command(suite.name, lost=True))
    if suite.passed and suite.whole and suite.comparison.upgraded:
        return NextStep(UPGRADE_STEP, accept_command(suite.name, lost=lost))
    if suite.passed and suite.whole and (unchecked := suite.comparison.unchecked):
        lead = f"The baseline of {display.one_line(suite.name)} does not hold {display.listed(unchecked)}"
        return NextStep(f"{lead}. To gate on that too", accept_command(suite.name))
    if suite.is_broken and not suite.problems:
        return _step_when_broken(suite)
    if suite.problems or suite.passed or suite.breaches or suite.skipped:
        return None
    target = name if with_variants else suite.name
    if lacks_calls(suite):
        lead = f"No case made a call. {NO_CALLS_CAUSES} If it is meant to make none"
        return NextStep(lead, accept_command(target, lost=lost, no_calls=True))
    lead = "Keep these results as the baseline" if suite.baseline is None else "If this is intended"
    if lost and suite.baseline is None:
        look = display.command("show", suite.name, min(newly_unscored(suite)))
        lead = f"To see why a case has no score, run `{look}`. To keep these results even so"
    return NextStep(lead, accept_command(target, lost=lost))


def _has_edited_requests(suite: SuiteResult) -> bool:
    """Return whether a case of the baseline asks otherwise. A new case has nothing to be compared with."""
    if suite.baseline is None or not any(group.edits for group in suite.misses):
        return False
    accepted = {row.id for row in suite.baseline.rows}
    return any(problem.request and problem.case in accepted for problem in suite.problems)


def _step_when_broken(suite: SuiteResult) -> NextStep:
    case = next(row.id for row in suite.card.rows if row.layer == "app")
    evidence = suite.evidence.get(case)
    wants_a_key = evidence and _WANTS_A_KEY.search(evidence.reason or "")
    made_calls = any(row.calls for row in suite.card.rows)
    if made_calls or suite.baseline:
        staged = ["--staged"] * (suite.from_stage and made_calls)
        hint = "If the API key is not set, set it and try again. " if wants_a_key and not made_calls else ""
        return NextStep(f"{hint}For the whole traceback", display.command("show", suite.name, case, *staged))
    fix = "With the API key set" if wants_a_key else "Once that exception is mended"
    command = display.command("rebuild" if suite.from_stage else "record", suite.card.suite)
    return NextStep(f"No case got as far as a call. {fix}", command)


def newly_unread(suite: SuiteResult) -> list[str]:
    """Return the cases that another version of the diagnosis scored, and that `reply=` can score again."""
    comparison, evidence = suite.comparison, suite.evidence
    lost = comparison.lost if comparison.upgraded else []
    return [case for case in lost if case in evidence and DECLARE_REPLY in (evidence[case].reason or "")]


def accept_command(*names: str, lost: bool = False, no_calls: bool = False) -> str:
    """Return the command that accepts these suites, or all."""
    flags = ["--allow-unscored"] * lost + ["--allow-no-calls"] * no_calls
    return display.command("accept", *names, "--reason", "...", *flags)
