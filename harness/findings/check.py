"""A check reads a sample's calls and returns findings. It cannot change a status or a score."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from harness.findings.thresholds import Thresholds
from harness.models import Call, Finding


class Check(Protocol):
    """A function that looks for one family of findings."""

    def __call__(self, calls: Sequence[Call], thresholds: Thresholds, /) -> Iterable[Finding]:
        """Return or yield the findings. A finding's `call` is an index into `calls`.

        `calls` are the app's own, in the order sent, without a judge's or those set aside.
        `thresholds` are the suite's.
        """
        ...
