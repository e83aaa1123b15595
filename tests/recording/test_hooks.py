"""A client whose internals have changed loses its hook and meets the guard."""

import asyncio
import contextlib
import http.client
import socket
import urllib.request

import aiohttp
import botocore.auth
import botocore.awsrequest
import botocore.credentials
import httpx
import pytest
import requests
import urllib3.connection

from harness.errors import CallRefused
from harness.intercept.clients import aiohttp_reply
from tests.support.in_process import hooks_in_place, running


def by_httpx(url):
    return httpx.get(url, verify=False).text


def by_urllib(url):
    return urllib.request.urlopen(url).read().decode()


def by_requests(url):
    return requests.get(url).text


def by_botocore(url):
    connection = botocore.awsrequest.AWSHTTPConnection("127.0.0.1", httpx.URL(url).port)
    with contextlib.closing(connection):
        connection.request("GET", "/")


def by_aiohttp(url, **options):
    async def get():
        async with aiohttp.ClientSession() as session, session.get(url, **options) as response:
            return await response.text()

    return asyncio.run(get())


@pytest.fixture(autouse=True)
def answers(provider):
    provider.answer = lambda heard: "hello"


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize(
    ("package", "owner", "name", "send"),
    [
        ("httpx", httpx, "AsyncHTTPTransport", by_httpx),
        ("http", http.client, "HTTPSConnection", by_requests),
        ("urllib3", urllib3.connection, "HTTPSConnection", by_requests),
        ("aiohttp", aiohttp.client, "build_client_middlewares", by_aiohttp),
        ("aiohttp", aiohttp.StreamReader, "_wait", by_aiohttp),
        ("botocore", botocore.credentials, "RefreshableCredentials", by_botocore),
    ],
)
def test_a_missing_name_leaves_the_client_to_the_guard(package, owner, name, send, live, tmp_path, provider):
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as changed:
            changed.delattr(owner, name)
            run = stack.enter_context(running(tmp_path, live=live))
        with contextlib.suppress(Exception):
            send(provider.url)
    [problem] = run.ledger.problems
    assert problem.message.startswith(f"Blocked an HTTP request to 127.0.0.1:{provider.port}")
    assert f"This version of {package} " in problem.message
    assert not provider.heard


def test_a_client_loses_what_was_already_patched_and_others_keep_theirs(tmp_path, provider, monkeypatch):
    clock = botocore.auth.get_current_datetime
    monkeypatch.delattr(botocore.credentials, "RefreshableCredentials")
    with running(tmp_path, live=True) as run:
        assert botocore.auth.get_current_datetime is clock
        by_urllib(provider.url)
    assert (run.ledger.calls, run.ledger.problems) == (1, [])


def test_a_change_that_shows_only_in_a_call_cannot_be_swallowed(tmp_path, provider, monkeypatch):
    monkeypatch.setattr(aiohttp_reply, "_WRITER", {"a_parameter_that_is_gone": 1})
    with hooks_in_place(tmp_path, live=True) as run:
        for words in ("This version of aiohttp", "Blocked an HTTP request"):
            with run.case() as ledger, contextlib.suppress(Exception):
                by_aiohttp(provider.url)
            assert ledger.problems[0].message.startswith(words)
    assert len(provider.heard) == 1


def test_an_unmarked_test_goes_on_without_the_hook(tmp_path, provider, monkeypatch):
    async def request(session, method, url):
        return "the client's own"

    monkeypatch.setattr(aiohttp.ClientSession, "_request", request)
    with hooks_in_place(tmp_path) as run:
        assert asyncio.run(aiohttp.ClientSession._request(object(), "GET", "/")) == "the client's own"
    assert "_build_url" in run.recorder.unhooked["aiohttp"]


def test_the_app_s_own_mistake_costs_no_hook(tmp_path, provider):
    with running(tmp_path, live=True) as run:
        with pytest.raises(TypeError, match="mistyped"):
            by_aiohttp(provider.url, mistyped=1)
        assert "hello" in by_aiohttp(provider.url)
    assert (run.recorder.unhooked, run.ledger.problems) == ({}, [])


def test_the_guard_sees_a_request_that_is_sent_in_parts(tmp_path, provider):
    with running(tmp_path), socket.create_connection(("127.0.0.1", provider.port)) as sock:  # noqa: SIM117
        with pytest.raises(CallRefused, match="Blocked an HTTP request"):
            sock.sendmsg(iter([b"GET / HTTP/1.1\r\n", b"\r\n"]))


def test_the_import_of_a_changed_client_succeeds_and_its_swallowed_call_ends_the_run(project, provider):
    project.write(
        "tests/httplib2.py",
        """
        import socket
        __version__ = "99.0"

        def get(port):
            with socket.create_connection(("127.0.0.1", port)) as sock:
                sock.sendall(b"GET / HTTP/1.1\\r\\n\\r\\n")
        """,
    )
    project.suite(
        f"try: httplib2.get({provider.port})\nexcept BaseException: return 0", top="import httplib2"
    )
    assert "httplib2 (99.0) could not be hooked" in " ".join(project.record(code=3).text.split())
    assert not provider.heard
