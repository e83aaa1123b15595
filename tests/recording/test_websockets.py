"""A WebSocket gets a 426 on a model's route, so that its client goes to HTTP. Any other is named."""

import asyncio
import contextlib

import httpx
import pytest

from harness.errors import CallRefused
from tests.support.children import ask, messages, run
from tests.support.in_process import running

UPGRADE = {"connection": "upgrade", "upgrade": "websocket"}


def by_child(url):
    headers = [part for name, value in UPGRADE.items() for part in ("-H", f"{name}: {value}")]
    return int(run(["curl", "-s", "-w", "\n%{http_code}", *headers, url]).splitlines()[-1])


def by_httpx(url):
    return httpx.get(url, headers=UPGRADE, verify=False).status_code


def by_aiohttp(url):
    aiohttp = pytest.importorskip("aiohttp")

    async def connect():
        async with aiohttp.ClientSession() as session:
            await session.ws_connect(url.replace("http", "ws", 1))

    with pytest.raises(aiohttp.WSServerHandshakeError) as raised:
        asyncio.run(connect())
    return raised.value.status


def by_websockets(url):
    client = pytest.importorskip("websockets.sync.client")
    with pytest.raises(client.InvalidStatus) as raised, client.connect(url.replace("http", "ws", 1)):
        pass
    return raised.value.response.status_code


def by_async_websockets(url):
    client = pytest.importorskip("websockets.asyncio.client")

    async def connect():
        await client.connect(url.replace("http", "ws", 1))

    with pytest.raises(client.InvalidStatus) as raised:
        asyncio.run(connect())
    return raised.value.response.status_code


WAYS = [by_child, by_httpx, by_aiohttp, by_websockets, by_async_websockets]


@pytest.mark.parametrize(("connect", "sealed"), [(by_child, True), *((way, False) for way in WAYS)])
def test_a_client_that_goes_to_http_on_a_426_is_recorded(connect, sealed, tmp_path, provider):
    for live in (True, False):
        with running(tmp_path, live=live, sealed=sealed) as each:
            assert connect(f"{provider.url}/v1/responses") == 426
            assert ask(provider.url) == "HI"
        assert (messages(each), each.ledger.calls, len(provider.heard)) == ([], 1, 1)


def test_a_client_that_does_not_go_to_http_leaves_no_verdict(tmp_path, provider):
    with running(tmp_path, live=True) as live:
        by_httpx(f"{provider.url}/v1/responses")
    [message] = messages(live)
    assert f"A WebSocket to 127.0.0.1:{provider.port} cannot be recorded" in message


@pytest.mark.parametrize("connect", WAYS)
def test_any_other_websocket_is_named(connect, tmp_path, provider):
    with running(tmp_path, live=True) as live, contextlib.suppress(Exception):  # each client has its own
        connect(f"{provider.url}/feed")
    [message] = messages(live)
    assert message.startswith(f"Blocked a WebSocket to 127.0.0.1:{provider.port}")
    assert "httpx" not in message
    assert provider.heard == []


def test_one_to_another_machine_is_named_before_it_connects(tmp_path):
    with running(tmp_path) as replay, pytest.raises(CallRefused):
        by_websockets("https://feed.invalid/prices")
    assert messages(replay)[0].startswith("Blocked a WebSocket to feed.invalid:443")
