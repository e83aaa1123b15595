"""Results, baselines and receipts of the suite `demo`, made in process with no app."""

import json

from harness.baselines import journal
from harness.baselines.baseline import Baseline
from harness.baselines.changes import changes_to
from harness.gate.manifest import CollectedSuite, Manifest
from harness.gate.verdict import verdict
from harness.suites.results.result import CaseResult, MarkedTest
from harness.suites.results.scorecard import MetricOptions, Row

SOURCE = "test_demo.py"


def result(name, *, problems=(), evidence=None, used=(), **row):
    """A case that scored 1 on one call, unless `row` says otherwise."""
    usual = {"case": "1", "status": "scored", "scores": {"m": 1.0}, "output": "A", "recordings": ["r:1"]}
    made = Row(id=name, **usual | {"calls": 1} | row)
    return CaseResult(suite="demo", case=name, row=made, problems=problems, evidence=evidence, used=used)


def unscored(name):
    return result(name, status="unscored", layer="app", cause="exception", scores={"m": None}, output=None)


def skipped(name):
    return CaseResult(suite="demo", case=name)


def marked(outcome, name="test_it"):
    return CaseResult(test=MarkedTest(id=name, suite=name, outcome=outcome))


def manifest(cases, *, selected=None, **options):
    """`options` are those of the suite's one metric."""
    suite = CollectedSuite(
        name="demo",
        source=SOURCE,
        metrics={"m": MetricOptions(**options)},
        cases=list(cases),
        selected=list(cases if selected is None else selected),
        context_ratio=1.5,
    )
    return Manifest(suites=[suite], files=[SOURCE])


def judged(*results, baseline=None, collected=None, **options):
    """Return the verdict's receipt. The cases that have results are all that was collected, by default."""
    collected = collected or manifest([each.case for each in results if each.case])
    return verdict(results, {"demo": baseline} if baseline else {}, collected, **options)


def accepted(*results, reason="as intended", **options):
    card = judged(*results, **options).suites[0].card
    return Baseline(**vars(card), reason=reason)


def write_baseline(project, baseline, name="demo"):
    """Put a baseline on the disk as accept does, and return the changes."""
    changes = changes_to(project, name, baseline)
    journal.commit(project, journal.Journal(files=changes))
    return changes


def format_1(baseline):
    """Return the one file in which the first release would have kept a baseline."""
    later = {"key_order", "write_order", "out_of_step", "effects"}
    fields = baseline.model_dump(exclude_defaults=True, exclude={"rows": {"__all__": later}})
    return json.dumps({"harness_baseline": 1, **fields}, indent=0)
