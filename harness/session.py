"""The `Session`: one process's use of a project's recordings. Every way in builds one."""

import contextlib
import os
import platform
import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from harness.downloads import RecordDownloads, ReplayDownloads, may_be_download
from harness.findings.check import Check
from harness.findings.registry import BUILT_IN_CHECKS
from harness.host.clock import real_time
from harness.intercept.hooks import hooked
from harness.intercept.key_choices import key_choices
from harness.intercept.mcp.listener import listening
from harness.intercept.network.refusals import not_sealed
from harness.intercept.placeholders import Placeholders
from harness.providers.prices import load_price_list
from harness.recording import closing
from harness.recording.control.refuser import Refuser
from harness.recording.effects import Effects
from harness.recording.ledger import Ledger
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope
from harness.recording.source import ProjectSource, Source, SourceWrapper
from harness.recording.sources.claims import Claims
from harness.recording.sources.record import Record
from harness.recording.sources.replay import Replay
from harness.recording.traffic.classify import Classifier
from harness.recording.traffic.own_servers import RUN_VARIABLE, OwnServers
from harness.recording.unrecorded.startup_probes import StartupProbes
from harness.rewrite.protocol import RewriteFactory
from harness.rewrite.secrets.credentials import noted_variables, own_placeholder
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.lookup import Owner
from harness.wire.downloads import BUNDLED_LISTS

if TYPE_CHECKING:
    from harness.intercept.seal.process import Seal


@dataclass(frozen=True)
class RunIdentity:
    """What the sessions of one run share, when it has several processes or passes. One alone needs none."""

    id: str = field(default_factory=lambda: secrets.token_hex(6))  # they have one budget
    started: float = field(default_factory=real_time)
    command: int | None = None  # the process that asked for the run. Nothing is sent once it is gone
    controller: int | None = None  # the process that started this worker
    is_worker: bool = False  # another process holds the run's turn to record


class Session:
    """Owns the settings, secrets, budget and sources. While it is entered, the hooks are in place.

    A request is recorded or replayed only while a scope is open. All others are left alone.
    """

    def __init__(
        self,
        project: Project,
        *,
        record: bool = False,
        seal: bool = False,
        stages: Mapping[str, bool] | None = None,
        sources: Sequence[SourceWrapper] = (),
        rewrites: Sequence[RewriteFactory] = (),
        checks: Sequence[Check] = (),
        run: RunIdentity | None = None,
        likely_keys: Sequence[str] = (),
    ) -> None:
        """With `record`, what has no recording is sent. `seal` cannot be undone.

        `stages` is as for `Cassettes`. Each of `sources` is put round those before it.
        `rewrites` and `checks` are applied after the built-in ones.
        `likely_keys` are variables that get a placeholder, as long as no recording names any.
        """
        self.project, self.run = project, run or RunIdentity()
        self.is_recording, self._wants_seal = record, seal
        self._rewrites, self._checks = rewrites, (*BUILT_IN_CHECKS, *checks)
        self.cassettes = cassettes = Cassettes(project, stages)
        self.claims = Claims(cassettes, run=self.run.id, started=self.run.started, command=self.run.command)
        own_servers = OwnServers(self.run.controller)
        refuser, probes = Refuser(cassettes.scrubber), StartupProbes(own_servers)
        source: Source
        downloads: ProjectSource
        if record:
            source, downloads = Record(self.claims, refuser, probes), RecordDownloads(self.claims, refuser)
            self._closing_steps = closing.after_recording(self.claims.restarts)
        else:
            source, downloads = Replay(), ReplayDownloads(cassettes)
            self._closing_steps = closing.after_replay()
        for wrapper in sources:
            source = wrapper(source)
        is_let_out = may_be_download if project.settings.allow_downloads else None
        traffic = Classifier(project.settings, own_servers, is_let_out)
        self.recorder = Recorder(
            cassettes, traffic, source, downloads, refuser, probes, self.claims.restarts, live=record
        )
        noted = self._noted_keys()
        choices = key_choices(noted, project.cassettes)
        keys = noted or {name: own_placeholder(name) for name in likely_keys}
        self.placeholders = Placeholders(BUNDLED_LISTS | keys, project.root, choices)
        self._installed = contextlib.ExitStack()
        self._turn_to_record = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as installed:
            installed.enter_context(self._environment())
            self.cassettes.scrubber.read_environment()
            # The SDKs ask for this. It runs `uname`, and a scope's child would start the proxy.
            platform.processor()
            installed.enter_context(hooked(self.recorder, self._seal()))
            installed.enter_context(listening(self.recorder))
            installed.push(self._turn_to_record)
            if self.is_recording:
                if not self.run.is_worker:
                    self._turn_to_record.push(self.cassettes.locks.wait_for_earlier_runs())
                load_price_list()  # or the first call would wait for it, on the app's clock
            self._installed = installed.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._installed.close()

    def end_with_the_process(self) -> None:
        """End the run and leave the hooks in place, since atexit handlers and threads may yet send."""
        self.recorder.run_is_over = True
        self._turn_to_record.close()

    @contextlib.contextmanager
    def scope(self, suite: str, name: str) -> Iterator[Scope]:
        """Record or replay all that the block sends, in a suite's folder and as the case of this name.

        Afterwards, `close()` gives the scope's result.
        """
        scope = self.new_scope(name, suite, Ledger(name), Owner.of(name), Effects(name), halts=False)
        self.hold_to_its_recordings(scope)
        with self.placeholders.shown(), self.recorder.owning(scope):
            yield scope

    def new_scope(
        self, label: str, suite: str, ledger: Ledger, owner: Owner, effects: Effects, *, halts: bool = True
    ) -> Scope:
        """Return a scope that is not open yet, for a caller that opens it with `recorder.owning`."""
        store = self.cassettes.store(suite)
        return Scope(
            label, store, ledger, owner, effects, halts, self._closing_steps, self._rewrites, self._checks
        )

    def hold_to_its_recordings(self, scope: Scope) -> None:
        """Make a repeat or a change in the order of effects a miss, for a scope with no row to show them."""
        if not self.is_recording:
            scope.closing_steps = (closing.require_recorded_calls, *scope.closing_steps)

    def _noted_keys(self) -> dict[str, str]:
        """Return a placeholder for each variable that held a credential when the project was recorded."""
        noted: dict[str, str] = {}
        if not self.is_recording:
            for root in self.cassettes.name_roots:
                noted |= noted_variables(root)
        return noted

    @contextlib.contextmanager
    def _environment(self) -> Iterator[None]:
        """Set the project's own variables where they are unset, and the one that marks our children."""
        before = {RUN_VARIABLE: os.environ.get(RUN_VARIABLE)}
        os.environ[RUN_VARIABLE] = str(os.getpid())
        for name, value in self.project.settings.env.items():
            if name not in os.environ:
                before[name], os.environ[name] = None, value
        try:
            yield
        finally:
            for name, earlier in before.items():
                if earlier is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = earlier

    def _seal(self) -> "Seal | None":
        """Seal the process if that was asked for, or else have the run say why it is not."""
        if not self._wants_seal:
            return None
        if not self.project.settings.seal:
            reason = "[tool.harness] says seal = false"
        elif sys.platform != "linux":
            reason = "that needs Linux"
        else:
            from harness.intercept.seal.process import seal_here

            found = seal_here()
            if not isinstance(found, str):
                return found
            reason = found
        self.recorder.warnings.append(not_sealed(reason))
        return None
