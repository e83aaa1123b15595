"""What the seal lets through, and what it refuses by name."""

import contextlib
import ctypes
import os
import socket
import struct
import subprocess
import sys

import httpx
import pytest

from harness.host.sending import sending
from tests.support.children import ask, database, messages, python, run, secure_provider, talk
from tests.support.in_process import hooks_in_place, own_seal, running
from tests.support.provider import Provider, Reply


def settings(root, text):
    (root / "pyproject.toml").write_text(f"[tool.harness]\n{text}\n")


def natively(port, first):
    """Connect, send and read as a C extension would that never lets go of the GIL."""
    libc, reply = ctypes.PyDLL(None), ctypes.create_string_buffer(99)
    with socket.socket() as sock:
        address = struct.pack("=H", socket.AF_INET) + struct.pack(
            "!H4s8x", port, socket.inet_aton("127.0.0.1")
        )
        assert libc.connect(sock.fileno(), address, len(address)) == 0
        libc.write(sock.fileno(), first, len(first))
        libc.read(sock.fileno(), reply, 99)
    return reply.value


def call_grpc(port):
    grpc = pytest.importorskip("grpc")
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel, contextlib.suppress(grpc.RpcError):
        channel.unary_unary("/shop.Stock/Count")(b"", timeout=5)


@pytest.mark.parametrize(
    ("first", "reply"), [("GET key\r\n", "get key"), ("\0\0\0\x08AB", "\0\0\0\x08ab"), ("", "welcome")]
)
def test_a_childs_local_database_works_whichever_side_speaks_first(first, reply, tmp_path):
    with database(speaks_first=not first) as server, running(tmp_path, sealed=True) as replay:
        assert talk("127.0.0.1", server.port, first) == reply
    assert messages(replay) == []


