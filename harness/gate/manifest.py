"""What pytest collected, against which the verdict tells what did not run."""

from harness.decide.decision import Looks
from harness.store.format import Stored
from harness.suites.results.scorecard import MetricOptions


class CollectedSuite(Stored):
    """One variant of a suite, without its code."""

    name: str
    source: str
    metrics: dict[str, MetricOptions]
    cases: list[str]
    labels: str = ""  # the folder of its labels, from the project root
    selected: list[str] = []  # the cases that this run is to run
    checks_replies: bool = False
    context_ratio: float
    looks: Looks = "once"
    lead: str | None = None  # the metric that was named to decide


class Manifest(Stored):
    """The suites, marked tests and files of one run."""

    suites: list[CollectedSuite] = []
    masks: dict[str, list[str]] = {}  # of the suites that have their own
    tests: dict[str, str] = {}  # every marked test, with its folder
    selected_tests: list[str] = []
    files: list[str] = []  # the test files that were collected
    skipped_files: list[str] = []
    uncollected_files: list[str] = []  # files that a baseline names, which exist and were not collected
