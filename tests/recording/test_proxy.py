"""The proxy, as a child meets it. Most tests speak for the child from here, where that is quicker."""

import contextlib
import contextvars
import gzip
import json
import socket
import subprocess
import threading
import time

import httpx
import pytest

from harness import models
from harness.host.sending import sending
from tests.support.in_process import hooks_in_place, running
from tests.support.project import KEY
from tests.support.provider import Provider, Reply, completion, events, failure, stream


@pytest.fixture(autouse=True)
def environment(monkeypatch, provider):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{provider.port}")


@pytest.fixture
def other():
    server = Provider()
    server.answer = lambda heard: Reply(b"other")
    yield server
    server.close()


def child_env():
    """In a context of its own, since what is started inside `sending` is left alone."""
    lines = contextvars.Context().run(subprocess.check_output, ["env", "-0"], text=True).split("\0")
    return dict(line.split("=", 1) for line in lines if line)


@contextlib.contextmanager
def child(**options):
    """A client that our hooks leave alone, with a child's base URL."""
    base_url = child_env()["OPENAI_BASE_URL"]
    with sending(), httpx.Client(base_url=base_url, verify=False, trust_env=False, **options) as client:
        yield client


def question(text="hi", **fields):
    return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}], **fields}


def ask(client, text="hi"):
    return client.post("/chat/completions", json=question(text))


def endings(run):
    return [entry.response.ending for entry in run.ledger.answered()]


def problems(run):
    return [problem.kind for problem in run.ledger.problems]


def record_then_replay(root, provider, act, **options):
    """What the child saw and how the calls ended, which must be the same both times."""
    seen, heard = [], []
    for live in (True, False):
        with running(root, live=live) as run, child(**options) as client:
            result = act(client)
            while run.scope.in_flight:
                time.sleep(0.01)
        assert not run.ledger.problems
        seen.append((result, endings(run)))
        heard.append(len(provider.heard))
    assert seen[0] == seen[1]
    assert heard[0] == heard[1]
    return seen[0]


def test_the_key_is_that_of_a_call_in_process(tmp_path, provider):
    with running(tmp_path, live=True), child(headers={"authorization": f"Bearer {KEY}"}) as client:
        recorded = client.post("/chat/completions?a=b%20c", json=question()).json()
    with running(tmp_path):
        url = f"{provider.url}/v1/chat/completions?a=b%20c"
        assert httpx.post(url, json=question(), verify=False).json() == recorded
    [heard] = provider.heard
    assert (heard.headers["host"], heard.headers["authorization"]) == (provider.url[7:], f"Bearer {KEY}")


def test_a_stream_arrives_as_it_comes_and_replays_in_the_same_chunks(tmp_path, provider):
    chunks, received = events("a", "b"), threading.Semaphore(0)

    def in_step():
        for chunk in chunks:
            yield chunk
            assert received.acquire(timeout=20)

    def read(client):
        with client.stream("POST", "/chat/completions", json=question()) as response:
            return [(chunk, received.release())[0] for chunk in response.iter_raw()]

    provider.answer = lambda heard: stream(in_step())
    assert record_then_replay(tmp_path, provider, read) == (chunks, ["complete"])


def test_a_reply_is_on_disk_before_the_child_sees_its_end(tmp_path):
    with running(tmp_path, live=True), child() as client:
        for count in range(1, 6):
            ask(client, str(count))
            assert len(list((tmp_path / "cassettes/demo").glob("*.json"))) == count


def test_a_compressed_reply_is_passed_on_unpacked(tmp_path, provider):
    body = completion("HI").body
    packed = gzip.compress(json.dumps(body).encode())
    provider.answer = lambda heard: Reply(packed, headers={"content-encoding": "gzip"})
    assert record_then_replay(tmp_path, provider, lambda client: ask(client).json())[0] == body


def read_until_error(client):
    chunks = []
    with pytest.raises(httpx.TransportError) as raised:  # noqa: SIM117
        with client.stream("POST", "/chat/completions", json=question()) as response:
            chunks.extend(response.iter_raw())
    return chunks, raised.type


def test_a_cut_stream_is_cut_again(tmp_path, provider):
    provider.answer = lambda heard: stream(events("a")[:1], cut=True)
    seen = record_then_replay(tmp_path, provider, read_until_error)
    assert seen == ((events("a")[:1], httpx.RemoteProtocolError), ["cut"])


def test_a_refused_connection_is_a_dropped_one(tmp_path, provider):
    provider.close()
    seen = record_then_replay(tmp_path, provider, read_until_error)
    assert seen == (([], httpx.RemoteProtocolError), ["connect"])


