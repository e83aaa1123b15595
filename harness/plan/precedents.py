"""What a case asked before, or what a case like it did: the ground for a plan."""

import contextlib
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from harness.baselines.files import baseline_names
from harness.errors import DamagedFile
from harness.gate.parents.baselines import ParentBaselines
from harness.models import Call, Request
from harness.providers.decode import decode
from harness.store.cassettes import Store
from harness.store.folder import SHORT_NAME, RecordingFile
from harness.store.format import StoredRequest, Take
from harness.suites.results.scorecard import Row


def as_stored(request: Request) -> Request:
    """Return a request spaced and escaped as a recording's is, so that their sizes compare."""
    return StoredRequest.of(request).request()


def words_of(request: Request) -> set[bytes]:
    """Return the words by which requests are held to be alike."""
    return set(re.findall(rb"[\w\x80-\xff]+", request.body))


@dataclass(eq=False)
class PastCall:
    """A recorded call."""

    found: RecordingFile
    take: Take
    by_judge: bool | None = None  # a metric made it; None is unknown

    @cached_property
    def call(self) -> Call:
        return decode(self.found.request(), self.take.response())

    @cached_property
    def words(self) -> set[bytes]:
        return words_of(self.call.request)


@dataclass
class Precedent:
    """One case's past."""

    calls: list[PastCall] = field(default_factory=list)
    totals: Row | None = None  # in place of the calls, when some of their recordings are gone
    is_borrowed: bool = False

    def of_sample(self, sample: int) -> list[PastCall]:
        """Return a sample's answered calls. One that is new takes the first's."""
        sample = sample if any(each.take.sample == sample for each in self.calls) else 0
        return [each for each in self.calls if each.take.sample == sample and not each.call.failure]


class Precedents:
    """Finds the past of a suite's cases in its baselines and the gate's recordings."""

    def __init__(self, store: Store) -> None:
        self._suite, self._project, self._gate = store.suite, store.cassettes.project, store.folders[-1]

    def of(self, variant: str | None, case: str) -> Precedent:
        """Return its own, else the same case's in another variant, else that of an average case."""
        own = self._rows.get(variant or "", {})
        if case in own:
            return self._of_row(own[case])
        if twin := next((rows[case] for rows in self._rows.values() if case in rows), None):
            return self._of_row(twin, is_borrowed=True)
        if recorded := self._by_case.get(case):  # a marked test, or a case that was never accepted
            return Precedent(recorded)
        if others := [*own.values()] or [row for rows in self._rows.values() for row in rows.values()]:
            mean = fmean(map(_size, others))
            return self._of_row(min(others, key=lambda row: abs(_size(row) - mean)), is_borrowed=True)
        return Precedent()

    def _of_row(self, row: Row, *, is_borrowed: bool = False) -> Precedent:
        digests = defaultdict(set)
        for short, _, digest in (each.partition(":") for each in row.recordings):
            digests[short].add(digest)
        calls = []
        for short, wanted in digests.items():
            if short not in self._names or not (recording := self._gate.read(self._names[short])):
                return Precedent(totals=row, is_borrowed=is_borrowed)
            found = RecordingFile(self._names[short], recording, self._gate)
            takes = [take for take in recording.takes if take.digest() in wanted] or recording.takes
            by_judge = None
            if row.judge is not None:
                by_judge = any(name.startswith(short) for name in row.judge.recordings)
            calls += [PastCall(found, take, by_judge) for take in takes]
        return Precedent(calls, is_borrowed=is_borrowed)

    @cached_property
    def _rows(self) -> dict[str, dict[str, Row]]:
        """Those that made calls, by variant and case."""
        rows, baselines = {}, ParentBaselines(self._project)
        for name in baseline_names(self._project):
            with contextlib.suppress(DamagedFile):  # the controller names it
                if name.partition(".")[0] == self._suite and (baseline := baselines.read(name)):
                    rows[name] = {row.id: row for row in baseline.rows if row.calls}
        return rows

    @cached_property
    def _names(self) -> dict[str, str]:
        return {name[:SHORT_NAME]: name for name in self._gate.names()}

    @cached_property
    def _by_case(self) -> dict[str | None, list[PastCall]]:
        calls: dict[str | None, list[PastCall]] = defaultdict(list)
        for found in self._gate:
            calls[found.recording.case] += [PastCall(found, take) for take in found.recording.takes]
        return calls


def _size(row: Row) -> int:
    return row.input_tokens + row.output_tokens or row.calls
