"""Summarize a run: the facts that the terminal, Markdown and HTML reports show, each worked out once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from harness.baselines.baseline import Baseline
from harness.explain.explanation import MissGroup
from harness.gate.comparison import CaseChange, Comparison, MetricChange
from harness.gate.receipt import Receipt, SuiteResult
from harness.recording.problem import Problem
from harness.report import display
from harness.report.branches.objection_lines import offence
from harness.report.judges.usage import usage_facts
from harness.report.judges.words import miss_notes, pending_sentence
from harness.report.metric_rows import MetricRow, decision_words, gain
from harness.report.miss_lines import step_for_shared_edit
from harness.report.notes.alarms import alarm_of
from harness.report.notes.edited_cases import figure_notes, wrong_label_notes
from harness.report.notes.next_steps import UPGRADE_STEP, NextStep, accept_command, newly_unread, next_step
from harness.settings import SHARED
from harness.suites.reply_check import DECLARE_REPLY
from harness.suites.results.scorecard import Row

Tone = Literal["unknown", "bad", "notice", "good"]  # what most needs a look comes first

VERDICTS = {"same": "same", "changed": "changed", "new": "no baseline yet", "no_verdict": "no verdict"}
REPEAT_NOTE = (
    "A request was sent more often than it was recorded, so its last reply was used again. "
    "A live retry might have gone otherwise."
)
FORK_NOTE = (
    "A pull request from a fork has no API key: a maintainer with one runs this and commits the result."
)
PAIRED_NOTE = "The paired change uses only the cases that are unchanged and scored on both sides."


class Standing(NamedTuple):
    """How a run or a suite did, in a label and a sentence."""

    tone: Tone
    label: str
    detail: str


class ChangedCase(NamedTuple):
    """A case that differs, with its row on each side that has one."""

    change: CaseChange
    before: Row | None
    after: Row | None


@dataclass
class FunnelStage:
    """What one stage kept and dropped, over all cases."""

    kept: int = 0
    dropped: Counter[str] = field(default_factory=Counter)  # by reason

    @property
    def entered(self) -> int:
        return self.kept + self.dropped.total()


class SuiteSummary:
    """One suite's facts. `baseline` and `comparison` are the merge base's, when one was asked for."""

    def __init__(self, result: SuiteResult) -> None:
        self.result = result
        self.name = result.name
        self.rows = result.card.rows
        self.alarm = alarm_of(result)  # the standing's detail begins with it
        self.baseline, self.comparison = result.shown
        # The baseline again, but only when there is a difference to see.
        self.contrast = self.baseline if self.comparison.differs and not result.orphan else None
        self.metrics = [MetricRow(metric) for metric in self.comparison.metrics]
        if self.contrast:  # what got worse comes first, then the metric that leads
            self.metrics.sort(
                key=lambda row: (row.decision != "worse", row.metric.name != self.comparison.lead)
            )

    @cached_property
    def standing(self) -> Standing:
        tone, label, detail = self._standing_by_baseline()
        if not self.alarm:
            return Standing(tone, label, detail)
        if self.result.breaches:
            tone, label = "bad", "past a limit"
        return Standing(tone, label, f"{self.alarm} {detail}")

    def _standing_by_baseline(self) -> Standing:
        suite = self.result
        label = VERDICTS[suite.verdict]
        if suite.problems:
            missed = sum(group.count for group in suite.misses)
            first = display.one_line(suite.problems[0].message.partition("\n")[0])
            return Standing(
                "unknown", label, f"No recording for {display.count(missed, 'request')}." if missed else first
            )
        if suite.orphan:
            return Standing("bad", "orphaned", "No suite runs this baseline.")
        if suite.uncollected:
            return Standing("bad", "not checked", suite.comparison.words)
        if suite.baseline is None and suite.is_broken:
            return Standing("bad", "broken", "The app raised, and no case has a score.")
        if suite.baseline is None:
            return Standing("bad", label, "There is nothing to compare with.")
        if suite.pending:
            return Standing("bad", label, f"{suite.comparison.words} {pending_sentence(suite.card.pending)}")
        if suite.verdict == "changed":
            return Standing("bad", label, suite.comparison.words)
        if suite.base and self.baseline_moved:
            if suite.base.baseline is None:
                return Standing("notice", "accepted", "The suite is new since the merge base.")
            return Standing(
                "notice", "accepted", suite.base.comparison.words or "Its baseline was rewritten."
            )
        if seen := suite.comparison.newly_seen:
            return Standing(
                "notice", label, f"This version of harness sees {display.count(len(seen), 'case')} anew."
            )
        return Standing(
            "good", label, "Nothing differs." if suite.whole else "Nothing differs in the part that ran."
        )

    @cached_property
    def baseline_moved(self) -> bool:
        return self.result.has_moved_baseline

    @cached_property
    def rows_before(self) -> list[Row]:
        """The baseline's rows to set against this run's: for part of a suite, the same part."""
        ran = {row.id for row in self.rows}
        rows = self.baseline.rows if self.baseline else []
        return [row for row in rows if self.result.whole or row.id in ran]

    @cached_property
    def usage(self) -> dict[str, str]:
        """What stands beside the metrics, never on their scale."""
        return _usage(self.rows, self.rows_before)

    @cached_property
    def usage_before(self) -> dict[str, str]:
        """The parts of `usage` that were otherwise in the baseline."""
        then = _usage(self.rows_before, self.rows) if self.baseline else {}
        return {name: text for name, text in then.items() if text != self.usage.get(name, text)}

    @cached_property
    def unscored(self) -> dict[tuple[str, str], list[Row]]:
        """The unscored cases, by layer and cause."""
        groups = defaultdict(list)
        for row in self.rows:
            if row.status == "unscored":
                groups[str(row.layer), str(row.cause)].append(row)
        return dict(groups)

    @cached_property
    def with_failed_metric(self) -> list[Row]:
        return [row for row in self.rows if row.failed and row.status != "unscored"]

    @cached_property
    def findings(self) -> dict[str, list[Row]]:
        """The cases that have each finding, the commonest finding first."""
        groups = defaultdict(list)
        for row in self.rows:
            for name in row.findings:
                groups[name].append(row)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))

    @cached_property
    def samples(self) -> int:
        """How often each case ran. A row's stages count them all."""
        return max((each.samples for each in self.result.evidence.values()), default=1)

    @cached_property
    def funnel(self) -> dict[str, FunnelStage]:
        return _funnel(self.rows)

    @cached_property
    def funnel_before(self) -> dict[str, FunnelStage]:
        return _funnel(self.rows_before)

    @cached_property
    def decision(self) -> str:
        """The decision on the change in words, where there is one to decide on."""
        is_decided = self.contrast and not self.result.problems
        return decision_words(self.comparison, len(self.rows)) if is_decided else ""

    @cached_property
    def has_moves(self) -> bool:
        """Whether there are figures to show, or else the moves of a run that stopped early."""
        return bool(self.result.whole and self.result.card.figures) or self.comparison.looks == "stopped"

    @cached_property
    def changed(self) -> list[ChangedCase]:
        """The cases that behave otherwise, the worst first."""
        return _changed(self.rows, self.baseline, self.comparison)

    @cached_property
    def only_recorded_anew(self) -> int:
        """How many more cases have other recordings, and do all as they did."""
        return len(self.comparison.cases) - len(self.changed) if self.baseline else 0

    def worse_on(self, metric: MetricChange) -> list[ChangedCase]:
        """Return the cases that got worse on a metric, the worst first."""
        gains = [(gain(*case[1:], metric.name, metric.options), case) for case in self.changed]
        return [case for size, case in sorted(gains, key=lambda each: each[0]) if size < 0]

    @cached_property
    def changed_from_committed(self) -> list[ChangedCase]:
        """The cases that differ from the committed baseline, which decides the verdict."""
        return _changed(self.rows, self.result.baseline, self.result.comparison)

    @cached_property
    def lost(self) -> list[str]:
        """The cases that newly lack a score, against either baseline."""
        sides = [(self.result.baseline, self.result.comparison), self.result.shown]
        return sorted({case for baseline, comparison in sides if baseline for case in comparison.lost})

    @cached_property
    def caveats(self) -> list[str]:
        """Why the figures say less than they seem to."""
        suite = self.result
        found = [*suite.remarks, *miss_notes(suite)]
        if suite.uncollected:
            return found
        if suite.comparison.looks != "once" and self.contrast:
            found.append("The intervals are wider than usual, since --until-clear may stop after any case.")
        if not suite.whole and not suite.orphan:
            ran = display.count(len(self.rows), "case")
            found.append(f"Only part of the suite ran ({ran}), so there are no totals.")
        if suite.skipped:
            found.append(
                f"Skipped {display.count(len(suite.skipped), 'case')}: {display.listed(suite.skipped)}"
            )
        used_again = [row.id for row in self.rows if row.repeats]
        if used_again and not suite.misses:  # or the app only tried again after a request with no recording
            found.append(f"{REPEAT_NOTE} That happened in {display.listed(used_again)}.")
        return [*found, *figure_notes(suite), *wrong_label_notes(suite)]

    @cached_property
    def newly_seen(self) -> list[str]:
        """A line for each thing that only the version of the diagnosis explains, with its cases."""
        cases = defaultdict(list)
        for change in self.result.comparison.newly_seen:
            cases[change.words.removeprefix("same recordings: ")].append(change.id)
        lines = [
            f"Newly seen in {display.listed(names)}: {display.one_line(what, 300)}"
            for what, names in cases.items()
        ]
        unread = display.listed(newly_unread(self.result))
        if unread:
            lines.insert(
                0, f"No longer scored, since the app's parser failed on a reply: {unread}. {DECLARE_REPLY}"
            )
        return lines

    def next_step(self, *, with_variants: bool = False) -> NextStep | None:
        """Return what to do about the suite, if anything."""
        return next_step(self.result, with_variants=with_variants)


