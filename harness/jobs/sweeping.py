"""The command's part in keeping secrets out: the last sweep, and what a person must be told of it."""

import contextlib
import json
import re
import signal
from collections.abc import Iterator
from functools import partial
from typing import NoReturn

from harness.data import map_strings
from harness.errors import DamagedFile
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.recording.problem import Problem
from harness.report import display
from harness.report.written import note_warnings, sweep_warnings
from harness.rewrite.secrets.channel import Hearing
from harness.rewrite.secrets.known import write_note
from harness.rewrite.secrets.private import DIGEST
from harness.store.cassettes import Cassettes
from harness.suites.outputs.plain import digest
from harness.suites.results.result import CaseResult
from harness.upkeep.last_sweep import LastSweep
from harness.upkeep.sweep import Swept, strings_in, words_in

_WORKERS_SECONDS = 20  # xdist's workers end within 15 s of their controller
_CUT_SHORT = re.compile(r"…|\.\.\.")


class Sweeper:
    """Hears the secrets of one pytest run, and takes them out of all that it leaves."""

    def __init__(self, cassettes: Cassettes, job: Job) -> None:
        self._cassettes, self._is_live = cassettes, job.live
        self._is_accept = job.mode == "replay"
        self._secrets = cassettes.scrubber.secrets
        self._swept = Swept()
        self._outdated: dict[str, str] = {}
        self._is_terminated = False
        self.has_ended_well = False  # so no process of the run writes any more
        self.has_new_notes = False

    @contextlib.contextmanager
    def listening(self) -> Iterator[str]:
        """Give the address for pytest. The sweep follows, however the run ends."""
        sweep = LastSweep(self._cassettes) if self._is_live else None
        hearing = Hearing(self._secrets)
        on_terminate = signal.signal(signal.SIGTERM, self._terminate)
        try:
            yield hearing.address
        finally:
            hearing.close(0 if self.has_ended_well or self._is_terminated else _WORKERS_SECONDS)
            if sweep:
                self._swept = sweep.run()
                if not self._is_terminated:
                    sweep.note_done()
            signal.signal(signal.SIGTERM, on_terminate)

    def _terminate(self, number: int, _frame: object) -> NoReturn:
        """Sweep and leave. pytest may live on, to keep the replies that are paid for."""
        self._is_terminated = True
        raise SystemExit(128 + number)

    def clean(self, receipt: Receipt) -> Receipt:
        """Return the run's receipt as it would be had every secret been known from the start."""
        written = receipt.model_dump_json(exclude_defaults=True)
        self._outdated = self._secrets.outdated_digests() if self._is_live else {}
        if self._swept.renamed or self._secrets.finder.anchors_in(written):
            self._note_the_apps_own(receipt)
            cleaned = map_strings(json.loads(written), partial(self._clean, _names(receipt)))
            receipt = Receipt.model_validate_json(json.dumps(cleaned))
            large = {(each.suite, each.case): each.large_output for each in receipt.results}
            for suite in receipt.suites:
                for row in suite.card.rows:
                    row.recordings = sorted(set(row.recordings))
                    if row.judge:
                        row.judge.recordings = sorted(set(row.judge.recordings))
                    if row.output_digest and (output := large.get((suite.name, row.id))) is not None:
                        row.output_digest = digest(output)
        if self._is_live:
            self._swept.words |= words_in(_outputs(receipt, only_new=False), self._secrets)
            receipt.warnings += sweep_warnings(self._cassettes, self._swept)
        receipt.warnings += note_warnings(self._cassettes.project, self._swept)
        return receipt

    def _clean(self, names: set[str], text: str) -> str:
        if text in self._swept.renamed:
            return self._swept.renamed[text]
        if text in names:
            return text
        hidden = DIGEST.sub(lambda found: self._outdated.get(found[0], found[0]), self._secrets.text(text))
        return self._secrets.without_pieces(hidden) if _CUT_SHORT.search(hidden) else hidden

    def _note_the_apps_own(self, receipt: Receipt) -> None:
        """Note each secret that the app showed before it was known, and that no recording will tell of."""
        requests = [problem.request for problem in receipt.all_problems() if problem.request]
        requests += [varied.request for result in receipt.results for varied in result.varied]
        text = "\n".join(
            [
                _outputs(receipt, only_new=not self._is_accept),
                *(request.model_dump_json() for request in requests),
            ]
        )
        for secret in filter(None, map(self._secrets.get, self._secrets.finder.values_in(text))):
            if self._is_live and secret.stand_in in self._swept.handed:
                continue
            if note := write_note(self._cassettes.project.cassettes, secret):
                self._swept.notes[note], self.has_new_notes = secret, True


def _names(receipt: Receipt) -> set[str]:
    """Return what the project calls its suites, cases, metrics and files. Files and lookups go by these."""
    names = strings_in(receipt.manifest.model_dump(exclude={"tests", "selected_tests"}))
    for suite in receipt.suites:
        for card in filter(None, [suite.card, suite.baseline]):
            names |= {card.name, card.suite, card.source, *card.metrics}
            names.update(name for row in card.rows for name in (row.id, *row.tags))
    names.update(name for result in receipt.results for used in result.used for name in used)
    return names | set(receipt.manifest.tests.values())


def _outputs(receipt: Receipt, *, only_new: bool) -> str:
    """Return the run's outputs as one text. Those that are new differ from the baseline's."""
    large = {(each.suite, each.case): each.large_output for each in receipt.results}
    outputs = []
    for suite in receipt.suites:
        before = {row.id: row for row in suite.baseline.rows} if suite.baseline and only_new else {}
        for row in suite.card.rows:
            if row.id not in before or not before[row.id].has_output_of(row):
                outputs += [
                    row.output,
                    large.get((suite.name, row.id)),
                    [each.dropped for each in row.stages],
                ]
    return json.dumps(outputs, ensure_ascii=False)


def name_stand_ins(cassettes: Cassettes, live: Receipt) -> None:
    """Tell each case whose proof failed of the stand-ins that its replay got."""
    problems = {suite.name: suite.problems for suite in live.suites}
    for result in live.results:
        suite, case = result.place
        own = problems.get(suite, live.problems)
        if not any(problem.kind == "unstable" and problem.case == case for problem in own):
            continue
        if names := sorted(set(_hidden_names(cassettes, result))):
            message = (
                f"A reply held a secret under {display.listed(names)}, and replay gets a stand-in of the "
                "same shape. If the app or a metric goes by its exact text, and it is no secret, put "
                f"this in [tool.harness] of pyproject.toml:  not_secret = {json.dumps(names)}"
            )
            own.append(Problem(kind="unstable", message=message, case=case))


def _hidden_names(cassettes: Cassettes, result: CaseResult) -> Iterator[str]:
    for sent in (each for owner in result.sent.values() for each in owner):
        with contextlib.suppress(DamagedFile):
            found = cassettes.store(sent.suite).named(sent.name)
            take = found.recording.take(sent.sample, sent.n) if found else None
            if take and take.step:
                yield from (each.name for each in take.stand_ins if each.name and each.marker is None)
