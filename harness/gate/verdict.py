"""The verdict: from the cases' results and the baselines to a receipt. It reads no file and no clock."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from harness.baselines.baseline import Baseline
from harness.baselines.pending import settle_pending
from harness.diagnose.layers import DIAGNOSIS_VERSION
from harness.errors import DamagedFile, UsageError
from harness.faults.trials import trials_of
from harness.gate.comparison import Comparison, compare
from harness.gate.growth import evidence_with_growth, with_growth
from harness.gate.manifest import CollectedSuite, Manifest
from harness.gate.receipt import Receipt, SuiteResult
from harness.recording.problem import SEE_SHARED, Problem
from harness.suites.metric import Aggregate
from harness.suites.results.figures import fill_figures
from harness.suites.results.result import CaseResult
from harness.suites.results.scorecard import Row, Scorecard


def verdict(
    results: Sequence[CaseResult],
    baselines: Mapping[str, Baseline | DamagedFile],
    manifest: Manifest,
    *,
    aggregates: Mapping[str, Mapping[str, Aggregate]] = {},
    stopped_early: bool = False,
) -> Receipt:
    """Return the receipt of a run, whose `exit_code` says pass or fail. Its id, times and commit come later.

    `baselines` holds all that the run answers for: one that no collected suite claims fails it.
    A selected case with no result has crashed, unless pytest `stopped_early`, as with `-x`.
    """
    results = _worst_tries(results)
    receipt = Receipt(id="", command="pytest", version="", started=0, manifest=manifest, results=results)
    by_suite: dict[str | None, list[CaseResult]] = defaultdict(list)
    for result in results:
        if result.fault is None:
            by_suite[result.suite].append(result)
    receipt.tests = sorted(
        (result.test for result in by_suite[None] if result.test), key=lambda test: test.id
    )
    receipt.problems = _distinct(problem for result in by_suite[None] for problem in result.problems)
    receipt.warnings = sorted({warning for result in results for warning in result.warnings})
    unrun_tests = set(manifest.selected_tests) - {test.id for test in receipt.tests}
    if unrun_tests and not stopped_early and not receipt.problems:
        receipt.problems.append(_unfinished(min(unrun_tests)))

    readable = {name: found for name, found in baselines.items() if isinstance(found, Baseline)}
    receipt.damaged_baselines = {
        name: Problem(kind="damaged", message=str(error))
        for name, error in baselines.items()
        if name not in readable
    }
    # What imports and wide fixtures could not get, any suite may have needed.
    shared = [problem for problem in receipt.problems if problem.case is None]
    unstarted = any(problem.kind != "crash" for problem in shared)  # pytest runs nothing after a bad import
    for collected in manifest.suites:
        if collected.selected:
            name = collected.name
            suite = _gather(collected, by_suite[name], stopped_early or unstarted)
            suite.baseline = readable.get(name)
            _add_growth(suite, collected.context_ratio)
            if shared:
                suite.problems.append(Problem(kind="error", message=SEE_SHARED))
            suite.problems, suite.pending = settle_pending(suite.card, suite.problems, suite.baseline)
            _compare_suite(suite, collected, aggregates.get(name, {}))
            if damage := receipt.damaged_baselines.get(name):
                suite.problems.append(damage)
            receipt.suites.append(suite)
    if not shared:  # or the suite may be in the file that could not be imported
        for name in sorted(baselines.keys() - {collected.name for collected in manifest.suites}):
            if name in readable:
                receipt.suites.append(_unclaimed(name, readable[name], manifest))
            else:
                receipt.problems.append(receipt.damaged_baselines[name])
    receipt.suites.sort(key=lambda suite: suite.name)
    receipt.trials = trials_of(results)
    return receipt


def _worst_tries(results: Sequence[CaseResult]) -> list[CaseResult]:
    """Return one result for each case and marked test: its worst, and of equally bad ones the first."""
    worst: dict[object, CaseResult] = {}
    for place, result in enumerate(results):
        item: object = place
        if result.test:
            item = result.test.id
        elif result.suite:
            item = result.suite, result.case, result.fault
        if item not in worst or _badness(result) > _badness(worst[item]):
            worst[item] = result
    return list(worst.values())


def _badness(result: CaseResult) -> tuple[bool, bool, bool]:
    is_skipped_case = result.suite is not None and result.row is None
    return bool(result.problems), result.has_failed, is_skipped_case


def _distinct(problems: Iterable[Problem]) -> list[Problem]:
    """Each worker reports the same trouble with the same import."""
    return [problem for _, problem in sorted({p.model_dump_json(): p for p in problems}.items())]


def _unfinished(case: str) -> Problem:
    return Problem(kind="crash", message="It never finished.", case=case)


def _gather(collected: CollectedSuite, results: Sequence[CaseResult], stopped_early: bool) -> SuiteResult:
    card = Scorecard(
        name=collected.name,
        source=collected.source,
        metrics=collected.metrics,
        diagnosis=DIAGNOSIS_VERSION,
        checks_replies=collected.checks_replies,
        rows=[],
    )
    suite = SuiteResult(card=card)
    by_case = {result.case: result for result in results}
    for case in sorted(collected.selected):
        if case not in by_case and stopped_early:
            continue
        result = by_case.get(case) or CaseResult(problems=[_unfinished(case)])
        suite.problems += result.problems
        if result.row or result.problems:
            card.rows.append(result.row or Row(id=case, case="", status="no_verdict"))
        else:
            suite.skipped.append(case)
        if result.evidence:
            suite.evidence[case] = result.evidence
    suite.whole = len(card.rows) == len(collected.cases)
    return suite


def _add_growth(suite: SuiteResult, ratio: float) -> None:
    accepted = {row.id: row for row in suite.baseline.rows} if suite.baseline else {}
    for row in suite.card.rows:
        if evidence := suite.evidence.get(row.id):
            suite.evidence[row.id] = evidence_with_growth(accepted.get(row.id), row, ratio, evidence)
    suite.card.rows = [with_growth(accepted.get(row.id), row, ratio) for row in suite.card.rows]


def _compare_suite(
    suite: SuiteResult, collected: CollectedSuite, aggregates: Mapping[str, Aggregate]
) -> None:
    card = suite.card
    complete = suite.whole and all(row.status != "no_verdict" for row in card.rows)
    if complete and all(problem.kind == "outage" for problem in suite.problems):
        try:
            fill_figures(card, aggregates)
        except UsageError as error:
            suite.problems.append(Problem(kind="usage", message=str(error)))
    ran = card.model_copy(update={"rows": [row for row in card.rows if row.case]})
    # A skipped case counts as gone: its row in the baseline is no longer being checked.
    not_run = set(collected.cases) - {row.id for row in ran.rows} - set(suite.skipped)
    if suite.baseline is None:
        suite.comparison = compare(None, ran, aggregates, not_run)
    else:
        suite.comparison = compare(suite.baseline, ran, aggregates, not_run, collected.looks)
    suite.comparison.lead = collected.lead or suite.comparison.lead


def _unclaimed(name: str, baseline: Baseline, manifest: Manifest) -> SuiteResult:
    # Its file is there and was skipped or ignored, so the suite may well exist still.
    uncollected = baseline.source in manifest.uncollected_files
    words = "It has a baseline, and no suite runs it."
    if uncollected:
        words = (
            f"pytest did not collect {baseline.source}. Look for --ignore, testpaths, python_files or "
            "collect_ignore in its settings, or for a skip in that file."
        )
    return SuiteResult(
        card=Scorecard(name=name, source=baseline.source, metrics={}, rows=[]),
        whole=False,
        baseline=baseline,
        comparison=Comparison(differs=["cases"], words=words),
        skipped=[row.id for row in baseline.rows] if uncollected else [],
        orphan=not uncollected,
        uncollected=uncollected,
    )
