"""The controller's work: from the items' outcomes to scorecards, verdicts and a receipt."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version

from harness.capture.clock import real_time
from harness.capture.problem import SEE_SHARED, Problem
from harness.diagnose.layers import DIAGNOSIS_VERSION
from harness.errors import DamagedFile, UsageError
from harness.faults.trials import trials_of
from harness.gate.baseline import Conflicted, baseline_names, read_baseline
from harness.gate.compare import compare
from harness.gate.comparison import Comparison
from harness.gate.git import provenance
from harness.gate.job import Declared, Job, Manifest
from harness.gate.receipt import Receipt, SuiteResult
from harness.gate.snapshot import against_baseline
from harness.gate.staging import staged_suites
from harness.store.cassettes import Cassettes
from harness.store.explain import explain
from harness.store.explanation import MissGroup
from harness.suites.figures import fill_figures
from harness.suites.metric import Aggregate
from harness.suites.result import CaseResult
from harness.suites.scorecard import Row, Scorecard


def assemble(
    cassettes: Cassettes,
    job: Job,
    manifest: Manifest,
    outcomes: Sequence[CaseResult],
    *,
    aggregates: Mapping[str, Mapping[str, Aggregate]] = {},
    searched: Callable[[str], bool] = lambda _: False,
    stopped_early: bool = False,
) -> Receipt:
    """`searched` says of a file whether this run would have collected its suites."""
    project = cassettes.project
    receipt = Receipt(id=job.id, command=job.command, version=version("replay-harness"), started=job.started)
    receipt.shard = f"{job.shard[0]}/{job.shard[1]}" if job.shard else None
    by_suite: dict[str | None, list[CaseResult]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.fault is None:
            by_suite[outcome.suite].append(outcome)
    receipt.tests = sorted(
        (outcome.test for outcome in by_suite[None] if outcome.test), key=lambda test: test.id
    )
    receipt.problems = _distinct(problem for outcome in by_suite[None] for problem in outcome.problems)
    receipt.misses = _explained(cassettes, receipt.problems, [])
    unrun_tests = set(manifest.selected_tests) - {test.id for test in receipt.tests}
    if unrun_tests and not stopped_early and not receipt.problems:
        receipt.problems.append(Problem(kind="crash", message="It never finished.", case=min(unrun_tests)))

    # What imports and wide fixtures could not get, any suite may have needed.
    shared = [problem for problem in receipt.problems if problem.case is None]
    unstarted = any(problem.kind != "crash" for problem in shared)  # pytest runs nothing after a bad import
    staged = staged_suites(project)
    for declared in manifest.suites:
        if declared.selected:
            result = _gather(declared, by_suite[declared.name], stopped_early or unstarted)
            if shared:
                result.problems.append(Problem(kind="error", message=SEE_SHARED))
            _judge(cassettes, job, declared, result, aggregates.get(declared.name, {}))
            result.misses = _explained(
                cassettes, result.problems, result.baseline.rows if result.baseline else []
            )
            result.staged = result.card.suite in staged and result.card.suite not in job.stages
            receipt.suites.append(result)
    if not shared:
        _add_unclaimed_baselines(cassettes, job, manifest, receipt, searched)
    receipt.suites.sort(key=lambda suite: suite.name)
    if job.driven and not (receipt.suites or receipt.tests or receipt.problems):
        receipt.problems += _nothing_ran(job, manifest)
    receipt.trials = list(trials_of(outcomes))
    if job.command == "prune":
        _note_use(receipt, manifest, outcomes)
    receipt.git = provenance(project.root)
    receipt.seconds = real_time() - job.started
    return receipt


def _distinct(problems: Iterable[Problem]) -> list[Problem]:
    """Each worker reports the same trouble with the same import."""
    return [problem for _, problem in sorted({p.model_dump_json(): p for p in problems}.items())]


def _explained(cassettes: Cassettes, problems: Sequence[Problem], before: Sequence[Row]) -> list[MissGroup]:
    missed = defaultdict(list)
    for problem in problems:
        if problem.request and problem.folder:
            missed[problem.folder].append((problem.case or "an import or a shared fixture", problem.request))
    used = {row.id: [name.partition(":")[0] for name in row.recordings] for row in before if missed}
    return [group for folder, asked in missed.items() for group in explain(cassettes, folder, asked, used)]


def _gather(declared: Declared, outcomes: Sequence[CaseResult], stopped_early: bool) -> SuiteResult:
    card = Scorecard(name=declared.name, source=declared.source, metrics=declared.metrics, rows=[])
    card.diagnosis, card.checks_replies = DIAGNOSIS_VERSION, declared.checks_replies
    result = SuiteResult(card=card)
    by_case = {outcome.case: outcome for outcome in outcomes}
    for case in sorted(declared.selected):
        outcome = by_case.get(case)
        if outcome is None and stopped_early:
            continue
        outcome = outcome or CaseResult(
            problems=[Problem(kind="crash", message="It never finished.", case=case)]
        )
        result.problems += outcome.problems
        if outcome.row or outcome.problems:
            card.rows.append(outcome.row or Row(id=case, case="", status="no_verdict"))
        else:
            result.skipped.append(case)
        if outcome.evidence:
            result.evidence[case] = outcome.evidence
    result.whole = len(card.rows) == len(declared.cases)
    return result


def _judge(
    cassettes: Cassettes,
    job: Job,
    declared: Declared,
    result: SuiteResult,
    aggregates: Mapping[str, Aggregate],
) -> None:
    card = result.card
    if result.whole and all(problem.kind == "outage" for problem in result.problems):
        try:
            if all(row.status != "no_verdict" for row in card.rows):
                fill_figures(card, aggregates)
        except UsageError as error:
            result.problems.append(Problem(kind="usage", message=str(error)))
    # A skipped case counts as gone: its row in the baseline is no longer being checked.
    not_run = set(declared.cases) - {row.id for row in card.rows if row.case} - set(result.skipped)
    judged = card.model_copy(update={"rows": [row for row in card.rows if row.case]})
    try:
        result.baseline, result.comparison = against_baseline(cassettes.project, judged, aggregates, not_run)
    except DamagedFile as error:
        result.comparison = compare(None, judged, aggregates)
        if job.live:
            result.remarks.append(str(error))
        elif not (job.command == "accept" and isinstance(error, Conflicted)) and job.command not in _BLIND:
            result.problems.append(Problem(kind="damaged", message=str(error)))


_BLIND = ("record", "rebuild", "faults", "show")  # their result does not hang on the baseline


def _add_unclaimed_baselines(
    cassettes: Cassettes, job: Job, manifest: Manifest, receipt: Receipt, searched: Callable[[str], bool]
) -> None:
    collected = {declared.name for declared in manifest.suites}
    for name in baseline_names(cassettes.project):
        if name in collected or not job.covers(name) or job.live or job.command in _BLIND:
            continue
        try:
            baseline = read_baseline(cassettes.project, name)
        except DamagedFile as error:
            if searched(""):
                receipt.problems.append(Problem(kind="damaged", message=str(error)))
            continue
        if baseline and searched(baseline.source):
            card = Scorecard(name=name, source=baseline.source, metrics={}, rows=[])
            comparison = Comparison(differs=["cases"], words="It has a baseline, and no suite runs it.")
            result = SuiteResult(card=card, whole=False, baseline=baseline, comparison=comparison)
            # Its file is there and was skipped or ignored, so the suite may well exist still.
            if baseline.source not in manifest.files and (cassettes.project.root / baseline.source).is_file():
                result.skipped = [row.id for row in baseline.rows]
            result.orphan = not result.skipped
            receipt.suites.append(result)


def _nothing_ran(job: Job, manifest: Manifest) -> list[Problem]:
    names = [*(declared.name for declared in manifest.suites), *manifest.tests.values()]
    if not names:
        message = (
            "pytest collected no suite and no test marked `replay`. A suite goes in a file such as "
            "tests/test_triage.py; `harness init` writes one."
        )
    elif not any(map(job.covers, names)):
        close = difflib.get_close_matches(job.only or "", names, 1)
        fix = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(sorted(set(names))[:20])}."
        message = f"There is no suite {job.only}. {fix}"
    elif job.case is not None:
        cases = [case for declared in manifest.suites if job.covers(declared.name) for case in declared.cases]
        close = difflib.get_close_matches(job.case, cases, 3) or cases[:5]
        message = (
            f"{job.only} has no case {job.case!r}. It has, among others: {', '.join(dict.fromkeys(close))}."
        )
    elif job.shard:
        return []  # more shards than cases
    else:
        message = "No case is selected. Check the -k expression."
    return [Problem(kind="usage", message=message)]


def _note_use(receipt: Receipt, manifest: Manifest, outcomes: Sequence[CaseResult]) -> None:
    used = defaultdict(set)
    for outcome in outcomes:
        for folder, name in outcome.used:
            used[folder].add(name)
    receipt.used = {folder: sorted(names) for folder, names in used.items()}
    passed = {test.id for test in receipt.tests if test.outcome == "passed"}
    whole = {suite.name for suite in receipt.suites if suite.whole}
    spared = {folder for test, folder in manifest.tests.items() if test not in passed}
    spared |= {declared.name.partition(".")[0] for declared in manifest.suites if declared.name not in whole}
    spared |= {suite.card.suite for suite in receipt.suites if suite.skipped}
    receipt.spared = sorted(spared)
    receipt.skipped_files = manifest.skipped_files
