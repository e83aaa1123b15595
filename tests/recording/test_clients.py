"""What holds for every HTTP client alike."""

import gzip
import json
import socket
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from harness.errors import CallRefused
from harness.intercept.clients import replies
from tests.support.clients import CLIENTS, Deck, outcome, post
from tests.support.provider import Reply, stream

EVENTS = [b"data: one\n\n", b"data: \xff\x00two\n\n", b"data: three\n\n"]

every_client = pytest.mark.parametrize("client", CLIENTS)


@pytest.fixture
def deck(tmp_path, provider):
    provider.answer = lambda heard: Reply(heard.body.upper())
    return Deck(tmp_path)


def open_stream(provider, chunks):
    yield from chunks
    provider.closing.wait()


@every_client
def test_a_reply_replays_and_an_edited_request_misses(deck, provider, client):
    assert deck.twice(lambda: post(client, f"{provider.url}/a", b"hello")) == (200, [b"HELLO"])
    with deck.replaying(["miss"]), pytest.raises(CallRefused, match="has no recording"):
        post(client, f"{provider.url}/a", b"hello!")
    assert len(provider.heard) == 1


def test_the_key_is_the_same_whichever_client_sends(deck, provider):
    url, body = f"{provider.url}/v1/m:run?q=a%20b&n=1", json.dumps({"text": "é"}).encode()
    with deck.recording():
        reply = httpx.post(url, content=body, verify=False).content
    for client in CLIENTS:
        with deck.replaying():
            assert post(client, url, body) == (200, [reply])


@every_client
def test_fifty_calls_on_eight_threads_each_get_their_own_reply(deck, provider, client):
    def fan_out():
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda n: post(client, f"{provider.url}/a", b"call %d" % n)[1], range(50)))

    assert deck.twice(fan_out) == [[b"CALL %d" % n] for n in range(50)]
    assert len(deck.takes()) == len(provider.heard) == 50


@every_client
def test_chunks_reach_the_app_as_they_arrive_and_replay_the_same(deck, provider, client):
    taken = threading.Semaphore(0)

    def in_step():
        for event in EVENTS:
            yield event
            assert taken.acquire(timeout=20)

    provider.answer = lambda heard: stream(in_step())
    assert deck.twice(lambda: post(client, f"{provider.url}/a", each=taken.release)) == (200, EVENTS)
    assert [take.ending for take in deck.takes()] == ["complete"]


@every_client
def test_reading_past_where_an_open_stream_was_closed_is_a_miss(deck, provider, client):
    provider.answer = lambda heard: stream(open_stream(provider, EVENTS))
    assert deck.twice(lambda: post(client, f"{provider.url}/a", most=1)) == (200, EVENTS[:1])
    with deck.replaying(["miss"]), pytest.raises(CallRefused, match="recorded only in part"):
        post(client, f"{provider.url}/a", most=2)


@every_client
@pytest.mark.parametrize("ends", [True, False])
def test_a_stream_that_was_closed_too_early_is_read_on_the_next_time(
    deck, provider, client, ends, monkeypatch
):
    monkeypatch.setattr(replies, "DRAIN_SILENCE_SECONDS", 20 if ends else 0.3)
    provider.answer = lambda heard: stream(EVENTS if ends else open_stream(provider, EVENTS))
    url = f"{provider.url}/a"
    with deck.recording():
        post(client, url, most=1)
    with deck.hooks(live=True), deck.case(), pytest.raises(CallRefused):
        post(client, url, most=2)
    with deck.recording():
        post(client, url, most=1)
    with deck.replaying():
        assert post(client, url, most=None if ends else 3) == (200, EVENTS)


