"""Starting the plugin for one pytest process, before any conftest.py is imported."""

import contextlib
import os
import platform
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import pytest

from harness.capture import clock
from harness.capture.hooks import hooked
from harness.capture.own_servers import RUN_VARIABLE
from harness.capture.recorder import Recorder
from harness.capture.refusals import not_sealed
from harness.capture.tools.functions import Functions
from harness.capture.tools.mcp_listener import listening
from harness.gate.job import Job
from harness.gate.journal import finish_interrupted
from harness.gate.manifest import Manifest
from harness.plugin.asking import UntilClear
from harness.plugin.collection import Collection
from harness.plugin.items import Items
from harness.plugin.placeholders import Placeholders
from harness.plugin.replayed_set_up import hidden_keys
from harness.plugin.shared import Shared
from harness.providers.prices import load_price_list
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.store.credentials import noted_variables
from harness.store.downloads import BUNDLED_LISTS

if TYPE_CHECKING:
    from harness.capture.seal.process import Seal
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


class Run:
    """The plugin in one process: its recorder, its hooks into clients, and its parts."""

    def __init__(self, config: pytest.Config, root: Path, arguments: list[str]) -> None:
        """`arguments` are the paths that pytest is known to have been given."""
        given = config.known_args_namespace.harness_job
        self.job = job = Job.model_validate_json(given) if given else Job.new()
        project = Project.at(root)
        project = replace(project, settings=project.settings.model_copy(update=job.settings))
        if not job.driven:
            finish_interrupted(project)
        self._stack = contextlib.ExitStack()
        self.cassettes = cassettes = Cassettes(project, job.stages)
        if job.secrets_to:
            from harness.store.channel import tell

            tell(job.secrets_to, cassettes.scrubber.secrets)
        self._prepare_process()
        # xdist and the SDKs ask for this. It runs `uname`, and a case's child would start the proxy.
        platform.processor()
        is_worker = "PYTEST_XDIST_WORKER" in os.environ and os.environ.get(RUN_VARIABLE) == str(os.getppid())
        os.environ[RUN_VARIABLE] = str(os.getpid())
        self.recorder = Recorder(
            cassettes,
            live=job.live,
            run=job.id,
            started=job.started,
            budget=project.settings.budget,
            command=job.command,
            controller=os.getppid() if is_worker else None,
        )
        self._stack.enter_context(hooked(self.recorder, self._seal()))
        self._stack.enter_context(listening(self.recorder))
        if job.live:
            if "PYTEST_XDIST_WORKER" not in os.environ:
                config.add_cleanup(cassettes.locks.wait_for_earlier_runs().close)
            load_price_list()  # or the first call would wait for it, on the app's clock
        self.shared = Shared(self.recorder, job, self._placeholders)
        self.collection = Collection(project, job, self.shared, Functions(self.recorder))
        self.controller: Controller | None = None
        items = _items_for(job)(self.recorder, job, self.collection, self.shared)
        for part in (self.shared, self.collection, items):
            config.pluginmanager.register(part)
        if job.asking:  # last, so that its hooks lie round the others'
            config.pluginmanager.register(UntilClear(project, job, self.collection, self.shared))
        self._starting = contextlib.ExitStack()
        self._stack.push(self._starting)
        config.add_cleanup(lambda: self._close(config))
        if not config.pluginmanager.has_plugin("session"):
            self._starting.enter_context(self.shared.importing(config, arguments))

    def _prepare_process(self) -> None:
        project, names = self.cassettes.project, set(os.environ)
        for name, value in project.settings.env.items():
            os.environ.setdefault(name, value)
        for name in os.environ.keys() - names:
            self._stack.callback(os.environ.pop, name, None)
        roots = [] if self.job.live else self.cassettes.name_roots
        noted = {name: value for root in roots for name, value in noted_variables(root).items()}
        self._placeholders = Placeholders(BUNDLED_LISTS | noted, project.root)
        self.cassettes.scrubber.read_environment()
        if str(project.root) not in sys.path:
            sys.path.append(str(project.root))  # so that a suite can import an app that is not installed
        if self.job.moves_date:
            self._stack.enter_context(clock.shifted())

    def _seal(self) -> "Seal | None":
        """Seal the process, or else have the run say why it is not."""
        if not self.cassettes.project.settings.seal:
            reason = "[tool.harness] says seal = false"
        elif sys.platform != "linux":
            reason = "that needs Linux"
        else:
            from harness.capture.seal.process import seal_here

            if not isinstance(found := seal_here(), str):
                return found
            reason = found
        self.recorder.warnings.append(not_sealed(reason))
        return None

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
        if hidden := self._placeholders.hidden_from_conftest():
            print(f"harness: {hidden_keys(hidden)}", file=sys.__stderr__)

    def _close(self, config: pytest.Config) -> None:
        """Where pytest is the whole process the hooks stay: atexit handlers and threads may yet send."""
        whole_process = "pytest" in sys.argv[0] and not config.invocation_params.plugins
        if whole_process or hasattr(config, "workerinput"):
            self._starting.close()
            self.recorder.run_is_over = True
        else:
            self._stack.close()

    def pytest_configure(self, config: pytest.Config) -> None:
        self._refuse_snapshot_update(config)
        if self.job.driven:  # a -k or -m in the project's addopts would hide a suite from its gate
            config.option.keyword, config.option.markexpr = self.job.keyword or "", ""
        if not hasattr(config, "workerinput"):
            from harness.plugin.controller import Controller  # with the gate and the reports

            self.controller = Controller(config, self.recorder, self.job, self.collection, self.shared)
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
