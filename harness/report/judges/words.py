"""The words for a judge: its name, why it has no scores, and how to get them."""

from collections.abc import Iterator, Sequence

from harness.gate.receipt import SuiteResult
from harness.report import display
from harness.suites.results.evidence import CallNote

_WITHOUT_EXPECTED = (
    "The judge is shown the expected value, so it must be asked again. If it need not see that, give "
    "metrics.judge see_expected=False, or leave it out of your own judge's request."
)


def named(judges: Sequence[str]) -> str:
    """Return "the judge polite", or the same for several."""
    if len(judges) > 1:
        return f"the judges {display.listed(judges)}"
    if judges[0] in ("", "judge"):
        return "the judge"
    return f"the judge {display.one_line(judges[0], 80)}"


def whose(call: CallNote) -> str | None:
    """Return whose a call is, unless it is the app's."""
    if call.metric is not None:
        return f"by {named([call.metric])}"
    if call.by_metric:
        return "set aside"
    return None


def pending_sentence(judges: Sequence[str]) -> str:
    """Return the sentence that says that these judges are pending."""
    verb = "are" if len(judges) > 1 else "is"
    return f"T{named(judges)[1:]} {verb} pending."


def pending_step(suite: SuiteResult) -> tuple[str, str]:
    """Return the words and the command that get a pending judge's scores."""
    judges, command = named(suite.card.pending), display.command("rebuild", suite.card.suite)
    if suite.staged:
        return f"A rebuild is waiting. To see the scores of {judges}, and get any that it lacks", command
    calls = display.count(len(suite.pending), "call")
    return f"If this is intended, get the scores of {judges} (about {calls})", command


def miss_notes(suite: SuiteResult) -> Iterator[str]:
    """Yield which judges' requests have no recording, and what the cases show of why."""
    misses = [problem for problem in (*suite.problems, *suite.pending) if problem.metric is not None]
    if not misses:
        return
    judges = named(sorted({str(problem.metric) for problem in misses}))
    cases = {problem.case for problem in misses}
    number = display.count(len(cases), "case")
    if suite.pending:
        yield f"There is no recording for {judges} in {number}, so the suite cannot be accepted yet."
    elif len(misses) == sum(problem.kind == "miss" for problem in suite.problems):
        yield f"Only the requests of {judges} have no recording, in {number}."
    else:
        yield f"In {number}, the requests that have no recording are those of {judges}."

    accepted = {row.id: row for row in suite.baseline.rows} if suite.baseline else {}
    unedited, edited = [], []
    for row in suite.card.rows:
        before = accepted.get(row.id)
        if not (row.pending and before and before.has_output_of(row)):
            continue
        if before.case != row.case:
            edited.append(row.id)
        elif all(name in before.scores for name in row.pending):
            unedited.append(row.id)
    if unedited:
        yield (
            "The judge's rubric or model has changed, or its recordings are gone: "
            f"the case and its output are as before in {display.listed(unedited)}."
        )
    if edited:
        where = display.listed(edited)
        yield f"The case was edited, and its output is as before, in {where}. {_WITHOUT_EXPECTED}"
