"""A metric's agreement with the labels of the outputs that it scored."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from harness.labels.kappa import GradePairs, cohens_kappa, grade, luck_of
from harness.labels.label import Label, LabelKey, has_output, seen_in
from harness.store.format import Stored
from harness.suites.outputs.plain import digest
from harness.suites.results.scorecard import Row, Scorecard

FEW_LABELS = 20  # under this, failing to beat chance may be for want of labels
_LUCK = 0.05
_NEXT_CASES = 10

Trust = Literal["unchecked", "one_sided", "too_few", "chance", "above_chance"]


class Agreement(Stored):
    """How one metric stands against its labels. Lists hold case ids."""

    has_labels: bool = False  # any, even of cases that are gone or did not run
    labels: dict[str, Label] = {}  # of the present outputs, by case
    n: int = 0  # those whose output the metric scored
    by_models: int = 0  # of those `n`
    kappa: float | None = None
    trust: Trust = "unchecked"
    too_lenient: list[str] = []  # the metric's grade is better than the label's
    too_harsh: list[str] = []
    labelled_pass: int | None = None  # of `n`. None unless every grade is 0 or 1
    outdated: list[str] = []  # labelled only when the case or its output was otherwise
    waiting: list[str] = []  # labelled, and the metric has no score for it
    label_next: list[str] = []

    @property
    def disagree(self) -> list[str]:
        return sorted([*self.too_lenient, *self.too_harsh])


class JudgeChecks(Stored):
    """What a suite's labels say. It is shown, and decides nothing."""

    metrics: dict[str, Agreement] = {}  # every judge, and any other metric that has labels
    damage: list[str] = []  # a message for each file that cannot be used
    from_baseline: bool = False  # the cases that did not run count as the baseline has them


def agreements(
    card: Scorecard, rows: Sequence[Row], labels: Mapping[LabelKey, Label]
) -> dict[str, Agreement]:
    """Return the agreement over `rows` of each metric that calls a model, or has labels."""
    judges = {name for row in rows if row.judge for name in row.judge.metrics}
    found = {}
    for name, options in card.metrics.items():
        labelled = {case for case, metric, _ in labels if metric == name}
        if name not in judges and not labelled:
            continue
        agreement = Agreement(has_labels=bool(labelled))
        _match_labels(agreement, name, [row for row in rows if row.id in labelled], labels)
        scores = {row.id: score for row in rows if (score := row.scores.get(name)) is not None}
        _compare(agreement, scores, higher_is_better=options.better == "higher")
        agreement.label_next = _label_next(agreement, scores)
        found[name] = agreement
    return found


def _match_labels(
    agreement: Agreement, metric: str, rows: Sequence[Row], labels: Mapping[LabelKey, Label]
) -> None:
    for row in rows:
        label = labels.get((row.id, metric, seen_in(row)))
        if label and has_output(row):
            agreement.labels[row.id] = label
        elif row.status == "no_verdict" and not has_output(row):
            agreement.waiting.append(row.id)
        else:
            agreement.outdated.append(row.id)


def _compare(agreement: Agreement, scores: Mapping[str, float], *, higher_is_better: bool) -> None:
    pairs = []
    for case, label in agreement.labels.items():
        if case not in scores:
            agreement.waiting.append(case)
            continue
        labelled, judged = grade(label.score), grade(scores[case])
        pairs.append((labelled, judged))
        agreement.by_models += label.model is not None
        if judged == labelled:
            continue
        if (judged > labelled) == higher_is_better:
            agreement.too_lenient.append(case)
        else:
            agreement.too_harsh.append(case)
    agreement.n, agreement.kappa = len(pairs), cohens_kappa(pairs)
    agreement.trust = _trust(pairs, agreement.kappa)
    if {each for pair in pairs for each in pair} <= {0, 1}:
        passing = int(higher_is_better)
        agreement.labelled_pass = sum(labelled == passing for labelled, _ in pairs)


def _trust(pairs: GradePairs, kappa: float | None) -> Trust:
    if not pairs:
        return "unchecked"
    if kappa is None:
        return "one_sided"
    if kappa <= 0:
        return "chance"
    if luck_of(pairs) <= _LUCK:
        return "above_chance"
    return "too_few" if len(pairs) < FEW_LABELS else "chance"


def _label_next(agreement: Agreement, scores: Mapping[str, float]) -> list[str]:
    """Return unlabelled cases, so that each grade that the metric gives comes to have as many labels.

    Each kind of error shows only under one grade. Within a grade the order is a shuffle that never changes,
    after the cases whose labels are outdated.
    """
    outdated = set(agreement.outdated)
    turns = Counter(grade(scores[case]) for case in agreement.labels if case in scores)
    unlabelled = sorted(
        scores.keys() - agreement.labels, key=lambda case: (case not in outdated, digest(case))
    )
    by_turn = defaultdict(list)
    for case in unlabelled:
        given = grade(scores[case])
        by_turn[turns[given]].append(case)
        turns[given] += 1
    return [case for turn in sorted(by_turn) for case in by_turn[turn]][:_NEXT_CASES]
