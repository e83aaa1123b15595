"""All that the verdict needs from outside: baselines before it; misses, stages and git after it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.metadata import version

from harness.baselines.baseline import Baseline
from harness.baselines.files import baseline_names
from harness.baselines.staging import staged_suites
from harness.data import map_strings
from harness.errors import DamagedFile
from harness.gate.edits.labels import OldLabels
from harness.gate.edits.stages import is_outdated
from harness.gate.git import provenance
from harness.gate.job import Job
from harness.gate.manifest import Manifest
from harness.gate.miss_groups import add_miss_groups
from harness.gate.parents.baselines import ParentBaselines
from harness.gate.parents.compare import add_parents
from harness.gate.receipt import Receipt, SuiteResult
from harness.gate.verdict import verdict
from harness.host.clock import real_time
from harness.labels.checking import check_judges
from harness.rewrite.secrets.private import without_digests
from harness.rewrite.secrets.scrub import Scrubber
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.suites.metric import Aggregate
from harness.suites.request_log import join_histories
from harness.suites.results.result import CaseResult


def assemble(
    cassettes: Cassettes,
    job: Job,
    manifest: Manifest,
    results: Sequence[CaseResult],
    *,
    aggregates: Mapping[str, Mapping[str, Aggregate]] = {},
    searched: Callable[[str], bool] = lambda _: False,
    asked_for: Callable[[str], bool] = lambda _: False,
    stopped_early: bool = False,
) -> Receipt:
    """Return a run's whole receipt.

    `searched` says of a file whether the run would have collected it, and `asked_for` whether the person
    sent it there, whatever the options then left out.
    """
    project = cassettes.project
    cassettes.use_masks(manifest.masks)
    baselines, left_out = {}, []
    parents = ParentBaselines(project, after_commit=job.is_proved or bool(job.stages))
    for name, source, baseline in _baselines(project, parents, job, manifest, searched):
        if baseline:
            baselines[name] = baseline
        elif asked_for(source):
            left_out.append(name)
    sources = {found.source for found in baselines.values() if isinstance(found, Baseline)}
    manifest.uncollected_files = sorted(
        source for source in sources - set(manifest.files) if (project.root / source).is_file()
    )
    OldLabels(project.root, cassettes.scrubber, manifest).add_to_all(baselines.values(), results)
    receipt = verdict(results, baselines, manifest, aggregates=aggregates, stopped_early=stopped_early)

    receipt.left_out = [] if receipt.problems else left_out
    add_parents(receipt, parents, aggregates)
    add_miss_groups(cassettes, receipt)
    waiting = set(staged_suites(project)) - job.stages.keys()
    collected = {suite.name for suite in manifest.suites}
    labels = {suite.name: suite.labels for suite in manifest.suites if suite.labels}
    for suite in receipt.suites:
        suite.staged = suite.name in collected and suite.card.suite in waiting
        if suite.staged and is_outdated(cassettes, suite):
            suite.staged, suite.stage_is_outdated = False, True
        suite.from_stage = suite.card.suite in job.stages
        if suite.name in labels:
            rest = suite.baseline if job.case is not None and not suite.from_stage else None
            suite.judges = check_judges(project, labels[suite.name], suite.card, rest)
        prepare_to_show(suite, cassettes.scrubber)
        suite.pieces = join_histories(suite.evidence.values()).held()
    receipt.id, receipt.version = job.id, version("replay-harness")
    receipt.shard = f"{job.shard[0]}/{job.shard[1]}" if job.shard else None
    if job.mode != "proof":  # its receipt is only compared
        receipt.git = provenance(project.root)
    receipt.started, receipt.seconds = job.started, real_time() - job.started
    return receipt


def prepare_to_show(suite: SuiteResult, scrubber: Scrubber) -> None:
    """Mark the metrics that count things, and scrub the changed cases' old rows by today's rules."""
    _mark_counts(suite)
    sides = [(suite.baseline, suite.comparison), suite.shown] if scrubber.has_secrets else []
    for baseline, comparison in sides:
        changed = {change.id for change in (*comparison.cases, *comparison.newly_seen)}
        for row in (row for row in (baseline.rows if baseline else ()) if row.id in changed):
            row.output = map_strings(scrubber.data(row.output), without_digests)
            for stage in row.stages:
                stage.dropped = map_strings(scrubber.data(stage.dropped), without_digests)


def _mark_counts(suite: SuiteResult) -> None:
    """Keep a metric that gave an int for every case from being shown in percent, though none passed 1."""
    others = [each.comparison for each in (suite.base, *suite.parents) if each]
    for metric in [metric for each in (suite.comparison, *others) for metric in each.metrics]:
        scored = [
            suite.evidence.get(row.id) for row in suite.card.rows if row.scores.get(metric.name) is not None
        ]
        if scored and not metric.options.aggregate and all(e and metric.name in e.counted for e in scored):
            metric.fraction = False
            if suite.comparison.looks == "stopped":
                metric.doubt_good_news()


def _baselines(
    project: Project, parents: ParentBaselines, job: Job, manifest: Manifest, searched: Callable[[str], bool]
) -> Iterator[tuple[str, str, Baseline | DamagedFile | None]]:
    """Yield each baseline's name and source file, and the baseline itself if the run answers for it.

    It does for the selected suites, and for a suite that it should have found.
    """
    selected = {suite.name for suite in manifest.suites if suite.selected}
    deselected = {suite.name: suite.source for suite in manifest.suites if not suite.selected}
    for name in sorted(selected | set(filter(job.covers, baseline_names(project)))):
        if name in deselected:
            yield name, deselected[name], None
            continue
        try:
            found: Baseline | DamagedFile | None = parents.read(name)
        except DamagedFile as error:
            found = error
        if found:
            source = found.source if isinstance(found, Baseline) else ""
            yield name, source, found if name in selected or searched(source) else None
