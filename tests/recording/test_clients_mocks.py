"""A mock is code under test: it always runs, and is never recorded. What it lets by is the recorder's."""

import asyncio
import contextlib
import functools
import importlib

import httpcore
import httpx
import pytest
import requests
import responses
import respx

from tests.support.clients import Deck, outcome
from tests.support.provider import Reply, stream


def by_sync(url, library=httpx):
    return library.post(url, content=iter([b"ask", b"ed"]), verify=False).text


def by_async(url, library=httpx):
    async def body():
        yield b"asked"

    async def send():
        async with library.AsyncClient(verify=False) as client:
            return (await client.post(url, content=body())).text

    return asyncio.run(send())


both_ways = pytest.mark.parametrize("post", [by_sync, by_async])
both_depths = pytest.mark.parametrize("using", ["httpcore", "httpx"])


@pytest.fixture
def deck(tmp_path, provider):
    provider.answer = lambda heard: Reply(heard.body.upper())
    return Deck(tmp_path)


@contextlib.contextmanager
def watching(core, see):
    """Wraps httpcore's pools as a tracer does. `see` is given each request, and each error."""
    send, send_async = core.ConnectionPool.handle_request, core.AsyncConnectionPool.handle_async_request

    @contextlib.contextmanager
    def span(request):
        see(request)
        try:
            yield
        except Exception as error:
            see(error)
            raise

    @functools.wraps(send)
    def traced(pool, request):
        with span(request):
            return send(pool, request)

    @functools.wraps(send_async)
    async def traced_async(pool, request):
        with span(request):
            return await send_async(pool, request)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(core.ConnectionPool, "handle_request", traced)
        patch.setattr(core.AsyncConnectionPool, "handle_async_request", traced_async)
        yield


@both_ways
@both_depths
def test_respx_answers_although_the_request_has_a_recording(deck, provider, post, using):
    with deck.recording():
        post(provider.url)
    with deck.replaying() as ledger, respx.mock(using=using) as mock:
        mock.post(provider.url).respond(text="99")
        assert (post(provider.url), ledger.calls) == ("99", 0)


@both_ways
@both_depths
@pytest.mark.parametrize("effect", [httpx.Response(200, text="10"), httpx.ConnectError("made up")])
def test_what_respx_gives_or_raises_is_not_recorded(deck, provider, post, using, effect):
    def app():
        with respx.mock(using=using) as mock:
            mock.post(provider.url).mock(side_effect=[effect])
            return post(provider.url)

    assert str(deck.twice(app)) == getattr(effect, "text", "made up")
    assert (deck.takes(), provider.heard) == ([], [])


@both_ways
@both_depths
def test_a_route_that_passes_through_is_recorded_and_replayed(deck, provider, post, using):
    provider.answer = lambda heard: stream([heard.body, b"!"])

    def app():
        with respx.mock(using=using) as mock:
            mock.post(provider.url).pass_through()
            return post(provider.url)

    assert (deck.twice(app), len(provider.heard)) == ("asked!", 1)


@both_ways
@pytest.mark.parametrize(("library", "core"), [("httpx", "httpcore"), ("httpx2", "httpcore2")])
def test_a_tracer_sees_a_replayed_call_once(deck, provider, post, library, core):
    library, seen = importlib.import_module(library), []
    with deck.recording():
        post(provider.url, library)
    with deck.replaying(), watching(importlib.import_module(core), seen.append):
        assert (post(provider.url, library), len(seen)) == ("ASKED", 1)


@both_ways
def test_a_tracer_sees_httpcore_s_error_and_the_app_httpx_s(deck, provider, post):
    provider.answer, seen = lambda heard: Reply(cut=True), []

    def app():
        with watching(httpcore, seen.append):
            return post(provider.url)

    assert type(deck.twice(app)) is httpx.RemoteProtocolError
    assert [type(each) for each in seen] == [httpcore.Request, httpcore.RemoteProtocolError] * 2


def test_a_request_is_keyed_as_a_layer_passed_it_on(deck, provider):
    with deck.recording():
        by_sync(f"{provider.url}/new")
    with deck.replaying(), watching(httpcore, lambda request: setattr(request.url, "target", b"/new")):
        assert by_sync(f"{provider.url}/old") == "ASKED"


@both_ways
def test_a_tracer_lets_no_new_call_go_live(deck, provider, post):
    with deck.hooks(live=False), deck.case() as ledger, watching(httpcore, id):
        outcome(lambda: post(provider.url))
    assert (len(ledger.problems), provider.heard) == (1, [])


def test_responses_is_not_recorded(deck, provider):
    def app():
        with responses.RequestsMock() as mock:
            mock.get(provider.url, body="mocked")
            return requests.get(provider.url).text

    assert (deck.twice(app), deck.takes()) == ("mocked", [])


def test_a_marked_test_sees_its_mock_change(project):
    test = """
        import httpx, pytest, respx

        @pytest.mark.replay
        @respx.mock
        def test_price():
            respx.get("http://127.0.0.1:{port}/price").respond(json={price})
            assert httpx.get("http://127.0.0.1:{port}/price").json() == 10
        """
    project.write("tests/test_price.py", test.format(port=project.provider.port, price=10))
    project.record()
    project.write("tests/test_price.py", test.format(port=project.provider.port, price=99))
    assert "assert 99 == 10" in project.pytest(code=1).stdout
