import textwrap
from dataclasses import asdict

import pytest

from harness.gate.job import Job
from harness.gate.manifest import SuiteOptions
from harness.gate.stored import add_base
from harness.objections import add_objections
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.suites.suite import ATTRIBUTE
from tests.support.runs import SOURCE, accepted, judged, manifest, result, write_baseline


class Branch:
    """A repository whose base has a baseline of `demo`, and a run on a branch of it, all in process."""

    def __init__(self, project):
        self.project = project

    def start(self, *results, **options):
        results = results or [result("a")]
        collected = manifest([each.case for each in results], **options)
        self.base = accepted(*results, collected=collected, reason="first")
        write_baseline(Project.at(self.project.root), self.base)
        self.project.commit()

    def receipt(self, *results, declared=None, only=None, **options):
        """Accept these results as a careless branch would, and check it against the base."""
        results, ours = results or [result("a")], Project.at(self.project.root)
        collected = manifest([each.case for each in results], **options)
        collected.import_folders = ["backend"]
        if declared:
            collected.suites[0].options = declared
        baseline = accepted(*results, collected=collected, reason="update snapshots")
        write_baseline(ours, baseline)
        receipt = judged(*results, baseline=baseline, collected=collected)
        job = Job.new(base=("main", "HEAD"), fails_on_worse=True, only=only)
        add_objections(ours, job, receipt, add_base(ours, receipt, *job.base, {}, Cassettes(ours).scrubber))
        assert receipt.exit_code == bool(receipt.objections)
        return receipt

    def objections(self, *results, **options):
        return [objection.words for objection in self.receipt(*results, **options).objections]

    def declare(self, options="", top="", decorator="harness.suite", body="pass"):
        """Write the suite's file, and return the options that running it gives."""
        text = (
            f"import harness\n{textwrap.dedent(top)}\n@{decorator}({options})\ndef demo(case):\n    {body}\n"
        )
        self.project.write(SOURCE, text.replace("@harness.suite(", "@harness.suite(cases=[], "))
        names = {}
        exec((self.project.root / SOURCE).read_text(), names)
        suite = getattr(names["demo"], ATTRIBUTE)
        return SuiteOptions(
            mask=list(suite.mask),
            tools=list(suite.tools),
            normalizes=suite.normalize is not None,
            score_degraded=suite.score_degraded,
            samples=suite.samples,
            thresholds=asdict(suite.thresholds),
        )


@pytest.fixture
def branch(project):
    return Branch(project)
