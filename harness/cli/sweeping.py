"""The command's part in keeping secrets out: the last sweep, and what a person must be told of it."""

import contextlib
import json
import re
import signal
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NoReturn

from harness.capture.problem import Problem
from harness.data import map_strings
from harness.errors import DamagedFile
from harness.files import sweep_drafts, write_whole
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.report import display
from harness.store.cassettes import Cassettes
from harness.store.channel import Hearing
from harness.store.credentials import is_guessable
from harness.store.known import write_note
from harness.store.private import DIGEST
from harness.store.sweep import Sweep, Swept, strings_in, words_in
from harness.store.takes import timestamp
from harness.suites.plain import digest
from harness.suites.result import CaseResult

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
        # It outlasts a command that is killed, so that the next sweeps that run's files too.
        unswept = self._cassettes.project.scratch("locks").with_name("unswept") if self._is_live else None
        if unswept and not unswept.exists():
            write_whole(unswept, timestamp(time.time()))
        hearing = Hearing(self._secrets)
        on_terminate = signal.signal(signal.SIGTERM, self._terminate)
        try:
            yield hearing.address
        finally:
            hearing.close(0 if self.has_ended_well or self._is_terminated else _WORKERS_SECONDS)
            if unswept and self._secrets.version:
                started = unswept.read_text(encoding="utf-8")
                self._swept = Sweep(self._cassettes, unswept.stat().st_mtime_ns, started).run()
            if unswept and not self._is_terminated:
                sweep_drafts(self._cassettes.project.cassettes)
                unswept.unlink()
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
                    if row.output_digest and (output := large.get((suite.name, row.id))) is not None:
                        row.output_digest = digest(output)
        if self._is_live:
            receipt.warnings += self._warnings(receipt)
        if guessable := [path for path, secret in self._swept.notes.items() if is_guessable(secret.value)]:
            receipt.warnings.append(
                "The app has a short password or key that is in no variable, and puts it into a prompt or an "
                f"output. It can be guessed from the name of {self._listed(guessable)}. If it is real, "
                "delete that file, and read it from a variable such as SHOP_PASSWORD."
            )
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

    def _warnings(self, receipt: Receipt) -> Iterator[str]:
        swept = self._swept
        words = swept.words | words_in(_outputs(receipt, only_new=False), self._secrets)
        variables = self._cassettes.scrubber.variables.items()
        for word in sorted(words):
            names = {name for name, (_, credential) in variables if credential == word.value}
            names.update([word.name] if word.origin == "variable" else [])
            holder = display.listed(sorted(names)) or "A credential that the app sent"
            yield (
                f"{holder} holds a plain word that is also in a prompt, a reply or an output. It is left "
                "there, and will be committed. If it is a real secret, change it to a long random one."
            )
        if swept.guessable:
            yield (
                "A request has a short password or key that is in no variable. Its digest is stored, from "
                "which it can be guessed. If it is real, read it from a variable such as SHOP_PASSWORD."
            )
        if swept.older:
            yield (
                f"A secret of this run was in older files, and has been taken out: "
                f"{self._listed(swept.older)}. If they were ever committed, revoke it. "
                "`harness accept` takes the changed recordings."
            )
        if swept.doubtful:
            yield (
                "A value that this run sent as a credential is also in older recordings, which were left as "
                f"they are: {self._listed(swept.doubtful)}. If it is a real secret, revoke it."
            )
        if swept.left:
            yield (
                f"A secret of this run is in recordings by an earlier release: {self._listed(swept.left)}. "
                "Revoke it. To replace them:  harness rebuild SUITE --fresh, then accept and prune"
            )

    def _listed(self, paths: Iterable[Path]) -> str:
        return display.listed(sorted(map(self._cassettes.project.shown, paths)), 3)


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
