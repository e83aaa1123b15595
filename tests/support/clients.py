"""A recorder in the test's own process, and one call made through each HTTP client."""

import asyncio
import contextlib
import http.client
import socket
import urllib.error
import urllib.request
from unittest import mock
from urllib.parse import urlsplit

import aiohttp
import requests
import urllib3

from harness.settings import Project
from harness.store.cassettes import Cassettes
from tests.support.in_process import hooks_in_place


class Deck:
    def __init__(self, root):
        self.root = root

    @contextlib.contextmanager
    def hooks(self, live):
        with hooks_in_place(self.root, live=live) as self._run:
            yield self._run

    def case(self):
        return self._run.case()

    @contextlib.contextmanager
    def recording(self):
        with self.hooks(live=True), self.case() as ledger:
            yield ledger
        assert ledger.problems == []

    @contextlib.contextmanager
    def replaying(self, problems=()):
        """Also proves that nothing connected, and that no name was looked up."""
        with (
            self.hooks(live=False),
            self.case() as ledger,
            mock.patch.object(socket.socket, "connect", side_effect=AssertionError) as connect,
            mock.patch.object(socket, "getaddrinfo", side_effect=AssertionError) as look_up,
        ):
            yield ledger
        assert (connect.call_count, look_up.call_count) == (0, 0)
        assert [problem.kind for problem in ledger.problems] == list(problems)

    def twice(self, app):
        """What an app gives or raises, which must be the same live and in replay."""
        with self.recording():
            live = outcome(app)
        with self.replaying():
            replayed = outcome(app)
        assert _comparable(replayed) == _comparable(live)
        return replayed

    def takes(self):
        store = Cassettes(Project.at(self.root)).store("demo")
        return [take for found in store for take in found.recording.takes]


def outcome(app):
    try:
        return app()
    except Exception as error:
        return error


def _comparable(value):
    return (type(value), str(value)) if isinstance(value, Exception) else value


# Each sends a POST and hands the reply's chunks to `each` until that gives True.


def by_requests(url, body, each, timeout):
    with requests.post(url, data=body, stream=True, timeout=timeout) as response:
        any(map(each, response.iter_content(None)))
        return response.status_code


def by_urllib3(url, body, each, timeout):
    with urllib3.PoolManager(retries=False, timeout=timeout) as pool:
        response = pool.request("POST", url, body=body, preload_content=False)
        with contextlib.closing(response):
            any(map(each, response.stream(None)))
        return response.status


def by_urllib(url, body, each, timeout):
    with urllib.request.urlopen(url, body, timeout) as response:
        any(map(each, iter(response.read1, b"")))
        return response.status


def by_http_client(url, body, each, timeout):
    parts = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=timeout)) as connection:
        connection.request("POST", f"{parts.path}?{parts.query}", body)
        with connection.getresponse() as response:
            any(map(each, iter(response.read1, b"")))
            return response.status


def by_aiohttp(url, body, each, timeout):
    async def send():
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=timeout)) as session,
            session.post(url, data=body) as response,
        ):
            async for chunk in response.content.iter_any():
                if each(chunk):
                    break
            return response.status

    return asyncio.run(send())


CLIENTS = {
    "requests": by_requests,
    "urllib3": by_urllib3,
    "urllib": by_urllib,
    "http.client": by_http_client,
    "aiohttp": by_aiohttp,
}


def post(client, url, body=b"{}", *, most=None, seen=None, each=lambda: None, timeout=20):
    """The status and the chunks. It closes the reply after `most` chunks."""
    seen = [] if seen is None else seen

    def take(chunk):
        seen.append(chunk)
        each()
        return len(seen) == most

    return CLIENTS[client](url, body, take, timeout), seen