def never_ending(provider):
    yield events("a")[0]
    provider.closing.wait()


def test_an_abandoned_stream_replays_and_reading_on_is_a_miss(tmp_path, provider, monkeypatch):
    def read_one(client):
        with client.stream("POST", "/chat/completions", json=question()) as response:
            return next(response.iter_raw())

    provider.answer = lambda heard: stream(never_ending(provider))
    assert record_then_replay(tmp_path, provider, read_one) == (events("a")[0], ["abandoned"])
    monkeypatch.setattr(models, "PATIENCE_MARGIN", 0)
    with running(tmp_path) as run, child() as client:
        assert read_until_error(client) == (events("a")[:1], httpx.RemoteProtocolError)
    assert problems(run) == ["miss"]


def test_a_child_that_gave_up_gives_up_again_and_waiting_on_is_a_miss(tmp_path, provider, monkeypatch):
    provider.answer = lambda heard: provider.closing.wait() and "late"
    seen = record_then_replay(tmp_path, provider, read_until_error, timeout=1.5)
    assert seen == (([], httpx.ReadTimeout), ["cancelled"])
    monkeypatch.setattr(models, "PATIENCE_MARGIN", 0)
    with running(tmp_path) as run, child(timeout=60) as client:
        assert "recorded only in part" in ask(client).text
    assert problems(run) == ["miss"]


def test_an_error_replays_with_no_back_off(tmp_path, provider):
    provider.answer = lambda heard: failure(429)
    assert record_then_replay(tmp_path, provider, lambda client: ask(client).status_code)[0] == 429
    with running(tmp_path), child() as client:
        assert ask(client).headers["retry-after-ms"] == "1"


def test_a_miss_is_in_the_ledger_and_the_sdk_shows_it_without_retrying(tmp_path, provider):
    import openai

    with running(tmp_path) as run:
        sdk = openai.OpenAI(base_url=child_env()["OPENAI_BASE_URL"], api_key="x")
        with sending(), pytest.raises(openai.BadRequestError, match="has no recording"):
            sdk.chat.completions.create(**question())
    assert (problems(run), run.ledger.calls, provider.heard) == (["miss"], 1, [])


def test_what_ollama_run_asks_before_it_generates(tmp_path, provider, monkeypatch):
    def handshake(client):
        host = child_env()["OLLAMA_HOST"]
        assert httpx.URL(host).path == "/"
        return client.head(host).status_code, client.post(f"{host}/api/show", json={"model": "m"}).text

    handler = provider._server.RequestHandlerClass
    monkeypatch.setattr(handler, "do_HEAD", handler.do_POST, raising=False)
    provider.answer = lambda heard: Reply(b"" if heard.method == "HEAD" else b"{}")
    assert record_then_replay(tmp_path, provider, handshake) == ((200, "{}"), ["complete"] * 2)


def test_a_redirect_stays_on_the_proxy(tmp_path, provider):
    moved = Reply(status=307, headers={"location": f"{provider.url}/v2/chat/completions"})
    provider.answer = lambda heard: moved if heard.path.startswith("/v1") else "HI"
    seen = record_then_replay(tmp_path, provider, lambda c: ask(c).status_code, follow_redirects=True)
    assert seen == (200, ["complete"] * 2)


def test_a_request_cannot_choose_its_destination_while_recording(tmp_path, other):
    with running(tmp_path, live=True) as run:
        own = child_env()["OPENAI_BASE_URL"].removesuffix("/v1")
        with child(proxy=own) as client:
            assert client.get(other.url).status_code == 400
    assert (problems(run), other.heard) == (["blocked"], [])


def test_a_client_that_ignores_no_proxy_still_reaches_upstreams_and_passthroughs(tmp_path, other):
    (tmp_path / "pyproject.toml").write_text(f'[tool.harness]\npassthrough = ["localhost:{other.port}"]')
    with running(tmp_path, live=True), child() as client:
        recorded = ask(client).json()
    with running(tmp_path) as run, child(proxy=child_env()["HTTP_PROXY"]) as client:
        assert f"127.0.0.1:{other.port}" in child_env()["no_proxy"].split(",")
        assert ask(client).json() == recorded
        assert client.get(other.url).text == "other"
    assert (problems(run), run.ledger.calls) == ([], 1)


