"""Redirects, TLS, proxies, request bodies, pools, and living beside other people's mocks."""

import asyncio
import contextlib
import io
import json
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import urllib.request
from http.client import HTTPConnection

import aiohttp
import httplib2
import pytest
import requests
import responses
import trustme
import urllib3
import vcr

from harness.errors import CallRefused
from tests.support.clients import Deck, outcome, post
from tests.support.provider import Provider, Reply, stream


@pytest.fixture
def deck(tmp_path, provider):
    provider.answer = lambda heard: Reply(heard.body.upper() or b"empty")
    return Deck(tmp_path)


@pytest.fixture
def secure(tmp_path):
    """A provider that speaks TLS, with the file of the authority that vouches for it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server = Provider()
    listener = server._server.socket
    server._server.get_request = lambda: (
        context.wrap_socket(listener.accept()[0], server_side=True),
        ("", 0),
    )
    server.answer = lambda heard: Reply(b"secure")
    server.url, server.authority = f"https://127.0.0.1:{server.port}", str(tmp_path / "authority.pem")
    authority.cert_pem.write_to_path(server.authority)
    yield server
    server.close()


@pytest.fixture
def tunnel(secure, monkeypatch):
    """A proxy that leads only to `secure`. Gives the request lines that it hears."""
    heard = []

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            heard.append(self.rfile.readline().split()[:2])
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", secure.port)) as far, contextlib.suppress(OSError):
                other = {far: self.request, self.request: far}
                while data := (end := select.select(list(other), [], [])[0][0]).recv(2**16):
                    socket.SocketType.sendall(other[end], data)  # beneath the guard, as a real proxy is

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        use_proxy(monkeypatch, f"http://127.0.0.1:{server.server_address[1]}")
        yield heard
        server.shutdown()


def use_proxy(monkeypatch, url):
    for name in ("http_proxy", "https_proxy", "no_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    if url:
        monkeypatch.setenv("HTTP_PROXY", url)
        monkeypatch.setenv("HTTPS_PROXY", url)


def in_session(use, **options):
    async def run():
        async with aiohttp.ClientSession(**options) as session:
            return await use(session)

    return asyncio.run(run())


def get(client, url, authority=None):
    if client == "requests":
        response = requests.get(url, verify=authority or True)
        return response.content, response.url
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority:
        context.load_verify_locations(authority)
    if client == "urllib":
        with urllib.request.build_opener(urllib.request.HTTPSHandler(context=context)).open(url) as response:
            return response.read(), response.url

    async def use(session):
        async with session.get(url, ssl=context) as response:
            return await response.read(), str(response.url)

    return in_session(use, trust_env=True)


full_clients = pytest.mark.parametrize("client", ["requests", "urllib", "aiohttp"])


@full_clients
def test_each_hop_of_a_redirect_is_recorded(deck, provider, client):
    moved = Reply(status=302, headers={"location": "/new"})
    provider.answer = lambda heard: moved if heard.path == "/old" else Reply(b"here")
    assert deck.twice(lambda: get(client, f"{provider.url}/old")) == (b"here", f"{provider.url}/new")
    assert sorted(take.status for take in deck.takes()) == [200, 302]


@full_clients
@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
def test_https_replays_and_certificates_are_still_checked(deck, secure, client):
    assert deck.twice(lambda: get(client, f"{secure.url}/a", secure.authority))[0] == b"secure"
    unhooked = outcome(lambda: get(client, f"{secure.url}/untrusted"))
    replayed = deck.twice(lambda: get(client, f"{secure.url}/untrusted"))
    assert type(replayed) is type(unhooked)
    assert "CERTIFICATE_VERIFY_FAILED" in str(replayed)
    assert [heard.path for heard in secure.heard] == ["/a"]


@full_clients
def test_a_tunnel_is_no_part_of_the_key(deck, secure, tunnel, client, monkeypatch):
    assert deck.twice(lambda: get(client, f"{secure.url}/a", secure.authority))[0] == b"secure"
    assert tunnel == [[b"CONNECT", b"127.0.0.1:%d" % secure.port]]
    use_proxy(monkeypatch, None)
    with deck.replaying():
        assert get(client, f"{secure.url}/a", secure.authority)[0] == b"secure"


@full_clients
def test_a_forwarding_proxy_is_no_part_of_the_key(deck, provider, secure, client, monkeypatch):
    url = f"http://127.0.0.1:{secure.port}/a"
    use_proxy(monkeypatch, provider.url)
    assert deck.twice(lambda: get(client, url))[0] == b"empty"
    assert [heard.path for heard in provider.heard] == [url]
    use_proxy(monkeypatch, None)
    with deck.replaying():
        assert get(client, url)[0] == b"empty"


def test_a_timeout_behind_a_proxy_is_not_blamed_on_the_proxy(deck, provider, secure, monkeypatch):
    use_proxy(monkeypatch, provider.url)
    provider.answer = lambda heard: provider.closing.wait() and Reply()
    error = deck.twice(lambda: requests.get(f"http://127.0.0.1:{secure.port}/a", timeout=0.1))
    assert type(error) is requests.ReadTimeout


@pytest.mark.parametrize(
    ("client", "form"),
    [(client, form) for client in ("requests", "urllib", "aiohttp") for form in ("file", "generator")],
)
def test_a_body_from_a_file_or_a_generator_is_sent_whole_and_keyed(deck, provider, tmp_path, client, form):
    async def pieces(text):
        yield text[:2]
        yield text[2:]

    def send(text):
        (tmp_path / "body").write_bytes(text)
        with (tmp_path / "body").open("rb") as file:
            generator = pieces(text) if client == "aiohttp" else iter([text[:2], text[2:]])
            return post(client, f"{provider.url}/a", file if form == "file" else generator)

    assert deck.twice(lambda: send(b"upload")) == (200, [b"UPLOAD"])
    with deck.replaying(["miss"]), pytest.raises(CallRefused):
        send(b"uploaf")


def test_multipart_uploads_replay_under_a_new_boundary(deck, provider):
    async def use(session):
        response = await session.post(f"{provider.url}/b", data={"file": io.BytesIO(b"sound")})
        return await response.read()

    assert b"SOUND" in deck.twice(lambda: requests.post(provider.url, files={"file": b"sound"}).content)
    assert b"SOUND" in deck.twice(lambda: in_session(use))


def test_lines_and_fixed_reads_cross_chunks(deck, provider):
    provider.answer = lambda heard: stream([b"on", b"e\ntwo\nth", b"ree\n"])

    def by_urllib():
        with urllib.request.urlopen(provider.url) as response:
            return [response.readline(), response.read(4), *response]

    async def by_aiohttp(session):
        content = (await session.get(provider.url)).content
        return [await content.readline(), await content.readexactly(4), *[line async for line in content]]

    assert (
        deck.twice(by_urllib)
        == deck.twice(lambda: in_session(by_aiohttp))
        == [b"one\n", b"two\n", b"three\n"]
    )


def test_a_reply_that_the_app_never_reads_is_recorded_whole(deck, provider):
    assert deck.twice(lambda: urllib.request.urlopen(provider.url).status) == 200
    assert [(take.ending, take.text) for take in deck.takes()] == [("complete", ["empty"])]


def test_a_session_serves_unmarked_tests_and_cases_in_turn(deck, provider, secure):
    with requests.Session() as session:

        def both(path):
            urls = (f"{provider.url}/{path}", f"{secure.url}/{path}")
            return [session.get(url, verify=secure.authority).text for url in urls]

        both("before")  # the pools now hold connections that were opened with no hook in place
        for live in (True, False):
            with deck.hooks(live):
                for _ in range(2):
                    with deck.case() as ledger:
                        assert both("case") == ["empty", "secure"]
                    assert (ledger.calls, ledger.problems) == (2, [])
                    assert both("unmarked") == ["empty", "secure"]
    for server in (provider, secure):
        assert [heard.path for heard in server.heard] == ["/before", "/case", *["/unmarked"] * 4]


def test_an_aiohttp_session_serves_unmarked_tests_and_cases_in_turn(deck, provider):
    async def use(session):
        await (await session.get("/before")).read()
        for live in (True, False):
            with deck.hooks(live):
                with deck.case() as ledger:
                    assert await (await session.get("/case")).text() == "empty"
                assert (ledger.calls, ledger.problems) == (1, [])
                await (await session.get("/unmarked")).read()

    in_session(use, base_url=provider.url)
    assert [heard.path for heard in provider.heard] == ["/before", "/case", "/unmarked", "/unmarked"]


@pytest.mark.parametrize("kind", [HTTPConnection, urllib3.connection.HTTPConnection])
def test_a_connection_that_is_opened_by_hand_is_reused(deck, provider, kind):
    def app():
        with contextlib.closing(kind("127.0.0.1", provider.port)) as connection:
            connection.connect()
            connection.sock.settimeout(20)
            for text in (b"one", b"two"):
                connection.putrequest("POST", "/a")
                connection.putheader("content-length", "3")
                connection.endheaders()
                connection.send(io.BytesIO(text))
                yield HTTPConnection.getresponse(connection).read()

    assert deck.twice(lambda: list(app())) == [b"ONE", b"TWO"]


def test_httplib2_replays(deck, secure):
    def app():
        return httplib2.Http(ca_certs=secure.authority, proxy_info=None).request(secure.url)[1]

    assert deck.twice(app) == b"secure"


def test_an_unmarked_test_keeps_its_own_cassettes_and_mocks(deck, provider, tmp_path):
    def all_three():
        return [get(client, f"{provider.url}/{client}")[0] for client in ("requests", "urllib", "aiohttp")]

    with deck.hooks(live=False):
        for mode in ("once", "none"):
            with vcr.use_cassette(tmp_path / "own.yaml", record_mode=mode):
                assert all_three() == [b"empty"] * 3
        with responses.RequestsMock() as mock:
            mock.get(provider.url, body="mocked")
            assert requests.get(provider.url).text == "mocked"
    assert len(provider.heard) == 3
    assert deck.twice(all_three) == [b"empty"] * 3


@pytest.mark.parametrize("limit", ["wait_for", "total"])
@pytest.mark.parametrize("begins", [False, True])
def test_an_aiohttp_call_that_is_given_up_is_given_up_in_the_same_place(deck, provider, limit, begins):
    def stalling():
        yield b"first\n"
        provider.closing.wait()

    provider.answer = lambda heard: stream(stalling()) if begins else provider.closing.wait() and Reply()

    async def use(session):
        seen = []

        async def read():
            timeout = aiohttp.ClientTimeout(total=1 if limit == "total" else None)
            async with session.get(provider.url, timeout=timeout) as response:
                async for line in response.content:
                    seen.append(line)

        with pytest.raises(TimeoutError):
            await asyncio.wait_for(read(), 1 if limit == "wait_for" else None)
        return seen

    assert deck.twice(lambda: in_session(use)) == ([b"first\n"] if begins else [])


def test_aiohttp_keeps_the_app_s_middleware_and_options(deck, provider):
    provider.answer = lambda heard: Reply({"path": heard.path}, 404 if "absent" in heard.path else 200)

    async def versioned(request, handler):
        request.url = request.url.update_query(v="2")
        return await handler(request)

    async def use(session):
        with pytest.raises(aiohttp.ClientResponseError, match="Not Found"):
            await session.get(f"{provider.url}/absent")
        response = await session.post(f"{provider.url}/a", json={}, params={"q": "1"}, compress="gzip")
        return await response.json(), response.content_length

    seen = deck.twice(lambda: in_session(use, middlewares=[versioned], raise_for_status=True))
    assert seen == ({"path": "/a?q=1&v=2"}, len(json.dumps(seen[0])))


def test_a_websocket_is_blocked_by_name(deck, provider):
    with deck.hooks(live=False), deck.case() as ledger:
        outcome(lambda: in_session(lambda session: session.ws_connect(provider.url)))
    assert [problem.kind for problem in ledger.problems] == ["blocked"]
    assert provider.heard == []


def test_no_client_is_imported_for_the_hooks(tmp_path):
    script = """
import pathlib, sys
from harness.session import Session
from harness.settings import Project

with Session(Project.at(pathlib.Path())):
    import httpx
print(*{"vcr", "aiohttp", "botocore", "requests", "urllib3", "httplib2"} & set(sys.modules))
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert run.stdout.strip() == b""
