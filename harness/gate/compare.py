"""Comparing two scorecards, and saying what else differed."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from harness.gate.comparison import DIFFERENCES, CaseChange, Comparison, Difference, MetricChange, Paired
from harness.gate.statistics import paired, paired_aggregate
from harness.gate.upgrade import is_upgrade, rediagnosed
from harness.suites.figures import score_of
from harness.suites.metric import Aggregate
from harness.suites.plain import steady
from harness.suites.scorecard import MetricOptions, Row, Scorecard


def row_changes(before: Row, after: Row) -> Iterator[tuple[Difference, str]]:
    same_case = before.case == after.case
    if not same_case:
        yield "cases", "the case was edited"
    same_output = before.has_output_of(after)
    if after.status == "no_verdict":
        if after.failed and not same_output:  # only a judge missed
            yield "outputs", "the output changed"
        return
    if before.recordings != after.recordings:
        yield "recordings", _recordings_words([before], [after])
    elif (before.calls, before.repeats) != (after.calls, after.repeats):
        yield "outputs", f"it made {after.calls} calls, not {before.calls}"
    same_status = (before.status, before.cause, before.raised) == (after.status, after.cause, after.raised)
    if not same_status:
        yield "outputs", f"it was {state(before)} and is {state(after)}"
    elif not same_output:
        yield "outputs", "the output changed"
    if before.findings != after.findings:
        yield (
            "outputs",
            f"findings: {', '.join(before.findings) or 'none'} -> {', '.join(after.findings) or 'none'}",
        )
    if before.stages != after.stages:
        yield "outputs", "its stages kept or dropped other items"
    rescored = [
        name
        for name in after.scores
        if name in before.scores and _scoring(before, name) != _scoring(after, name)
    ]
    if rescored and same_case and same_output and same_status and before.stages == after.stages:
        yield "metrics", f"{', '.join(rescored)} scores the same output differently"


def _scoring(row: Row, metric: str) -> tuple[object, ...]:
    return row.scores[metric], row.counts.get(metric), metric in row.failed


def state(row: Row) -> str:
    if row.status != "unscored":
        return row.status.replace("_", " ")
    return (
        f"unscored ({row.layer}, {row.cause}{', ' + row.raised if row.layer == 'app' and row.raised else ''})"
    )


def compare(
    before: Scorecard | None,
    after: Scorecard,
    aggregates: Mapping[str, Aggregate],
    not_run: Collection[str] = (),
) -> Comparison:
    """`not_run` names cases that exist and were left out of this run. `after` then has no figures."""
    old = {row.id: row for row in before.rows} if before else {}
    comparison = Comparison(lost=[row.id for row in after.rows if _is_lost(old.get(row.id), row)])
    pairs = [(old[row.id], row) for row in after.rows if row.id in old and old[row.id].case == row.case]
    names = [
        *after.metrics,
        *(name for name in (before.metrics if before else ()) if name not in after.metrics),
    ]
    comparison.metrics = [_metric_change(name, before, after, pairs, aggregates.get(name)) for name in names]
    if before is None:
        return comparison
    rescored = False
    if is_upgrade(before, after.diagnosis, after.checks_replies):
        seen_now = [rediagnosed(row, now) for row, now in pairs]
        comparison.upgraded = True
        comparison.newly_seen = list(_case_changes(old, seen_now, not_run=old))
        rescored = any(old[row.id].scores != row.scores for row in seen_now)
        old |= {row.id: row for row in seen_now}
    comparison.cases = list(_case_changes(old, after.rows, not_run))
    found = {difference for change in comparison.cases for difference in change.differs}
    metric_words = list(_metric_words(before, after, comparison.cases, rescored))
    if metric_words:
        found.add("metrics")
    comparison.differs = [difference for difference in DIFFERENCES if difference in found]
    comparison.words = _words(comparison, old, after.rows, metric_words)
    return comparison


def _is_lost(before: Row | None, after: Row) -> bool:
    if after.status == "no_verdict" or (before is not None and before.status == "unscored"):
        return False
    return after.status == "unscored" or not set(after.failed) <= set(before.failed if before else ())


def _case_changes(
    old: Mapping[str, Row], rows: Sequence[Row], not_run: Collection[str]
) -> Iterator[CaseChange]:
    for row in rows:
        if row.id not in old:
            yield CaseChange(id=row.id, differs=["cases"], words="a new case")
        elif changes := list(row_changes(old[row.id], row)):
            differs = [kind for kind in DIFFERENCES if any(kind == found for found, _ in changes)]
            words = "; ".join(words for _, words in changes)
            same = differs == ["outputs"] and row.recordings and row.status != "no_verdict"
            yield CaseChange(id=row.id, differs=differs, words=f"same recordings: {words}" if same else words)
    present = {row.id for row in rows}.union(not_run)
    for name in old:
        if name not in present:
            yield CaseChange(id=name, differs=["cases"], words="the case is gone")


def _metric_words(
    before: Scorecard, after: Scorecard, changes: Sequence[CaseChange], rescored: bool
) -> Iterator[str]:
    for name in sorted(before.metrics.keys() | after.metrics.keys()):
        if name not in before.metrics:
            yield f"the metric {name} is new"
        elif name not in after.metrics:
            yield f"the metric {name} is gone"
        elif before.metrics[name] != after.metrics[name]:
            old, new = vars(before.metrics[name]), vars(after.metrics[name])
            moved = ", ".join(f"{key} {old[key]} -> {new[key]}" for key in old if old[key] != new[key])
            yield f"the metric {name} has other options ({moved})"
        elif not (changes or rescored) and after.figures and _figures(before, name) != _figures(after, name):
            yield f"the metric {name} adds up the same scores differently"
    if number := sum("metrics" in change.differs for change in changes):
        yield f"a metric scores the same output differently in {_cases(number)}"


def _figures(card: Scorecard, name: str) -> tuple[object, ...]:
    return card.figures.get(name), {tag: figures.get(name) for tag, figures in card.by_tag.items()}


def _recordings_words(before: Sequence[Row], after: Sequence[Row]) -> str:
    old, new = ({name for row in rows for name in row.recordings} for rows in (before, after))
    if len(new) == len(new - old) == 1:
        return "the one recording is new"
    if new - old:
        return f"{len(new - old):,} of {len(new):,} recordings {'is' if len(new - old) == 1 else 'are'} new"
    if old - new:
        return f"no new recordings, and {len(old - new):,} of {len(old):,} no longer used"
    return "the same recordings go to other cases"


def _words(comparison: Comparison, old: Mapping[str, Row], rows: Sequence[Row], of_metrics: list[str]) -> str:
    if not comparison.differs:
        return "" if any(row.status == "no_verdict" for row in rows) else "Nothing differs."
    if comparison.differs == ["outputs"]:
        if any(row.status == "no_verdict" for row in rows):
            return "Some outputs changed too."
        same = (old[row.id].has_output_of(row) and old[row.id].stages == row.stages for row in rows)
        if comparison.upgraded and all(same):
            return "Same recordings and outputs. The baseline is from another version of the diagnosis."
        return "Same recordings, cases and metrics: this is your code."
    parts = []
    if "recordings" in comparison.differs:
        judged = [row for row in rows if row.status != "no_verdict"]
        parts.append(_recordings_words([old[row.id] for row in judged if row.id in old], judged))
    present = {row.id for row in rows}
    changed = [change.id for change in comparison.cases if "cases" in change.differs]
    for verb, number in (
        ("added", sum(name not in old for name in changed)),
        ("removed", sum(name not in present for name in changed)),
        ("edited", sum(name in old and name in present for name in changed)),
    ):
        if number:
            parts.append(f"{_cases(number)} {verb}")
    parts += of_metrics
    outputs = sum("outputs" in change.differs for change in comparison.cases)
    sentence = "; ".join(parts)
    ending = f"Outputs changed in {_cases(outputs)}." if outputs else "No output changed."
    return f"{sentence[0].upper()}{sentence[1:]}. {ending}"


def _cases(number: int) -> str:
    return f"{number:,} case{'' if number == 1 else 's'}"


def _metric_change(
    name: str,
    before: Scorecard | None,
    after: Scorecard,
    pairs: list[tuple[Row, Row]],
    aggregate: Aggregate | None,
) -> MetricChange:
    cards = [card for card in (before, after) if card and name in card.metrics]
    values = [score for card in cards for row in card.rows if (score := row.scores.get(name)) is not None]
    values += [
        figure.value for card in cards if (figure := card.figures.get(name)) and figure.value is not None
    ]
    options = cards[-1].metrics[name]
    change = MetricChange(name=name, options=options, fraction=all(0 <= value <= 1 for value in values))
    if before and (figure := before.figures.get(name)):
        change.before, change.scored_before = figure.value, figure.scored
    if name not in after.metrics:
        return change
    change.scored_after = sum(score_of(row, name) is not None for row in after.rows)
    if figure := after.figures.get(name):
        change.after, change.breach = figure.value, _breach(name, options, figure.value)
        # A custom aggregate is code, which a comparison of two stored scorecards does not have.
        if len(cards) == 2 and (aggregate or options.aggregate is None):
            change.paired = _paired(name, pairs, aggregate)
            change.material = abs(change.paired.delta or 0) > options.cutoff
    return change


def _paired(name: str, pairs: list[tuple[Row, Row]], aggregate: Aggregate | None) -> Paired:
    both = [(score_of(old, name), score_of(new, name)) for old, new in pairs]
    scores = [(old, new) for old, new in both if old is not None and new is not None]
    before, after = [old for old, _ in scores], [new for _, new in scores]
    found = paired_aggregate(before, after, aggregate) if aggregate else paired(before, after)
    delta, low, high = (
        None if x is None else steady(round(x, 12)) for x in (found.delta, found.low, found.high)
    )
    return Paired(n=found.n, delta=delta, low=low, high=high)


def _breach(name: str, options: MetricOptions, value: float | None) -> str | None:
    if value is None:
        bounded = options.floor is not None or options.ceiling is not None
        return f"{name} has no value, so it cannot be held to its floor or ceiling." if bounded else None
    if options.floor is not None and value < options.floor:
        return f"{name} is {value:.6g}, below its floor of {options.floor:g}."
    if options.ceiling is not None and value > options.ceiling:
        return f"{name} is {value:.6g}, above its ceiling of {options.ceiling:g}."
    return None