def test_telemetry_is_answered_and_is_no_problem(tmp_path, other, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", other.url)
    with running(tmp_path) as run, child(proxy=child_env()["HTTP_PROXY"]) as client:
        assert client.post(f"{other.url}/v1/traces", content=b"spans").status_code == 200
    assert (problems(run), run.ledger.calls, other.heard) == ([], 0, [])


@pytest.mark.parametrize("live", [True, False])
def test_a_lasting_child_serves_each_case_and_is_refused_between_them(live, tmp_path, provider):
    with running(tmp_path, live=True), child() as client:
        ask(client, "a"), ask(client, "b")
    with hooks_in_place(tmp_path, live=live) as run, contextlib.ExitStack() as stack:
        strays = run.recorder.strays.ledger
        with run.case():
            client = stack.enter_context(child())
        for text in "ab":
            with run.case() as ledger:
                ask(client, text)
            assert [entry.call.text for entry in ledger.entries] == [text.upper()]
        assert "no case was running" in ask(client, "c").text
    assert ([problem.kind for problem in strays.problems], len(provider.heard)) == (["blocked"], 2)


def test_a_request_that_cannot_be_recorded_is_a_problem(tmp_path, provider):
    with running(tmp_path, live=True) as run, child(headers={"content-encoding": "gzip"}) as client:
        assert ask(client).status_code == 400
    assert run.ledger.problems
    assert not provider.heard


@contextlib.contextmanager
def raw_child():
    port = httpx.URL(child_env()["OPENAI_BASE_URL"]).port
    with sending(), socket.create_connection(("127.0.0.1", port), timeout=20) as sock:
        yield sock


def head_for(body, *lines, version="1.1"):
    first = [f"POST /v1/chat/completions HTTP/{version}", "host: proxy", f"content-length: {len(body)}"]
    return "\r\n".join([*first, *lines, "", ""]).encode()


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(65536), b""))


def test_a_child_that_waits_for_leave_to_send_its_body_gets_it(tmp_path):
    body = json.dumps(question()).encode()
    with running(tmp_path, live=True), raw_child() as sock:
        sock.sendall(head_for(body, "expect: 100-continue", "connection: close"))
        assert sock.recv(65536).startswith(b"HTTP/1.1 100 ")
        sock.sendall(body)
        assert b'"HI"' in read_all(sock)


def test_http_1_0_gets_a_plain_body(tmp_path):
    body = json.dumps(question()).encode()
    with running(tmp_path, live=True), raw_child() as sock:
        sock.sendall(head_for(body, version="1.0") + body)
        assert json.loads(read_all(sock).partition(b"\r\n\r\n")[2]) == completion("HI").body


def test_a_large_request_sent_in_chunks_gets_its_large_reply(tmp_path, provider):
    body = json.dumps(question("a" * 2**22)).encode()

    def send(client):
        return client.post("/chat/completions", content=iter([body[:9], body[9:]])).json()

    assert record_then_replay(tmp_path, provider, send)[0] == completion("A" * 2**22).body


def test_bytes_that_are_not_http_are_a_problem(tmp_path):
    with running(tmp_path) as run, raw_child() as sock:
        sock.sendall(b"hello\r\n\r\n")
        assert read_all(sock).startswith(b"HTTP/1.1 400 ")
    assert problems(run) == ["blocked"]


def test_a_child_that_leaves_in_the_middle_of_its_request_has_made_no_call(tmp_path, provider):
    with running(tmp_path, live=True) as run, raw_child() as sock:
        sock.sendall(head_for(b"{}") + b"{")
        sock.shutdown(socket.SHUT_WR)
        assert read_all(sock) == b""
    assert (problems(run), provider.heard) == ([], [])


def test_a_call_signed_for_aws_is_not_sent_on(tmp_path, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://bedrock-runtime.us-east-1.amazonaws.com")
    monkeypatch.setenv("HTTP_PROXY", provider.url)  # whatever is sent on stays here
    with running(tmp_path, live=True), child() as client:
        assert ask(client, "unsigned").status_code == 200
        signed = client.post("/chat/completions", json=question(), headers={"authorization": "AWS4-HMAC x"})
        assert "AWS_BEARER_TOKEN_BEDROCK" in signed.text
    assert len(provider.heard) == 1


def test_the_proxy_logs_nothing_and_ends_with_the_hooks(tmp_path, provider, caplog):
    earlier = set(threading.enumerate())  # the gate over the examples may have a proxy in this process
    provider.answer = lambda heard: stream(events("a")[:1], cut=True)
    with running(tmp_path, live=True), child() as client:
        read_until_error(client)
    assert not caplog.records
    assert "harness-proxy" not in [thread.name for thread in set(threading.enumerate()) - earlier]
    with pytest.raises(httpx.ConnectError):
        httpx.get(client.base_url, verify=False)
