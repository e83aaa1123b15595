"""A pytest plugin that fails a test whose `vcr` marker nothing serves, since its calls would go live.

It loads only pytest and the standard library, so that a project which keeps vcrpy pays nothing for it.
"""

import sys
from collections.abc import Generator
from typing import Any, NoReturn

import pytest

from harness.host.audit import listening_to
from harness.host.patches import Patches
from harness.host.vcr_patches import cassette_in_place

# Set on a test that harness itself records or replays.
IS_REPLAYED = pytest.StashKey[bool]()

_NAME = "harness-vcr-marker"
# An option of each plugin that serves the marker: pytest-recording, pytest-vcr and cassetter.
# With the first two a person asks for live calls, and pytest takes neither without its plugin.
_OPTIONS = ("--disable-recording", "--disable-vcr", "--vcr-check-orphans")
_UNSERVED = (
    "This test is marked `vcr`, but no cassette is open and neither pytest-recording nor pytest-vcr is "
    "loaded, so its calls would go live. It was stopped.\n"
    "If it has moved to harness, change the marker to `@pytest.mark.replay`. Otherwise install that plugin "
    "or turn it on, or remove the marker."
)


def refuse_unserved_markers(config: pytest.Config) -> None:
    """Have this run fail such tests. Call it in `pytest_configure` or later, as often as you like."""
    if not config.pluginmanager.has_plugin(_NAME):
        config.pluginmanager.register(_UnservedMarkers(), _NAME)


class _UnservedMarkers:
    """With no plugin, a fixture of the project's own may yet open the test's cassette.

    So may the test itself. Both run, but open no connection without one, and the test needs one by its end.
    """

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, Any, Any]:
        if request.scope != "function" or not _lacks_plugin(request.node):
            return (yield)
        with listening_to(["socket.connect"], _require_cassette_to_connect):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not _lacks_plugin(item) or cassette_in_place() is not None:
            return (yield)
        module: Any = sys.modules.get("vcr.cassette")
        if module is None:
            _fail()
        load, loaded = module.Cassette._load, []

        def noted_load(cassette: Any) -> Any:
            loaded.append(cassette)
            return load(cassette)

        with Patches() as patches, listening_to(["socket.connect"], _require_cassette_to_connect):
            patches.set([(module.Cassette, "_load", noted_load)])
            try:
                yield
            except Exception:  # as when it is offline. That would hide the cause
                if loaded:
                    raise
        if not loaded:
            _fail()
        return None


def _lacks_plugin(item: pytest.Item) -> bool:
    if item.get_closest_marker("vcr") is None or item.stash.get(IS_REPLAYED, False):
        return False
    absent = object()
    return all(item.config.getoption(option, absent) is absent for option in _OPTIONS)


def _require_cassette_to_connect(_event: str, arguments: tuple[Any, ...]) -> None:
    connection, address = arguments
    is_network = isinstance(address, tuple)  # a Unix socket's is a path
    if is_network and cassette_in_place() is None:
        connection.close()  # clients clean up only after an OSError
        _fail()


def _fail() -> NoReturn:
    """What this raises is no `Exception`, so no retry in an SDK swallows it."""
    pytest.fail(_UNSERVED, pytrace=False)
