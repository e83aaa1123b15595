"""The two ways in: the `harness` command, and the pytest plugin.

pytest loads this in every project that installs us. So it imports nothing of `harness` until it sees
that the project uses it, and it stands outside the package in case the project has its own `harness`.

PYTEST_DONT_REWRITE: or pytest warns that the command has imported its plugin already.
"""

from __future__ import annotations

import glob
import importlib.util
import os
import shlex
import sys
from collections.abc import Generator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy  # not pytest, which the command has no need to load

from replay_harness_roots import VCR_BASELINE, find_root, gated_files, has_any, has_baseline_for, is_used_by

if TYPE_CHECKING:
    import pytest

    from harness.plugin.run import Plugin

_SIGNS_OF_USE = ("pyproject.toml", "baselines", "cassettes")
_ACTIVE, _PROJECTS, _VCR_GATE = "harness-run", "harness-projects", "harness-vcr-gate"
_hook = pluggy.HookimplMarker("pytest")


def name_clash(root: Path) -> str | None:
    """Return an error message if the project has its own module named `harness`."""
    places = [
        root / folder / name for folder in (".", "src") for name in ("harness.py", "harness/__init__.py")
    ]
    if (spec := importlib.util.find_spec("harness")) and spec.origin:
        places.append(Path(spec.origin))
    for place in places:
        if place.is_file() and not (place.parents[1] / "replay_harness.py").is_file():
            return (
                f"{place} is a module named `harness`, and so is the package of replay-harness. "
                "Python can import only one of them: rename this project's module."
            )
    return None


def main() -> None:
    """Run the `harness` command."""
    root = find_root(Path.cwd())
    if clash := name_clash(root):
        print(clash, file=sys.stderr)
        sys.exit(2)
    from harness.cli.main import run

    run(root)


def _has_suite_or_marker(path: Path) -> bool:
    source = path.read_bytes() if path.suffix == ".py" and path.is_file() else b""
    return b"@harness.suite(" in source or b"pytest.mark.replay" in source


