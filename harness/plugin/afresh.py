"""Whether pytest does anything for each test that an app could notice."""

from collections.abc import Callable

import pytest

_HOOKS = ("protocol", "logstart", "setup", "call", "teardown", "logfinish")
# Plugins that reset nothing for a suite that has not asked them to. Any other may.
_IDLE = (
    "_hypothesis_pytestplugin",
    "anyio",
    "cassetter",
    "langsmith",
    "pytest_asyncio",
    "pytest_cov",
    "pytest_recording",
    "syrupy",
    "xdist",
)


def is_set_up_afresh(item: pytest.Function) -> bool:
    """Return whether the item has a fixture of its own, or a conftest.py or a plugin hooks each test."""
    info = item._fixtureinfo
    for name, (*_, fixture) in info.name2fixturedefs.items():
        is_idle = name not in info.argnames and _package(fixture.func) in _IDLE
        if fixture.scope == "function" and not is_idle:
            return True
    hooks = (
        each for name in _HOOKS for each in getattr(item.ihook, f"pytest_runtest_{name}").get_hookimpls()
    )
    packages = {_package(hook.function) for hook in hooks}
    return "request" in info.argnames or not packages <= {"_pytest", "harness", *_IDLE}


def _package(function: Callable[..., object]) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]
