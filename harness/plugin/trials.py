"""Running each case again under every kind of fault that applies to it."""

import gc
import warnings
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import pytest

from harness.faults.damage import TRIAL_KINDS
from harness.faults.injector import Faults, FaultSurvey, Injector
from harness.faults.trials import trial_of
from harness.items.running import RunningItem
from harness.plugin.collection import CaseItem
from harness.plugin.items import Items
from harness.store.cassettes import Store
from harness.suites.result_builder import ResultBuilder
from harness.suites.results.evidence import Evidence
from harness.suites.results.result import CaseResult
from harness.suites.runner import run_case

_MOST_REMEMBERED = 16  # recordings
_HEAVY = 2**22  # bytes in one call


@dataclass
class _Clean:
    """What a case's run with no fault hands on to its trials."""

    result: CaseResult
    survey: FaultSurvey
    store: Store


def _remembering(store: Store) -> Store:
    """Return a store that reads a recording once for all of a case's trials."""
    same = copy(store)
    vars(same)["find"] = lru_cache(_MOST_REMEMBERED)(store.find)
    return same


class ItemsWithTrials(Items):
    """A case's trials run inside its item, unless `Collection` has given each an item of its own."""

    _before: _Clean | None = None  # None where another worker made that run

    def _begin(self, item: pytest.Item) -> RunningItem | None:
        running = super()._begin(item)
        if running is None:
            return None
        scope, result, clean, seed = running.scope, running.result, self._before, self._job.faults or 0
        if result.fault is None:
            clean = _Clean(result, FaultSurvey(seed), _remembering(scope.store))
            substitute = clean.survey.watch
        else:
            if clean and (clean.result.suite, clean.result.case) != (result.suite, result.case):
                clean = None
            survey = clean.survey if clean else None
            substitute = Injector(result.fault, seed, result.damage, survey).damage
        self._recorder.wrap_source(scope, partial(Faults, substitute=substitute))
        self._before, scope.store = clean, clean.store if clean else scope.store
        return running

    def _run_case(self, item: CaseItem) -> None:
        assert self._running is not None
        if fault := item.work.fault:
            if self._applies(fault):
                self._try(item, self._running)
            return
        with warnings.catch_warnings():  # as pytest does for an item
            super()._run_case(item)
        if item.runs_trials and not self._running.scope.ledger.problems:
            self._running.exits.close()
            self._run_trials(item, self._running)

    def _applies(self, fault: str) -> bool:
        return self._before is None or self._before.survey.applies(fault)

    def _run_trials(self, item: CaseItem, clean: RunningItem) -> None:
        work = item.work
        try:
            for fault in filter(self._applies, TRIAL_KINDS):
                item.work = replace(work, fault=fault)
                self._temp_folders.pytest_runtest_logstart(item.nodeid)
                self._running = running = self._begin(item)
                assert running is not None
                with (
                    running.exits,
                    warnings.catch_warnings(),
                    suppress(pytest.skip.Exception, pytest.xfail.Exception),
                ):
                    self._try(item, running)
                if trial := trial_of(self._finish(running), clean.result):
                    clean.result.trials.append(trial)
        finally:
            item.work, self._running = work, clean

    def _try(self, item: CaseItem, running: RunningItem) -> None:
        work, scope = item.work, running.scope
        if self._before and self._before.survey.largest_call > _HEAVY:
            gc.collect()  # the last trial's bodies hang on its exception, and the collector counts no bytes
        fixtures = item.fixtures()
        samples = run_case(work.suite, work.variant, work.case, fixtures, scope, self._caller, is_trial=True)
        builder = ResultBuilder(work.suite, samples, scope)
        running.result.row = row = builder.bare_row(work.case, work.digest)
        running.result.evidence = Evidence(output=builder.shown_output(row)) if row.output_digest else None

    def _finish(self, running: RunningItem) -> CaseResult:
        result = super()._finish(running)
        if result.fault:  # only its row is judged, and a miss holds its whole request
            result.problems, result.used = [], []
        return result