class RunSummary:
    """A whole run's facts, with a summary of each suite."""

    def __init__(self, receipt: Receipt) -> None:
        self.receipt = receipt
        self.suites = [SuiteSummary(result) for result in receipt.suites]

    @cached_property
    def ranked(self) -> list[SuiteSummary]:
        """The suites, those that most need a look first."""
        return sorted(self.suites, key=lambda suite: (get_args(Tone).index(suite.standing.tone), suite.name))

    @cached_property
    def standing(self) -> Standing:
        receipt, detail = self.receipt, self._tally()
        if receipt.exit_code > 1:
            return Standing("unknown", "No verdict", detail)
        if receipt.is_held:
            return Standing("bad", f"Failed: {offence(receipt.objections)}", detail)
        if receipt.exit_code == 1:
            return Standing("bad", "Failed", detail)
        if receipt.objections:
            return Standing("notice", f"Accepted, but {offence(receipt.objections)}", detail)
        if not receipt.suites and all(test.outcome == "skipped" for test in receipt.tests):
            return Standing("unknown", "Nothing ran", detail)
        if receipt.removed_baselines or any(suite.baseline_moved for suite in self.suites):
            return Standing("notice", "Passed, with baselines changed", detail)
        if any(suite.comparison.newly_seen for suite in receipt.suites):
            return Standing("notice", "Passed, with cases newly diagnosed", detail)
        is_whole = all(suite.whole and not suite.skipped for suite in receipt.suites)
        if receipt.shard or receipt.left_out or not is_whole:
            return Standing("notice", "Passed, in part", detail)
        return Standing("good", "Passed", detail)

    def _tally(self) -> str:
        receipt = self.receipt
        groups: dict[str, list[str]] = {
            "suite": [suite.standing.label for suite in self.ranked],
            "marked test": sorted(test.outcome for test in receipt.tests),
        }
        sentences = [
            f"{display.count(len(labels), noun)}: "
            + ", ".join(f"{number:,} {label}" for label, number in Counter(labels).items())
            for noun, labels in groups.items()
            if labels
        ]
        if receipt.removed_baselines:
            sentences.append(f"{display.count(len(receipt.removed_baselines), 'baseline')} removed")
        if receipt.left_out:
            sentences.append(f"{display.count(len(receipt.left_out), 'baseline')} not checked")
        if receipt.problems:
            sentences.append(f"{display.count(len(receipt.problems), 'problem')} outside the suites")
        return " ".join(f"{sentence}." for sentence in sentences)

    @cached_property
    def shared_misses(self) -> list[MissGroup]:
        """The groups of misses that reach across suites, each once, the largest first."""
        parts = [*self.receipt.misses, *(group for suite in self.receipt.suites for group in suite.misses)]
        wholes: list[MissGroup] = []
        for part in parts:
            if part.part_of and part.part_of not in wholes:
                wholes.append(part.part_of)
        return sorted(wholes, key=lambda group: -group.count)

    @property
    def step_outside(self) -> NextStep:
        """The step for misses outside the suites. Naming the test leaves a suite's own to be staged."""
        for_an_edit = step_for_shared_edit(self.receipt)
        if for_an_edit:
            return NextStep(*for_an_edit)
        folders = {problem.folder for problem in self.receipt.problems if problem.kind == "miss"}
        command = display.command("record", *([] if len(folders) > 1 else filter(None, folders - {SHARED})))
        return NextStep("Record what is missing", command)

    def next_steps(self) -> list[NextStep]:
        """Return what to do about the whole run, each command once."""
        results = self.receipt.suites
        failing = Counter(result.card.suite for result in results if not result.passed)
        found = (suite.next_step(with_variants=failing[suite.result.card.suite] > 1) for suite in self.suites)
        steps = list(dict.fromkeys(filter(None, found)))
        if sum(step.lead == UPGRADE_STEP for step in steps) > 1 and self.receipt.exit_code == 0:
            steps = [step for step in steps if step.lead != UPGRADE_STEP]
            steps.append(
                NextStep(UPGRADE_STEP, accept_command(lost=any(result.comparison.lost for result in results)))
            )
        if any(problem.kind == "miss" for problem in self.receipt.problems):
            steps.append(self.step_outside)
        if self.receipt.left_out:
            steps.append(NextStep("To check every baseline", display.command("check")))
        return list({step.command: step for step in steps}.values())


