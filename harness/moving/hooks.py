"""pytest's hooks for a move: each test that uses vcrpy runs as if it were marked `replay`."""

import contextlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from harness.audit.vcrpy.read_only import turn_recording_off
from harness.baselines.call_counts import Calls, note_calls, recorded_calls
from harness.errors import DamagedFile, HarnessError
from harness.imports.vcr_file import Interaction
from harness.moving.cassette import OpenCassette
from harness.moving.draft import Draft, Moved, Outcome, VcrTest
from harness.moving.open_cassettes import OpenCassettes
from harness.moving.source import FromCassettes, take_in_on_opening
from harness.recording.closing.outages import mark_outages
from harness.recording.problem import Problem
from harness.recording.scope import Scope, ScopeResult
from harness.recording.source import Source
from harness.recording.traffic.own_servers import address_of
from harness.session import Session
from harness.wire.downloads import is_download

_VCR_FIXTURES = frozenset(["vcr", "vcr_cassette"])
_VCR_PLUGINS = ("pytest_recording", "pytest_vcr")


class Move:
    """One of a move's two pytest runs. The first fills the draft, and the second tries the result."""

    def __init__(self, folder: Path, root: Path) -> None:
        self.draft = Draft(folder)
        orders = self.draft.orders()
        self._tests, self._cassettes = orders.tests, OpenCassettes(root, orders)
        self._source: FromCassettes | None = None

    def from_cassettes(self, inner: Source) -> Source:
        """Return the source of the run that fills the draft."""
        sound = {name for name, test in self._tests.items() if test.status in ("exact", "varies")}
        self._source = FromCassettes(inner, self._cassettes, sound)
        return self._source

    @contextlib.contextmanager
    def plugged_into(self, config: pytest.Config, session: Session) -> Iterator[None]:
        """Add the hooks to a run, and keep vcrpy from patching any client meanwhile."""
        config.pluginmanager.register(self)
        if self._source:
            filling = _Filling(self.draft, self._tests, session, self._source)
            config.pluginmanager.register(filling)
            self._cassettes.listeners.append(filling.note_opened)
        with self._cassettes.in_place_of_patches():
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        turn_recording_off(config.option)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if item.nodeid in self._tests and not item.get_closest_marker("replay"):
            item.add_marker(pytest.mark.replay)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """Leave out the project's suites, and the tests that have our marker only."""
        yield
        items[:] = [item for item in items if item.nodeid in self._tests]


@dataclass
class _Running:
    """The test that is being moved."""

    scope: Scope
    test: VcrTest
    moved: Moved
    cassettes: list[OpenCassette] = field(default_factory=list)  # those that it has opened
    calls_before_teardown: int = 0


