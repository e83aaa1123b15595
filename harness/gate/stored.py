"""Comparing with scorecards that were stored earlier: at a merge base, at a revision, in a receipt."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.baselines.baseline import (
    Baseline,
    parse_baseline,
    read_baseline,
    ready_aggregates,
    reasons_since,
)
from harness.baselines.files import MARKER, baseline_names, read_files
from harness.errors import UsageError
from harness.gate.comparison import compare
from harness.gate.edits.labels import OldLabels
from harness.gate.git import baseline_files_at, baselines_at, commit_of
from harness.gate.receipt import Base, Receipt, SuiteResult
from harness.rewrite.secrets.scrub import Scrubber
from harness.settings import Project
from harness.suites.metric import Aggregate
from harness.suites.results.scorecard import Scorecard
from harness.wire.json_body import parse_json


def add_base(
    project: Project,
    receipt: Receipt,
    ref: str,
    commit: str,
    aggregates: Mapping[str, Mapping[str, Aggregate]],
    scrubber: Scrubber,
) -> list[str]:
    """Add to the receipt each suite's comparison with its baseline at a merge base. Return their names."""
    files = baseline_files_at(project, commit)
    earlier = {name: parse_baseline(found) for name, found in files.items()}
    old_labels = OldLabels(project.root, scrubber, receipt.manifest)
    for suite in receipt.suites:
        if suite.whole and not suite.problems:
            baseline = earlier.get(suite.name)
            if baseline:
                old_labels.add_to(baseline, suite.card.rows, commit)
            comparison = compare(baseline, suite.card, aggregates.get(suite.name, {}))
            suite.base = Base(ref=ref, commit=commit, baseline=baseline, comparison=comparison)
            if suite.baseline and suite.baseline != baseline:  # the move may be several accepts' work
                now = read_files(project, project.baseline(suite.name))
                suite.baseline.reason = reasons_since(files.get(suite.name), now) or suite.baseline.reason
    receipt.removed_baselines = sorted(earlier.keys() - set(baseline_names(project)))
    return list(earlier)


def diff(project: Project, one: str, other: str) -> tuple[list[SuiteResult], dict[str, list[str]]]:
    """Return the comparisons of two sides, and for each side the suites that only it has."""
    before, after = _side(project, one), _side(project, other)
    if len(before) == len(after) == 1:
        pairs, alone = [(*before.values(), *after.values())], {}
    else:
        pairs = [(before[name], after[name]) for name in sorted(before.keys() & after.keys())]
        alone = {one: sorted(before.keys() - after.keys()), other: sorted(after.keys() - before.keys())}
    if not pairs:
        raise UsageError(
            f"{one} and {other} have no suite in common. Name one on each side, as in REV:SUITE."
        )
    results = []
    for old, new in pairs:
        _check_whole(one, old)
        _check_whole(other, new)
        baseline = old.baseline or Baseline(**vars(old.card), reason="")
        comparison = compare(baseline, new.card, ready_aggregates(new.card))
        results.append(SuiteResult(card=new.card, baseline=baseline, comparison=comparison))
    return results, alone


def rivals(project: Project, names: Sequence[str]) -> list[dict[str, Scorecard]]:
    """Return the sides' scorecards by label: one group or, if a side has several suites, one for each."""
    sides = {name: _side(project, name) for name in names}
    is_one_group = all(len({result.card.suite for result in side.values()}) == 1 for side in sides.values())
    groups: dict[str, dict[str, Scorecard]] = defaultdict(dict)
    for side, results in sides.items():
        for name, result in results.items():
            _check_whole(side, result)
            if len(sides) == 1 or side in (name, result.card.suite):
                label = name
            else:
                label = side if is_one_group and len(results) == 1 else f"{side.partition(':')[0]}:{name}"
            groups["" if is_one_group else result.card.suite][label] = result.card
    return list(groups.values())


def _check_whole(side: str, result: SuiteResult) -> None:
    if not result.whole:
        raise UsageError(
            f"{side} has no verdict on the whole of {result.name}. Give a full run's result file."
        )


def _side(project: Project, name: str) -> dict[str, SuiteResult]:
    """A suite's baseline, a receipt or baseline file, REV, or REV:SUITE."""
    path = Path(name)
    if baseline := read_baseline(project, name) if len(name) < 200 else None:
        return _results({name: baseline})
    if path.is_file():
        fields = parse_json(path.read_bytes())
        if isinstance(fields, dict) and MARKER in fields:
            return _results({(found := parse_baseline(read_files(project, path))).name: found})
        return {
            suite.name: SuiteResult(
                card=suite.card, whole=suite.whole and not (suite.problems or suite.pending)
            )
            for suite in Receipt.read(path).suites
            if not suite.orphan
        }
    revision, _, suite = name.partition(":")
    if variants := [found for found in baseline_names(project) if found.startswith(f"{name}.")]:
        return _results(
            {variant: baseline for variant in variants if (baseline := read_baseline(project, variant))}
        )
    if (commit := commit_of(project.root, revision)) is None:
        raise UsageError(
            f"{name} is not a suite with a baseline, a result file, a git revision or REV:SUITE. "
            f"Baselines here: {', '.join(baseline_names(project)) or 'none'}."
        )
    suite = suite.removeprefix("baselines/").removesuffix(".json")
    found_there = {n: b for n, b in baselines_at(project, commit).items() if suite in ("", n, b.suite)}
    if not found_there:
        raise UsageError(
            f"{revision} has no baseline{' for ' + suite if suite else ''}. Name a later revision."
        )
    return _results(found_there)


def _results(baselines: Mapping[str, Baseline]) -> dict[str, SuiteResult]:
    return {
        name: SuiteResult(
            card=Scorecard(**{f: getattr(baseline, f) for f in Scorecard.model_fields}), baseline=baseline
        )
        for name, baseline in baselines.items()
    }