def test_native_code_that_holds_the_gil_reaches_a_local_database(tmp_path):
    code = """
import socket
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
client = listener.accept()[0]
client.send(client.recv(9).upper())
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as server:
        with running(tmp_path, sealed=True) as replay:
            assert natively(int(server.stdout.readline()), b"ping") == b"PING"
        assert messages(replay) == []


def test_grpc_in_process_is_refused_by_name(tmp_path):
    with database() as server, running(tmp_path, sealed=True) as replay:
        call_grpc(server.port)
    [message] = messages(replay)
    assert f"127.0.0.1:{server.port} by native code: it is gRPC" in message
    assert server.heard == []


@pytest.mark.parametrize(
    ("first", "words"),
    [
        ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "gRPC"),
        ("\x05\x01\x00", "SOCKS"),
        ("GET / HTTP/1.1\r\nhost: 127.0.0.1\r\nupgrade: websocket\r\n\r\n", "WebSocket"),
    ],
)
def test_what_cannot_be_recorded_of_a_child_is_refused_by_name(first, words, tmp_path):
    with database() as server, running(tmp_path, live=True, sealed=True) as live:
        talk("127.0.0.1", server.port, first)
    [message] = messages(live)
    assert words in message
    assert f'passthrough = ["127.0.0.1:{server.port}"]' in message
    assert server.heard == []


def test_a_blocked_call_to_a_model_is_not_offered_passthrough(tmp_path):
    first = "POST /v1/chat/completions HTTP/1.1\r\nhost: 127.0.0.1\r\nupgrade: websocket\r\n\r\n"
    with database() as server, running(tmp_path, sealed=True) as replay:
        talk("127.0.0.1", server.port, first)
    [message] = messages(replay)
    assert "passthrough" not in message


def test_grpc_reaches_an_own_server(tmp_path):
    with running(tmp_path, sealed=True) as replay, database() as server:
        call_grpc(server.port)
    assert (messages(replay), server.heard[0][:3]) == ([], b"PRI")


def test_grpc_reaches_a_passthrough(tmp_path):
    with database() as server:
        settings(tmp_path, f'passthrough = ["localhost:{server.port}"]')
        with running(tmp_path, sealed=True) as replay:
            call_grpc(server.port)
    assert (messages(replay), server.heard[0][:3]) == ([], b"PRI")


def test_a_collector_of_telemetry_is_refused_with_no_complaint(tmp_path, monkeypatch):
    with database() as server, running(tmp_path, sealed=True) as replay:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.port}")
        call_grpc(server.port)
    assert (messages(replay), server.heard) == ([], [])


def test_a_child_reaches_an_own_server_unrecorded(tmp_path):
    with running(tmp_path, sealed=True) as replay, contextlib.closing(Provider()) as own:
        own.answer = lambda heard: Reply(b"mine")
        assert run(["curl", "-sS", f"{own.url}/orders"]) == "mine"
    assert (messages(replay), replay.ledger.calls) == ([], 0)


def test_a_child_reaches_a_passthrough_under_its_own_certificate(tmp_path, monkeypatch):
    with secure_provider(tmp_path, monkeypatch) as provider:
        settings(tmp_path, f'passthrough = ["localhost:{provider.port}"]')
        with running(tmp_path, sealed=True) as replay:
            assert ask(provider.url, "fetch") == "HI"
    assert (messages(replay), replay.ledger.calls, len(provider.heard)) == ([], 0, 1)


@pytest.mark.parametrize("live", [True, False])
def test_an_address_under_block_is_refused_with_no_complaint(live, tmp_path, provider):
    settings(tmp_path, f'block = ["localhost:{provider.port}"]')
    with running(tmp_path, live=live, sealed=True) as each:
        assert talk("127.0.0.1", provider.port) == "ConnectionRefusedError"
        with pytest.raises(httpx.ConnectError):
            httpx.get(provider.url, verify=False)
    assert (messages(each), each.ledger.calls, each.recorder.warnings, provider.heard) == ([], 0, [], [])


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_name_under_block_is_known_by_its_request(scheme, tmp_path, provider):
    settings(tmp_path, 'block = ["flags.test"]')
    address = f"flags.test:{provider.port}"
    with running(tmp_path, live=True, sealed=True) as live:
        assert "curl:" in ask(f"{scheme}://{address}", after=["--resolve", f"{address}:127.0.0.1"])
    assert (messages(live), live.ledger.calls, provider.heard) == ([], 0, [])


@pytest.mark.parametrize("way", ["subprocess", "os.system", "inside a send of ours"])
def test_a_child_of_no_case_is_outside_the_seal(way, tmp_path):
    def filters():
        start(f"grep -E 'Seccomp_filters|NoNewPrivs' /proc/self/status > {tmp_path}/status")
        return [int(line.split()[1]) for line in (tmp_path / "status").read_text().splitlines()]

    def start(script):
        return os.system(script) if way == "os.system" else run(["sh", "-c", script])

    with hooks_in_place(tmp_path, sealed=True) as each:
        with each.case():
            inside = filters()
            with sending():
                ours = filters()
        outside = ours if way == "inside a send of ours" else filters()
    assert outside[1] == inside[1] - 1
    assert outside[0] <= inside[0]


def test_an_unmarked_test_and_its_fork_go_live(tmp_path, provider):
    with hooks_in_place(tmp_path, sealed=True) as each, database() as server:
        call_grpc(server.port)
        command = ["curl", "-so", os.devnull, "-d", '{"messages": [{"content": ""}]}', provider.url]
        os.spawnvp(os.P_WAIT, "curl", command)
    assert (len(provider.heard), server.heard[0][:3]) == (1, b"PRI")
    assert each.recorder.strays.ledger.problems == []


def test_a_live_call_under_uvloop_is_recorded_once(tmp_path, provider):
    uvloop = pytest.importorskip("uvloop")

    async def call():
        async with httpx.AsyncClient(verify=False) as client:
            question = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
            return await client.post(f"{provider.url}/v1/chat/completions", json=question)

    with running(tmp_path, live=True, sealed=True) as live:
        assert uvloop.run(call()).status_code == 200
    assert (messages(live), live.ledger.calls, len(provider.heard)) == ([], 1, 1)


def test_a_slow_grpc_client_is_refused_although_its_server_speaks_first(tmp_path):
    code = """
import socket, sys
sock = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
sock.recv(99)
sock.sendall(b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n")
sock.recv(99)
"""
    with database(speaks_first=True) as server, running(tmp_path, sealed=True) as replay:
        python(code, server.port)
    assert ("gRPC" in messages(replay)[0], server.heard) == (True, [])


def test_an_own_server_that_takes_one_connection_gets_the_childs(tmp_path):
    with running(tmp_path, sealed=True), socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/callback"
        with subprocess.Popen(["curl", "-s", url]), server.accept()[0] as connection:
            assert connection.recv(13) == b"GET /callback"


def test_an_unmarked_test_may_use_a_fixtures_worker(tmp_path, provider):
    provider.answer = lambda heard: Reply(b"live")
    with hooks_in_place(tmp_path, sealed=True) as each:
        with each.case():
            each.scope.effects.is_shared = True
            command = ["sh", "-c", f"read go; curl -s {provider.url}"]
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert worker.communicate(b"\n")[0] == b"live"


def test_a_run_on_a_thread_that_the_seal_does_not_cover_is_told_so():
    from harness.intercept.seal.process import seal_here

    assert "began on another thread" in own_seal().outside.run(seal_here)


def test_under_greenlets_the_seal_stands_aside_and_says_so(tmp_path, provider, monkeypatch):
    provider.answer = lambda heard: Reply(b"live")
    with hooks_in_place(tmp_path, sealed=True) as each:
        monkeypatch.setattr("_thread.start_new_thread", lambda *_: None)
        assert os.system("true") == 0
        with each.case():
            assert run(["curl", "-s", provider.url]) == "live"
    assert "not cut off from the network: gevent" in each.recorder.warnings[0]