def unexplained(problems: Sequence[Problem], misses: Sequence[MissGroup]) -> list[Problem]:
    """Return the problems that no group of misses already tells."""
    return [problem for problem in problems if not (problem.request and misses)]


def _changed(rows: Sequence[Row], baseline: Baseline | None, comparison: Comparison) -> list[ChangedCase]:
    if baseline is None:
        return []
    old, new = ({row.id: row for row in side} for side in (baseline.rows, rows))
    changes = (change for change in comparison.cases if change.differs != ["recordings"])
    metrics = sorted(comparison.metrics, key=lambda metric: metric.name != comparison.lead)

    def badness(case: ChangedCase) -> tuple[object, ...]:
        """What got worse, the leading metric first; then new findings, other moves, and other outputs."""
        gains = [gain(case.before, case.after, metric.name, metric.options) for metric in metrics]
        has_new_finding = case.before and case.after and set(case.after.findings) - set(case.before.findings)
        losses = [min(0.0, each) for each in gains]
        return losses, not has_new_finding, not any(gains), "outputs" not in case.change.differs

    return sorted((ChangedCase(each, old.get(each.id), new.get(each.id)) for each in changes), key=badness)


def _usage(rows: Sequence[Row], others: Sequence[Row]) -> dict[str, str]:
    covered = f"{sum(row.covered for row in rows):,}/{len(rows):,}"
    idle = sum(row.status == "scored" and not row.covered for row in rows)
    return {
        "coverage": f"{covered} (no metric applies to {idle:,})" if idle else covered,
        **usage_facts(rows, others),
    }


def _funnel(rows: Sequence[Row]) -> dict[str, FunnelStage]:
    stages: dict[str, FunnelStage] = defaultdict(FunnelStage)
    # A case that ended early lacks the later stages, and the longest one gives their order.
    for row in sorted(rows, key=lambda row: -len(row.stages)):
        for stage in row.stages:
            stages[stage.name].kept += stage.kept
            stages[stage.name].dropped.update({reason: len(items) for reason, items in stage.dropped.items()})
    return dict(stages)
