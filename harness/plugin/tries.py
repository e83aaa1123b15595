"""The tries of one item, which a plugin such as pytest-rerunfailures may run more than once."""

import pytest

from harness.recording.problem import Problem
from harness.suites.results.result import CaseResult

_REPEATED = "It failed, and a pytest plugin then ran it again. To see why, run it with no retries."


class Tries:
    """Keeps a later try from hiding an earlier one."""

    def __init__(self) -> None:
        self._results: list[str] = []
        self._failure: str | None = None

    def note(self, report: pytest.TestReport, result: CaseResult) -> None:
        """Note how a phase of the running try went. Once a try has failed, so does each after it."""
        if report.failed:
            result.has_failed = True
            self._failure = self._failure or report.longreprtext
        elif self._failure and self._results and report.when == "call":
            report.outcome = "failed"
            report.longrepr = f"An earlier try failed, and the worst try counts.\n{self._failure}"
            vars(report).pop("wasxfail", None)

    def end(self, result: CaseResult, report: pytest.TestReport) -> None:
        """End the running try, and send its result on its last report.

        Those before it go too, since a plugin may drop the reports of a try that it repeats.
        """
        sent = result.model_dump_json(exclude_defaults=True)
        vars(report).update(harness=sent, harness_earlier=self._results.copy())
        self._results.append(sent)

    def end_unreported(self, result: CaseResult) -> None:
        """End a try whose failure a plugin took for itself, as pytest-retry does, before we could see it."""
        self._failure = self._failure or _REPEATED
        result.has_failed = True
        if result.test:
            result.test.outcome = "failed"
            result.test.message = result.test.message or _REPEATED
        elif not result.problems:
            result.problems.append(Problem(kind="error", message=_REPEATED, case=result.case))
        self._results.append(result.model_dump_json(exclude_defaults=True))
