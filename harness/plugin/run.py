"""Starting the plugin for one pytest process, before any conftest.py is imported."""

import contextlib
import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import pytest

from harness.baselines.journal import finish_interrupted
from harness.gate.job import Job
from harness.gate.manifest import Manifest
from harness.host import clock
from harness.intercept.tools.functions import Functions
from harness.plugin.asking import UntilClear
from harness.plugin.collection import Collection
from harness.plugin.items import Items
from harness.plugin.replayed_set_up import hidden_keys
from harness.plugin.shared import Shared
from harness.proof.first_run import FirstRun
from harness.providers.registry import KEY_VARIABLES
from harness.recording.source import SourceWrapper
from harness.recording.traffic.own_servers import RUN_VARIABLE
from harness.session import RunIdentity, Session
from harness.settings import Project
from harness.suites.results.result import CaseResult

if TYPE_CHECKING:
    from harness.moving.hooks import Move
    from harness.plugin.controller import Controller


def leave(message: str, code: int) -> NoReturn:
    """This early, pytest has no way to end with an exit code of our choosing."""
    print(message, file=sys.__stderr__, flush=True)
    raise SystemExit(code)


def _items_for(job: Job) -> type[Items]:
    if job.faults is None:
        return Items
    from harness.plugin.trials import ItemsWithTrials

    return ItemsWithTrials


def _sources_for(job: Job) -> list[SourceWrapper]:
    if job.first_run is None:
        return []
    sent = CaseResult.model_validate_json(Path(job.first_run).read_bytes()).sent
    return [partial(FirstRun, sent=sent)]


def _sources_for_traces(project: Project, job: Job) -> list[SourceWrapper]:
    from harness.traces.kept import has_traces

    if not (job.offline or has_traces(project)):  # few projects need these modules
        return []
    from harness.traces.serving.source import sources_for_traces

    return sources_for_traces(project, job.id, offline=job.offline)


def _move_for(job: Job, root: Path) -> "Move | None":
    if job.draft is None:
        return None
    from harness.moving.hooks import Move

    return Move(Path(job.draft), root)


def _run_of(job: Job) -> RunIdentity:
    # A command's own pytest is no worker, though it inherits the variable if a worker ran the command.
    is_worker = "PYTEST_XDIST_WORKER" in os.environ and job.command != os.getppid()
    has_controller = is_worker and os.environ.get(RUN_VARIABLE) == str(os.getppid())
    return RunIdentity(job.id, job.started, job.command, os.getppid() if has_controller else None, is_worker)


class Plugin:
    """The plugin in one process: its session, and the parts that hook into pytest."""

    def __init__(self, config: pytest.Config, root: Path, arguments: list[str]) -> None:
        """`arguments` are the paths that pytest is known to have been given."""
        given = config.known_args_namespace.harness_job
        self.job = job = Job.model_validate_json(given) if given else Job.new()
        project = Project.at(root)
        project = replace(project, settings=project.settings.model_copy(update=job.settings))
        if not job.driven:
            finish_interrupted(project)
        sources, move = _sources_for(job), _move_for(job, root)
        if move and job.fills_draft:
            project = move.draft.seen_as(project)
            sources.append(move.from_cassettes)
        if job.live:
            sources += _sources_for_traces(project, job)
        self.session = session = Session(
            project,
            record=job.sends,
            seal=True,
            stages=job.stages,
            sources=sources,
            run=_run_of(job),
            likely_keys=KEY_VARIABLES if job.offline else (),
        )
        self.cassettes = session.cassettes
        if job.secrets_to:
            from harness.rewrite.secrets.channel import tell

            tell(job.secrets_to, self.cassettes.scrubber.secrets)
        if str(project.root) not in sys.path:
            sys.path.append(str(project.root))  # so that a suite can import an app that is not installed
        self._stack = contextlib.ExitStack()
        if job.moves_date:
            self._stack.enter_context(clock.shifted())
        self._stack.enter_context(session)
        self.shared = Shared(session, job)
        self.collection = Collection(project, job, self.shared, Functions(session.recorder))
        self.controller: Controller | None = None
        items = _items_for(job)(session, job, self.collection, self.shared)
        for part in (self.shared, self.collection, items):
            config.pluginmanager.register(part)
        if job.asking:  # last, so that its hooks lie round the others'
            config.pluginmanager.register(UntilClear(project, job, self.collection, self.shared))
        if move:
            self._stack.enter_context(move.plugged_into(config, session))
        self._starting = contextlib.ExitStack()
        self._stack.push(self._starting)
        config.add_cleanup(lambda: self._close(config))
        if not config.pluginmanager.has_plugin("session"):
            self._starting.enter_context(self.shared.importing(config, arguments))

    def explain_failed_start(self) -> None:
        """End the run with no verdict, if a refused call is why a conftest.py raised."""
        from harness.gate.assemble import assemble
        from harness.report.terminal import render

        self._starting.close()
        if (shared := self.shared.result()).problems:
            receipt = assemble(self.cassettes, self.job, Manifest(), [shared])
            if self.job.receipt:
                receipt.hand_over(Path(self.job.receipt))
            leave(render(receipt) if not self.job.live else "", receipt.exit_code)
        if hidden := self.session.placeholders.hidden_from_conftest():
            print(f"harness: {hidden_keys(hidden)}", file=sys.__stderr__)

    def _close(self, config: pytest.Config) -> None:
        """Where pytest is the whole process the hooks stay: atexit handlers and threads may yet send."""
        whole_process = "pytest" in sys.argv[0] and not config.invocation_params.plugins
        if whole_process or hasattr(config, "workerinput"):
            self._starting.close()
            self.session.end_with_the_process()
        else:
            self._stack.close()

    def pytest_configure(self, config: pytest.Config) -> None:
        self._refuse_snapshot_update(config)
        if self.job.driven:  # a -k or -m in the project's addopts would hide a suite from its gate
            config.option.keyword, config.option.markexpr = self.job.keyword or "", ""
        if not hasattr(config, "workerinput"):
            from harness.plugin.controller import Controller  # with the gate and the reports

            self.controller = Controller(config, self.session, self.job, self.collection, self.shared)
            config.pluginmanager.register(self.controller)

    def _refuse_snapshot_update(self, config: pytest.Config) -> None:
        """syrupy deletes whatever it does not know in its folder, whichever test it is updating."""
        given = config.getoption("snapshot_dirname", None)  # syrupy 4 has no such option
        if given is None or not config.getoption("update_snapshots", False):
            return
        folder = Path(given)
        ours = {"baselines", "cassettes"}.intersection(part.lower() for part in folder.parts)
        if ours or folder.name in ("", "..") or self.cassettes.project.root.is_relative_to(folder):
            message = (
                f"--snapshot-update with --snapshot-dirname={folder} would delete baselines or cassettes."
            )
            pytest.exit(f"{message} Give syrupy a folder of its own.", returncode=2)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Runs after the conftests' hooks, and before xdist starts workers, which are no case's children."""
        self._starting.close()
        is_worker, plugins = hasattr(session.config, "workerinput"), session.config.pluginmanager
        self.cassettes.locks.has_workers = is_worker or plugins.has_plugin("dsession")
