"""The two ways in: the `harness` command, and the pytest plugin.

pytest loads this in every project that installs us. So it imports nothing of `harness` until it sees
that the project uses it, and it stands outside the package in case the project has its own `harness`.

PYTEST_DONT_REWRITE: or pytest warns that the command has imported its plugin already.
"""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy  # not pytest, which the command has no need to load

if TYPE_CHECKING:
    import pytest

    from harness.plugin.run import Run

_ROOT_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "pytest.toml", "tox.ini", ".git")
_ACTIVE = "harness-run"
_hook = pluggy.HookimplMarker("pytest")


def find_root(start: Path) -> Path:
    """Return the nearest folder that looks like a project's root, or else `start`."""
    folders = (start, *start.parents)
    return next(
        (folder for folder in folders if any((folder / name).exists() for name in _ROOT_MARKERS)), start
    )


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


def _is_used_by(root: Path) -> bool:
    if (settings := root / "pyproject.toml").is_file() and b"[tool.harness" in settings.read_bytes():
        return True
    if (root / "cassettes/_credentials").is_dir() or (root / "cassettes/_shared").is_dir():
        return True
    baselines = (path for path in root.glob("baselines/*.json") if path.is_file())
    if any(b'"harness_baseline"' in path.read_bytes() for path in baselines):
        return True
    firsts = (name for folder in root.glob("cassettes/*/") for name in os.listdir(folder)[:4])  # noqa: PTH208
    return any(re.match(r"[0-9a-f]{40}([0-9a-f]{24})?\b", name) for name in firsts)


def _root(config: pytest.Config) -> Path:
    invoked = config.invocation_params.dir
    return find_root(invoked if invoked.is_relative_to(config.rootpath) else config.rootpath)


def _activate(config: pytest.Config) -> Run:
    if run := config.pluginmanager.get_plugin(_ACTIVE):
        return run  # type: ignore[no-any-return]
    import pytest

    root = _root(config)
    if clash := name_clash(root):
        raise pytest.UsageError(clash)
    from harness.plugin import start

    return start(config, root, _ACTIVE)


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest rewrites the asserts in a plugin's package, and compiling ours anew would double a run in CI.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("harness")
    parser.addoption("--harness-job", help="(internal) what the harness command asks of this run")


@_hook(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    wanted = early_config.known_args_namespace.harness_job or _is_used_by(_root(early_config))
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
    if not config.pluginmanager.has_plugin(_ACTIVE):
        config.pluginmanager.register(_FirstUse(config))


class _FirstUse:
    """Starts the plugin late, in a project that has nothing recorded yet."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._root = config, _root(config)

    def _start(self) -> Run:
        self._config.pluginmanager.unregister(self)
        return _activate(self._config)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """Before the file is imported, so that a call made at import is caught too."""
        if collector.path.suffix == ".py" and collector.path.is_file():
            source = collector.path.read_bytes()
            if (b"@harness.suite(" in source or b"@pytest.mark.replay" in source) and not name_clash(
                self._root
            ):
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
