"""What a reviewer reads first, said the same way in the Markdown summary and the HTML report."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.capture.problem import Problem
from harness.gate.baseline import Baseline
from harness.gate.comparison import MetricChange
from harness.gate.receipt import Receipt, SuiteResult
from harness.report import words
from harness.store.explanation import MissGroup
from harness.suites.scorecard import Row

Tone = Literal["good", "notice", "bad", "unknown"]

FORK_NOTE = (
    "A pull request from a fork has no API key: a maintainer with one runs this and commits the result."
)
PAIRED_NOTE = "The paired change uses only the cases that are unchanged and scored on both sides."


@dataclass(frozen=True)
class Standing:
    tone: Tone
    label: str
    detail: str


def run_standing(receipt: Receipt) -> Standing:
    detail = _tally(receipt)
    if receipt.exit_code > 1:
        return Standing("unknown", "No verdict", detail)
    if receipt.exit_code == 1:
        return Standing("bad", "Failed", detail)
    if not receipt.suites and all(test.outcome == "skipped" for test in receipt.tests):
        return Standing("unknown", "Nothing ran", detail)
    if receipt.removed_baselines or any(moved(suite) for suite in receipt.suites):
        return Standing("notice", "Passed, with baselines changed", detail)
    if any(suite.comparison.newly_seen for suite in receipt.suites):
        return Standing("notice", "Passed, with cases newly diagnosed", detail)
    if receipt.shard or not all(suite.whole and not suite.skipped for suite in receipt.suites):
        return Standing("notice", "Passed, in part", detail)
    return Standing("good", "Passed", detail)


def _tally(receipt: Receipt) -> str:
    groups: dict[str, list[str]] = {
        "suite": [suite_standing(suite).label for suite in ranked(receipt)],
        "marked test": sorted(test.outcome for test in receipt.tests),
    }
    sentences = [
        f"{words.count(len(labels), noun)}: "
        + ", ".join(f"{number:,} {label}" for label, number in Counter(labels).items())
        for noun, labels in groups.items()
        if labels
    ]
    if receipt.removed_baselines:
        sentences.append(f"{words.count(len(receipt.removed_baselines), 'baseline')} removed")
    if receipt.problems:
        sentences.append(f"{words.count(len(receipt.problems), 'problem')} outside the suites")
    return " ".join(f"{sentence}." for sentence in sentences)


def suite_standing(suite: SuiteResult) -> Standing:
    label = words.VERDICTS[suite.verdict]
    if suite.problems:
        missed = sum(group.count for group in suite.misses)
        first = words.one_line(suite.problems[0].message.partition("\n")[0])
        return Standing(
            "unknown", label, f"No recording for {words.count(missed, 'request')}." if missed else first
        )
    if suite.orphan:
        return Standing("bad", "orphaned", "No suite runs this baseline.")
    if suite.baseline is None:
        return Standing("bad", label, "There is nothing to compare with.")
    if suite.verdict == "changed":
        return Standing("bad", label, suite.comparison.words)
    if suite.breaches:
        return Standing("bad", "past a limit", suite.breaches[0])
    if suite.base and moved(suite):
        if suite.base.baseline is None:
            return Standing("notice", "accepted", "The suite is new since the merge base.")
        return Standing("notice", "accepted", suite.base.comparison.words or "Its baseline was rewritten.")
    if seen := suite.comparison.newly_seen:
        return Standing(
            "notice", label, f"This version of harness sees {words.count(len(seen), 'case')} anew."
        )
    return Standing(
        "good", label, "Nothing differs." if suite.whole else "Nothing differs in the part that ran."
    )


def ranked(receipt: Receipt) -> list[SuiteResult]:
    """The suites, those that most need a look first."""
    order = ["unknown", "bad", "notice", "good"]
    return sorted(receipt.suites, key=lambda suite: (order.index(suite_standing(suite).tone), suite.name))


def moved(suite: SuiteResult) -> bool:
    """The committed baseline is not the one at the merge base."""
    if suite.base is None or suite.baseline is None:
        return False
    then = suite.base.baseline
    return then is None or (then.rows, then.metrics) != (suite.baseline.rows, suite.baseline.metrics)


def contrast(suite: SuiteResult) -> Baseline | None:
    """The baseline to show beside this run, when there is a difference to see."""
    baseline, comparison = suite.shown
    return baseline if comparison.differs and not suite.orphan else None


def caveats(suite: SuiteResult) -> list[str]:
    """Why the figures say less than they seem to."""
    found = [*suite.remarks]
    if not suite.whole and not suite.orphan:
        ran = words.count(len(suite.card.rows), "case")
        found.append(f"Only part of the suite ran ({ran}), so it claims no figures.")
    if suite.skipped:
        found.append(f"Skipped {words.count(len(suite.skipped), 'case')}: {words.listed(suite.skipped)}")
    if any(row.repeats for row in suite.card.rows):
        found.append(words.REPEAT_NOTE)
    return found


def newly_seen(suite: SuiteResult) -> list[str]:
    """Return a line for each thing that only the version of the diagnosis explains, with its cases."""
    cases = defaultdict(list)
    for change in suite.comparison.newly_seen:
        cases[change.words.removeprefix("same recordings: ")].append(change.id)
    return [
        f"Newly seen in {words.listed(names)}: {words.one_line(what, 300)}" for what, names in cases.items()
    ]


def lost(suite: SuiteResult) -> list[str]:
    sides = [(suite.baseline, suite.comparison), suite.shown]
    return sorted({case for baseline, comparison in sides if baseline for case in comparison.lost})


def unexplained(problems: Sequence[Problem], misses: Sequence[MissGroup]) -> list[Problem]:
    """The problems that no group of misses already tells."""
    return [problem for problem in problems if not (problem.request and misses)]


def rows_before(suite: SuiteResult) -> list[Row] | None:
    """The baseline's rows to set against this run's: for part of a suite, the same part."""
    baseline, _ = suite.shown
    if baseline is None:
        return None
    ran = {row.id for row in suite.card.rows}
    return [row for row in baseline.rows if suite.whole or row.id in ran]


def cutoff(metric: MetricChange) -> str:
    size = metric.options.cutoff
    return f"±{size * 100:g} pts" if metric.fraction else f"±{size:g}"


def state(row: Row | None) -> str:
    if row is None:
        return "absent"
    if row.status == "unscored":
        return f"unscored: {row.layer}, {row.cause}"
    return row.status.replace("_", " ")
