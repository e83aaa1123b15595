"""Joining the receipts of shards, so that every case counts exactly once."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.errors import UsageError
from harness.gate.manifest import Manifest
from harness.gate.receipt import Provenance, Receipt
from harness.suites.results.result import CaseResult


def merged_results(paths: Sequence[str], manifest: Manifest, here: Provenance) -> list[CaseResult]:
    """Return the results in the shards' receipts. Raises `UsageError` unless they make one whole run."""
    results: list[CaseResult] = []
    metrics = {suite.name: suite.metrics for suite in manifest.suites}
    for path in paths:
        receipt = Receipt.read(Path(path))
        if receipt.command != "check":
            raise UsageError(f"{path} is the result of `{receipt.command}`. Merge those of `check --shard`.")
        if (receipt.git.commit, receipt.git.edits) != (here.commit, here.edits):
            raise UsageError(
                f"{path} is from another commit, or from other edits to it. Run that shard again."
            )
        results += [
            CaseResult(problems=receipt.problems),
            *(CaseResult(test=test) for test in receipt.tests),
        ]
        for suite in receipt.suites:
            if suite.name not in metrics:
                continue  # an unclaimed baseline, which this run finds for itself
            if suite.card.metrics != metrics[suite.name]:
                raise UsageError(f"{path} has other metrics for {suite.name}. Run that shard again.")
            own = {row.id: CaseResult(suite=suite.name, case=row.id, row=row) for row in suite.card.rows}
            own |= {case: CaseResult(suite=suite.name, case=case) for case in suite.skipped}
            for case, evidence in suite.evidence.items():
                own[case].evidence = evidence
            for problem in (*suite.problems, *suite.pending):
                if problem.case in own:
                    own[problem.case].problems.append(problem)
            results += own.values()
    _check_each_ran_once(results, manifest)
    return results


def _check_each_ran_once(results: Sequence[CaseResult], manifest: Manifest) -> None:
    wanted = {f"{suite.name} {case}" for suite in manifest.suites for case in suite.selected}
    wanted.update(manifest.selected_tests)
    ran = Counter(r.test.id if r.test else f"{r.suite} {r.case}" for r in results if r.test or r.suite)
    for words, names in (
        ("in no result file", sorted(wanted - ran.keys())),
        ("in more than one result file", sorted(name for name, times in ran.items() if times > 1)),
        ("in a result file and not in this run", sorted(ran.keys() - wanted)),
    ):
        if names:
            raise UsageError(
                f"Cannot merge: {len(names):,} of the cases and tests are {words}, such as "
                f"{', '.join(names[:3])}. Give the result file of each shard, once."
            )
