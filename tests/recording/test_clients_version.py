"""A reply's HTTP version is the server's, live and in replay."""

import asyncio
import urllib.request

import aiohttp
import httpx
import pytest

from harness.recording.live import LiveCall
from tests.support.clients import Deck
from tests.support.provider import Reply


def by_httpx(url):
    response = httpx.get(url)
    return response.http_version, response.content


def by_urllib(url):
    with urllib.request.urlopen(url) as response:
        return f"HTTP/{response.version / 10}", response.read()


def by_aiohttp(url):
    async def get():
        async with aiohttp.request("GET", url) as response:
            return "HTTP/{}.{}".format(*response.version), await response.read()

    return asyncio.run(get())


@pytest.mark.parametrize("get", [by_httpx, by_urllib, by_aiohttp])
@pytest.mark.parametrize("version", ["HTTP/1.0", "HTTP/1.1"])
@pytest.mark.parametrize("content_type", ["text/plain", "text/event-stream"])
def test_the_version_is_replayed(tmp_path, provider, monkeypatch, get, version, content_type):
    monkeypatch.setattr(provider._server.RequestHandlerClass, "protocol_version", version)
    provider.answer = lambda heard: Reply(b"hello", headers={"content-type": content_type})
    assert Deck(tmp_path).twice(lambda: get(provider.url)) == (version, b"hello")


@pytest.mark.parametrize(
    ("get", "version"), [(by_httpx, "HTTP/2"), (by_urllib, "HTTP/1.1"), (by_aiohttp, "HTTP/1.1")]
)
def test_http_2_is_shown_only_to_a_client_that_speaks_it(tmp_path, provider, monkeypatch, get, version):
    deck, begin = Deck(tmp_path), LiveCall.begin_http
    monkeypatch.setattr(
        LiveCall, "begin_http", lambda call, head: begin(call, head._replace(version="HTTP/2"))
    )
    provider.answer = lambda heard: Reply(b"hello")
    with deck.recording():
        get(provider.url)
    with deck.replaying():
        assert get(provider.url) == (version, b"hello")
