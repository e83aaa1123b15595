"""Words the failure of a case or a marked test that has a problem. For a miss, it shows the edit."""

import functools

from harness.explain.misses import Explainer
from harness.items.running import RunningItem
from harness.recording.problem import Problem
from harness.report.miss_lines import failure_lines

# One miss at a time is set against each recording that may be its own, where the summary takes one pass.
_MOST_COMPARISONS = 20_000


class ProblemFailures:
    """The failures of one process."""

    def __init__(self, *, shows_edits: bool) -> None:
        self._explainer = functools.cache(Explainer)  # by store
        self._comparisons_left = _MOST_COMPARISONS if shows_edits else 0

    def text(self, running: RunningItem, problem: Problem) -> str:
        """Return what pytest shows for the item."""
        if problem.metric is not None and running.pending_failure:
            return running.pending_failure
        lines, store = [f"No verdict: {problem.message}"], running.scope.store
        if problem.request and problem.folder == store.suite and self._comparisons_left > 0:
            explainer = self._explainer(store)
            self._comparisons_left -= len(running.recorded_with) or len(explainer)
            [group] = explainer.explain([("", problem.request)], {"": running.recorded_with})
            lines += failure_lines(group)
        return "\n".join(lines)