@pytest.mark.parametrize(
    ("client", "cut", "timeout", "hang_up", "refused"),
    [
        ("requests", "ChunkedEncodingError", "ReadTimeout", "ConnectionError", "ConnectionError"),
        ("urllib3", "ProtocolError", "ReadTimeoutError", "ProtocolError", "NewConnectionError"),
        ("urllib", "IncompleteRead", "TimeoutError", "RemoteDisconnected", "URLError"),
        ("http.client", "IncompleteRead", "TimeoutError", "RemoteDisconnected", "ConnectionRefusedError"),
        (
            "aiohttp",
            "ClientPayloadError",
            "SocketTimeoutError",
            "ServerDisconnectedError",
            "ClientConnectorError",
        ),
    ],
)
def test_failures_are_raised_as_the_client_raises_them_unhooked(
    deck, provider, client, cut, timeout, hang_up, refused
):
    def answer(heard):
        if heard.path.startswith("/slow"):
            provider.closing.wait()
        return stream(EVENTS, cut=True) if heard.path.startswith("/cut") else Reply(cut=True)

    provider.answer = answer
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        calls = {
            f"{provider.url}/cut": cut,
            f"{provider.url}/slow": timeout,
            f"{provider.url}/hang-up": hang_up,
            f"http://127.0.0.1:{deaf.getsockname()[1]}/refused": refused,
        }
        for url, name in calls.items():

            def app(url=url):
                return post(client, url, timeout=0.1 if "slow" in url else 20)

            unhooked, replayed = outcome(app), deck.twice(app)
            assert (type(replayed).__name__, str(replayed)) == (name, str(unhooked))
    assert sorted(take.ending for take in deck.takes()) == ["connect", "connect", "cut", "timeout"]


@every_client
def test_a_failure_that_httpx_recorded_is_raised_in_this_client_s_terms(deck, provider, client):
    provider.answer = lambda heard: stream(EVENTS, cut=True) if "cut" in heard.path else Reply(cut=True)
    for url in (f"{provider.url}/cut", f"{provider.url}/hang-up"):
        with deck.recording(), pytest.raises(httpx.RemoteProtocolError):
            httpx.post(url, content=b"{}", verify=False)
        with deck.replaying():
            replayed = outcome(lambda url=url: post(client, url))
        assert type(replayed) is type(outcome(lambda url=url: post(client, url)))


@every_client
def test_a_stream_that_stalls_gives_its_chunks_and_then_times_out(deck, provider, client):
    provider.answer = lambda heard: stream(open_stream(provider, EVENTS))

    def app():
        seen = []
        return repr(outcome(lambda: post(client, f"{provider.url}/a", seen=seen, timeout=1))), seen

    error, seen = deck.twice(app)
    assert "Timeout" in error
    assert seen == EVENTS


@every_client
def test_a_body_shorter_than_its_length_is_cut(deck, client):
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as peer:
                peer.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\nhalf")
                peer.shutdown(socket.SHUT_WR)
                while peer.recv(4096):
                    pass

        threading.Thread(target=serve, daemon=True).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a"
        seen = deck.twice(lambda: post(client, url))
    if client in ("urllib", "http.client"):  # `read1` does not complain
        assert seen == (200, [b"half"])
    else:
        assert isinstance(seen, Exception)
    assert [take.ending for take in deck.takes()] == ["cut"]


@every_client
def test_compressed_replies_are_stored_decompressed(deck, provider, client):
    packer = zlib.compressobj(wbits=31)
    packed = [packer.compress(text) + packer.flush(zlib.Z_SYNC_FLUSH) for text in (b"one\n", b"two\n")]
    packed.append(packer.flush())
    encoded = {"content-encoding": "gzip"}
    provider.answer = lambda heard: (
        Reply(gzip.compress(b"whole", mtime=0), headers=encoded)
        if "whole" in heard.path
        else Reply(headers=encoded | {"content-type": "text/event-stream"}, chunks=packed)
    )
    for url in (f"{provider.url}/whole", f"{provider.url}/stream"):
        assert deck.twice(lambda url=url: b"".join(post(client, url)[1])) == b"".join(post(client, url)[1])
    assert sorted(take.text for take in deck.takes()) == [["one\n", "two\n"], ["whole"]]


@every_client
@pytest.mark.parametrize("live", [True, False])
def test_a_request_that_is_nobody_s_is_left_alone(deck, provider, client, live):
    (deck.root / "pyproject.toml").write_text(f'[tool.harness]\npassthrough = ["localhost:{provider.port}"]')
    provider.answer = lambda heard: Reply(b"real")
    with deck.hooks(live):
        assert post(client, f"{provider.url}/unmarked") == (200, [b"real"])
        with deck.case() as ledger:
            assert post(client, f"{provider.url}/passthrough") == (200, [b"real"])
    assert (len(provider.heard), ledger.calls, ledger.problems, deck.takes()) == (2, 0, [], [])


@every_client
def test_telemetry_is_answered_here(deck, provider, client, monkeypatch):
    monkeypatch.setenv("SENTRY_DSN", f"http://public@127.0.0.1:{provider.port}/1")
    assert deck.twice(lambda: post(client, f"{provider.url}/api/1/envelope/")) == (200, [b"{}"])
    assert provider.heard == deck.takes() == []