class _Projects:
    """Finds the one project that a run checks, and refuses to pass over another's gate, as in a monorepo."""

    def __init__(self, config: pytest.Config, arguments: list[str]) -> None:
        """`arguments` are the paths that pytest is known to have been given."""
        options, self._invoked = config.known_args_namespace, config.invocation_params.dir
        self.arguments, self._ignored = arguments, self._paths(options.ignore or [])
        self._starts = self._paths(arguments)
        self._here = here = find_root(self._invoked)
        self._found: dict[Path, Path | None] = dict.fromkeys((here, *here.parents))
        self.root = here if options.harness_job else self._choose_root(config.rootpath)
        self._found = dict.fromkeys((self.root, *self.root.parents))
        if not self._starts and self._invoked == config.rootpath:
            patterns = (
                str(Path(glob.escape(str(self._invoked)), each)) for each in config.getini("testpaths")
            )
            self._starts = [Path(path) for each in patterns for path in glob.glob(each, recursive=True)]  # noqa: PTH207
        self._starts = self._starts or [self._invoked]

    def _choose_root(self, pytests_root: Path) -> Path:
        """pytest's own root comes last: it is wherever its settings are, which `-c` may put anywhere."""
        named = {self._project_of(start) for start in self._starts}
        if len(named) > 1:
            return self._here
        if named and (only := named.pop()):
            return only
        if self._invoked.is_relative_to(pytests_root):
            return self._here
        other = find_root(pytests_root)
        if self._starts:
            is_sent_here = any(start.is_relative_to(self._here) for start in self._starts)
        else:
            is_sent_here = not is_used_by(other)
        return self._here if is_sent_here and is_used_by(self._here) else other

    def _paths(self, arguments: list[str]) -> list[Path]:
        paths = (os.path.normpath(self._invoked / str(each).partition("::")[0]) for each in arguments)
        return [Path(path) for path in paths if os.path.exists(path)]  # noqa: PTH110 (a value may be too long)

    def _project_of(self, path: Path) -> Path | None:
        """Return the project that uses us and holds the path, unless that is the run's own."""
        if path not in self._found:
            # This runs for each file and folder of any project, so the quickest test comes first.
            is_used = has_any(path, _SIGNS_OF_USE) and is_used_by(path)
            if is_used and find_root(path) == path and not has_baseline_for(self._here, path):
                self._found[path] = path
            else:
                self._found[path] = None if (parent := path.parent) == path else self._project_of(parent)
        return self._found[path]

    def pytest_configure(self, config: pytest.Config) -> None:
        if config.args_source == config.ArgsSource.ARGS:
            self._starts = self._paths(config.args)
        import pytest

        if not hasattr(pytest, "Dir"):
            config.pluginmanager.register(_FolderWalk(self))

    def _asks_for_the_gate_of(self, project: Path) -> bool:
        return any(
            any(map(source.is_relative_to, self._starts))
            and not any(map(source.is_relative_to, self._ignored))
            for source in gated_files(project)
        )

    def is_another_gate(self, path: Path) -> bool:
        """Return whether a path is the root of another project, whose suites the run is sent to."""
        return self._project_of(path) == path and self._asks_for_the_gate_of(path)

    def other_gates_at_starts(self) -> set[Path]:
        """Return the other projects at whose suites the run starts."""
        others = {project for start in self._starts if (project := self._project_of(start))}
        return set(filter(self._asks_for_the_gate_of, others))

    def refusal(self, project: Path) -> str:
        """Return the message for a project that this run cannot check."""
        name = shlex.quote(os.path.relpath(project, self._invoked))
        return (
            f"Not checked: {name} is a project with its own recordings, and a pytest run checks one.\n"
            f"Check it in a run of its own:  (cd {name} && pytest)\n"
            f"To leave it out of this one, give pytest --ignore={name}, or put that in addopts."
        )

    def check_starts(self) -> None:
        """Raise pytest's `UsageError` if the run starts at another project's suites."""
        if asked := sorted(self.other_gates_at_starts()):
            import pytest

            raise pytest.UsageError("\n\n".join(map(self.refusal, asked)))

    @_hook(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        """Before anything in it is imported. Its unmarked tests alone may run from here."""
        path = collector.path
        if (project := self._project_of(path)) is None:
            return None
        if not (self._asks_for_the_gate_of(project) if path == project else _has_suite_or_marker(path)):
            return None
        import pytest

        return pytest.CollectReport(collector.nodeid, "failed", self.refusal(project), [])


class _FolderWalk:
    """Refuses another project's gate on pytest 7, which has no collector for a folder."""

    def __init__(self, projects: _Projects) -> None:
        self._projects = projects
        self._refused: set[Path] = set()

    # Both are innermost, so that the plugin's own wrappers see the refusal.
    @_hook(wrapper=True, trylast=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, Any, Any]:
        is_ignored = yield
        if is_ignored or not collection_path.is_dir() or not self._projects.is_another_gate(collection_path):
            return is_ignored
        self._refused.add(collection_path)
        return True

    @_hook(wrapper=True, trylast=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if collector is not collector.session:
            return report
        refused = sorted(self._refused | self._projects.other_gates_at_starts())
        if refused:
            report.outcome, report.longrepr = "failed", "\n\n".join(map(self._projects.refusal, refused))
        return report


def _known_paths(parser: pytest.Parser, words: list[str]) -> list[str]:
    """Return the paths among pytest's arguments, or none if one may be the value of a conftest's option."""
    options, unknown = parser.parse_known_and_unknown_args(words)
    after_unknown = {word for before, word in pairwise(words) if before in unknown and "=" not in before}
    return [] if after_unknown.intersection(options.file_or_dir) else list(options.file_or_dir)


def _projects(config: pytest.Config) -> _Projects:
    if not config.pluginmanager.has_plugin(_PROJECTS):  # we were loaded late, by a conftest.py
        config.pluginmanager.register(_Projects(config, config.args), _PROJECTS)
    return config.pluginmanager.get_plugin(_PROJECTS)  # type: ignore[return-value]


def _activate(config: pytest.Config) -> Plugin:
    if run := config.pluginmanager.get_plugin(_ACTIVE):
        return run  # type: ignore[no-any-return]
    import pytest

    root = _projects(config).root
    if clash := name_clash(root):
        raise pytest.UsageError(clash)
    from harness.plugin import start

    return start(config, root, _projects(config).arguments, _ACTIVE)


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest rewrites the asserts in a plugin's package, and compiling ours anew would double a run in CI.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("harness")
    parser.addoption("--harness-job", help="(internal) what the harness command asks of this run")
    parser.addoption("--harness-audit", help="(internal) where `harness audit` takes this run's records")


@_hook(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    if early_config.known_args_namespace.harness_audit:
        from harness.audit.observer import observe

        observe(early_config)
        return (yield)
    projects = _Projects(early_config, _known_paths(parser, args))
    early_config.pluginmanager.register(projects, _PROJECTS)
    _vcr_gate(early_config).start_for(projects.root)
    if not early_config.known_args_namespace.help:
        projects.check_starts()  # before their conftest.py files are imported
    wanted = early_config.known_args_namespace.harness_job or is_used_by(projects.root)
    run = _activate(early_config) if wanted else None
    try:
        return (yield)
    except Exception:
        if run:
            run.explain_failed_start()
        raise


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "replay(name=None, outage=False): record this test's HTTP calls once, and replay them"
    )
    if config.known_args_namespace.harness_audit:
        return
    _vcr_gate(config)
    if not config.pluginmanager.has_plugin(_ACTIVE):
        config.pluginmanager.register(_FirstUse(config))


def _vcr_gate(config: pytest.Config) -> _VcrGate:
    if not config.pluginmanager.has_plugin(_VCR_GATE):
        config.pluginmanager.register(_VcrGate(config), _VCR_GATE)
    return config.pluginmanager.get_plugin(_VCR_GATE)  # type: ignore[return-value]


class _VcrGate:
    """Starts the gate on vcrpy's tests when the run comes to a project that has accepted them."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._is_waiting = not config.known_args_namespace.harness_job  # a command runs only our own tests
        self._roots: dict[Path, Path | None] = {}

    def root_for(self, path: Path) -> Path | None:
        """Return the nearest project that holds a path, and has accepted."""
        if path not in self._roots:
            if has_any(path, [VCR_BASELINE]):
                self._roots[path] = path
            else:
                self._roots[path] = None if path.parent == path else self.root_for(path.parent)
        return self._roots[path]

    def start_for(self, path: Path) -> None:
        """Start the gate, if it applies to a path."""
        if self._is_waiting and self.root_for(path):
            from harness.audit.ratchet import Ratchet

            self._is_waiting = False
            self._config.pluginmanager.register(Ratchet(self._config, self.root_for))

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self.start_for(collector.path)


class _FirstUse:
    """Starts the plugin late, in a project that has nothing recorded yet."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._root = config, _projects(config).root

    def _start(self) -> Plugin:
        self._config.pluginmanager.unregister(self)
        return _activate(self._config)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """Before the file is imported, so that a call made at import is caught too."""
        if _has_suite_or_marker(collector.path) and not name_clash(self._root):
            self._start()

    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: object) -> Any:
        if type(obj) is type(main) and hasattr(obj, "__harness_suite__"):
            return self._start().collection.pytest_pycollect_makeitem(collector, name, obj)
        return None

    @_hook(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if any(item.get_closest_marker("replay") for item in session.items):  # a conftest added the marker
            self._start().collection.pytest_collection_finish(session)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "harness") and (controller := self._start().controller):
            controller.pytest_runtest_logreport(report)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and "module 'harness'" in report.longreprtext:
            report.longrepr = name_clash(self._root) or report.longrepr
