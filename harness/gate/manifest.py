"""What pytest collected, against which the verdict tells what did not run."""

from harness.decide.decision import Looks
from harness.store.format import Stored
from harness.suites.origins.case_file import CaseFile
from harness.suites.results.scorecard import MetricOptions


class SuiteOptions(Stored):
    """The options of a suite that decide how much the gate sees, and that no baseline holds."""

    mask: list[str] = []
    tools: list[str] = []
    normalizes: bool = False
    score_degraded: bool = False
    samples: int = 1
    thresholds: dict[str, int | float] = {}


class CollectedSuite(Stored):
    """One variant of a suite, without its code."""

    name: str
    source: str
    metrics: dict[str, MetricOptions]
    cases: list[str]
    labels: str = ""  # the folder of its labels, from the project root
    case_file: CaseFile | None = None
    selected: list[str] = []  # the cases that this run is to run
    checks_replies: bool = False
    context_ratio: float
    options: SuiteOptions = SuiteOptions()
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
    import_folders: list[str] = []  # under --base: where modules that are not installed came from
