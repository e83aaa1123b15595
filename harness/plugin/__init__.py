"""The pytest plugin."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from harness.errors import HarnessError
from harness.loading import loading

if TYPE_CHECKING:
    from harness.plugin.run import Run


def start(config: pytest.Config, root: Path, arguments: list[str], name: str) -> "Run":
    """Start the plugin in this process, register it under `name`, and return it."""
    app_has_run = config.pluginmanager.has_plugin("session") or config.invocation_params.plugins
    with contextlib.nullcontext() if app_has_run else loading():
        from harness.plugin.run import Run, leave

        try:
            run = Run(config, root, arguments)
        except HarnessError as error:
            leave(str(error), error.exit_code)
    config.pluginmanager.register(run, name)
    return run
