"""What is wrong with a suite whatever its baseline holds. A comparison alone may well call it the same."""

from harness.gate.receipt import SuiteResult
from harness.report import display


def heavily_unscored(result: SuiteResult) -> int:
    """Return how many cases are unscored, if that is half of them or more. Otherwise 0."""
    unscored = sum(row.status == "unscored" for row in result.card.rows)
    if result.problems or 2 * unscored < len(result.card.rows):
        return 0
    return unscored


def alarm_of(result: SuiteResult) -> str:
    """Return what to say of a suite before all else: the first limit that it is past, and its coverage."""
    if result.problems or (result.baseline is None and result.is_broken):  # these have words of their own
        return ""
    sentences = result.breaches[:1]
    unscored = heavily_unscored(result)
    if unscored:
        cases = display.count(len(result.card.rows), "case")
        verb = "is" if unscored == 1 else "are"
        sentences.append(f"{unscored:,} of {cases} {verb} unscored.")
    return " ".join(sentences)
