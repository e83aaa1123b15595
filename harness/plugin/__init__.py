"""The pytest plugin."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from harness.errors import HarnessError
from harness.loading import loading

if TYPE_CHECKING:
    from harness.plugin.run import Plugin


def start(config: pytest.Config, root: Path, arguments: list[str], name: str) -> "Plugin":
    """Start the plugin in this process, register it under `name`, and return it."""
    app_has_run = config.pluginmanager.has_plugin("session") or config.invocation_params.plugins
    with contextlib.nullcontext() if app_has_run else loading():
        with contextlib.nullcontext() if app_has_run else _without_rewriting(config):
            from harness.plugin.reused_process import ReusedProcess, runs_pytest_once
            from harness.plugin.run import Plugin, leave
            from harness.recording.traffic.own_servers import RUN_VARIABLE

        parents_run = os.environ.get(RUN_VARIABLE)
        try:
            plugin = Plugin(config, root, arguments)
        except HarnessError as error:
            leave(str(error), error.exit_code)
    config.pluginmanager.register(plugin, name)
    if not runs_pytest_once(plugin, parents_run):
        config.pluginmanager.register(ReusedProcess(plugin))
    return plugin


@contextlib.contextmanager
def _without_rewriting(config: pytest.Config) -> Iterator[None]:
    """Import our own modules without pytest asking of each whether it is a test."""
    hook: Any = config.pluginmanager.rewrite_hook
    if hook not in sys.meta_path:  # as under --assert=plain
        yield
        return
    place = sys.meta_path.index(hook)
    del sys.meta_path[place]
    try:
        yield
    finally:
        sys.meta_path.insert(place, hook)