class _Filling:
    """The hooks that complete each test's recordings, and note what its move still needs."""

    def __init__(
        self, draft: Draft, tests: dict[str, VcrTest], session: Session, source: FromCassettes
    ) -> None:
        self._draft, self._tests, self._source = draft, tests, source
        self._recorder = session.recorder
        self._outcome = Outcome()
        self._running: _Running | None = None
        self._is_in_vcr_plugin = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        scope, test = self._recorder.scope(), self._tests[item.nodeid]
        assert scope is not None
        moved = Moved(has_marker=item.get_closest_marker("vcr") is not None, vcr_users=_vcr_users(item))
        self._outcome.tests[item.nodeid] = moved
        try:
            there = recorded_calls(scope.store, scope.owner.case)
        except DamagedFile as error:
            scope.ledger.note(Problem(kind="damaged", message=str(error)))
            raise
        # With nothing to play, its cassettes have been deleted, and its recordings are all that is left.
        if there and (there.imported_from in (None, test.digest) or not any(test.played.values())):
            moved.was_there = True
            pytest.skip("it has recordings already")
        if there:
            self._source.forget(scope)
        self._running = _Running(scope, test, moved)
        scope.closing_steps = (*scope.closing_steps, partial(self._complete, self._running))

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[Any]") -> Generator[None, Any, Any]:
        before, self._is_in_vcr_plugin = self._is_in_vcr_plugin, _is_vcr_plugins(fixturedef)
        try:
            return (yield)
        finally:
            self._is_in_vcr_plugin = before

    def note_opened(self, cassette: OpenCassette) -> None:
        """Hear of a cassette that is being opened."""
        take_in_on_opening(cassette, self._recorder.cassettes)
        if self._running:
            self._running.moved.error = self._running.moved.error or cassette.error
            self._running.moved.opens_cassette |= not self._is_in_vcr_plugin
            self._running.cassettes.append(cassette)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        if self._running:
            self._running.calls_before_teardown = self._source.kept_for(self._running.scope).calls

    def _complete(self, running: _Running, scope: Scope, result: ScopeResult) -> None:
        """Store what the test has not played, and the number of its calls."""
        self._running = None
        if running.moved.error:
            return
        kept = self._source.kept_for(scope)
        in_teardown = kept.calls - running.calls_before_teardown
        try:
            mark_outages(scope.ledger, raised=result.raised, intended=result.intended)
            if result.raised:
                self._source.drop_closed_ports(scope)
            for cassette, index in self._no_longer_sent(running, has_failed=result.raised):
                self._source.keep_unplayed(scope, cassette, index)
            if kept.calls or recorded_calls(scope.store, scope.owner.case):
                made = Calls(calls=kept.calls - in_teardown, in_teardown=in_teardown)
                made.imported_from = running.test.digest
                note_calls(scope.store, scope.owner.case, made)
        except HarnessError as error:
            scope.ledger.note(Problem(kind="storage", message=str(error)))
        running.moved.calls, running.moved.is_filtered = kept.calls, kept.is_filtered
        running.moved.meets_closed_port = bool(kept.closed_ports)

    def _no_longer_sent(self, running: _Running, *, has_failed: bool) -> Iterator[tuple[OpenCassette, int]]:
        """Yield the calls that are the test's own by its cassettes, though it has not made them now."""
        played = {(each.name, index) for each in running.cassettes for index in each.played()}
        for name, cassette in {each.name: each for each in running.cassettes}.items():
            hosts = [address_of(interaction.request.url) for interaction in cassette.interactions]
            answered = {host for index, host in enumerate(hosts) if (name, index) in played}
            for index, interaction in enumerate(cassette.interactions):
                if (name, index) in played or not self._is_recorded(interaction):
                    continue
                if index in running.test.played.get(name, ()):
                    # vcrpy answered for this host, and we were never asked: it is the app's own server.
                    if has_failed or hosts[index] in answered:
                        yield cassette, index
                elif name not in running.test.shared:
                    yield cassette, index

    def _is_recorded(self, interaction: Interaction) -> bool:
        """Return whether such a request counts among a test's calls."""
        request, traffic = interaction.request, self._recorder.traffic
        if is_download(request.method, request.url) or traffic.is_passed_through(request.url):
            return False
        return traffic.classify(request) in ("recorded", "own model server")

    def pytest_sessionfinish(self) -> None:
        self._source.share_what_is_uncontested()
        self._outcome.hidden_headers = self._source.hidden_headers
        self._draft.leave(self._outcome)


def _is_vcr_plugins(fixture: "pytest.FixtureDef[Any]") -> bool:
    return str(getattr(fixture.func, "__module__", "")).partition(".")[0] in _VCR_PLUGINS


def _vcr_users(item: pytest.Item) -> list[str]:
    """Return the test's own fixtures that ask for one of vcrpy's objects, and "" if the test does."""
    if not isinstance(item, pytest.Function):
        return []
    fixtures = item._fixtureinfo
    users = []
    if _VCR_FIXTURES.intersection(fixtures.argnames):
        users.append("")
    for name, definitions in fixtures.name2fixturedefs.items():
        if not _is_vcr_plugins(definitions[-1]) and _VCR_FIXTURES.intersection(definitions[-1].argnames):
            users.append(name)
    return users
