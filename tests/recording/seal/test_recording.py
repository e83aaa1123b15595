"""A child's HTTP is recorded and replayed, wherever it got the address."""

import os
import shlex
import subprocess
from pathlib import Path

import httpx
import pytest

from harness.recording.closing.outages import mark_outages
from tests.support.children import CLIENTS, ask, database, messages, python, run, secure_provider, talk
from tests.support.in_process import hooks_in_place, running
from tests.support.provider import Provider, Reply

PING = b"GET /ping HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n"


def record_then_replay(root, provider, act):
    with running(root, live=True, sealed=True) as live:
        recorded = act()
    assert (messages(live), len(provider.heard)) == ([], 1), recorded
    provider.close()
    with running(root, sealed=True) as replay:
        assert act() == recorded
    assert (messages(replay), replay.ledger.calls) == ([], 1)
    return recorded


@pytest.mark.parametrize("client", CLIENTS)
def test_plain_http(client, tmp_path, provider):
    assert record_then_replay(tmp_path, provider, lambda: ask(provider.url, client)) == "HI"


@pytest.mark.parametrize("client", CLIENTS)
def test_https(client, tmp_path, monkeypatch):
    with secure_provider(tmp_path, monkeypatch) as provider:
        assert record_then_replay(tmp_path, provider, lambda: ask(provider.url, client)) == "HI"


def test_a_grandchild_with_a_bare_environment(tmp_path, provider):
    def act():
        return ask(provider.url, before=["sh", "-c", 'env -i PATH="$PATH" "$@"; true', "-"])

    assert record_then_replay(tmp_path, provider, act) == "HI"


def test_a_child_that_python_does_not_see_start(tmp_path, provider):
    def act():
        command = f"{shlex.join(CLIENTS['curl'](f'{provider.url}/v1/chat/completions'))} -o {tmp_path}/out"
        os.spawnv(os.P_WAIT, "/bin/sh", ["sh", "-c", command])
        return (tmp_path / "out").read_text()

    assert '"HI"' in record_then_replay(tmp_path, provider, act)


def test_an_ipv6_socket_to_an_ipv4_address(tmp_path, provider):
    origin = f"http://[::ffff:127.0.0.1]:{provider.port}"
    assert record_then_replay(tmp_path, provider, lambda: ask(origin)) == "HI"


@pytest.mark.parametrize("client", ["curl", "fetch", "urllib"])
def test_where_a_container_forbids_borrowing_a_socket(client, tmp_path, provider, monkeypatch):
    monkeypatch.setattr("harness.intercept.seal.gatekeeper.borrow_socket", lambda pid, fd: None)
    assert record_then_replay(tmp_path, provider, lambda: ask(provider.url, client)) == "HI"


def test_where_the_kernel_hides_the_address_the_request_names_it(tmp_path, provider, monkeypatch):
    def hidden(held):
        raise PermissionError

    monkeypatch.setattr("harness.intercept.seal.caller.address_of", hidden)
    monkeypatch.setattr("harness.intercept.seal.gatekeeper.borrow_socket", lambda pid, fd: None)
    assert record_then_replay(tmp_path, provider, lambda: ask(provider.url)) == "HI"


def test_a_live_call_goes_where_the_child_sent_it_under_the_name_that_it_gave(tmp_path, monkeypatch):
    with secure_provider(tmp_path, monkeypatch, "model.test") as provider:
        address = f"model.test:{provider.port}"
        resolved = ["--resolve", f"{address}:127.0.0.1"]
        record_then_replay(tmp_path, provider, lambda: ask(f"https://{address}", after=resolved))
    assert provider.heard[0].headers["host"] == address


@pytest.mark.parametrize("is_secure", [True, False])
def test_a_child_behind_a_companys_proxy(is_secure, tmp_path, provider, monkeypatch):
    with secure_provider(tmp_path, monkeypatch) as secure, database() as proxy:
        target, options = secure if is_secure else provider, ["--proxy", f"127.0.0.1:{proxy.port}"]
        assert record_then_replay(tmp_path, target, lambda: ask(target.url, after=options)) == "HI"


def test_a_childs_recording_answers_the_same_request_in_process(tmp_path, provider):
    with running(tmp_path, live=True, sealed=True):
        ask(provider.url)
    with running(tmp_path):
        reply = httpx.post(f"{provider.url}/v1/chat/completions", json=provider.heard[0].json, verify=False)
    assert (reply.json()["choices"][0]["message"]["content"], len(provider.heard)) == ("HI", 1)


def test_a_call_with_no_recording_is_a_miss_and_the_server_hears_nothing(tmp_path, provider):
    with running(tmp_path, sealed=True) as replay:
        assert "has no recording" in ask(provider.url)
    assert ([problem.kind for problem in replay.ledger.problems], provider.heard) == (["miss"], [])


def test_a_child_that_does_not_wait_for_its_reply_cannot_hide_a_miss(tmp_path, provider):
    code = f"import socket; socket.create_connection(('127.0.0.1', {provider.port})).send({PING!r})"
    with running(tmp_path, sealed=True) as replay:
        python(code)
    assert [problem.kind for problem in replay.ledger.problems] == ["miss"]


def test_a_request_line_that_comes_in_pieces_is_still_http(tmp_path, provider):
    code = """
import socket, sys, time
sock = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
for piece in (b"GE", b"T /ping HT", b"TP/1.1\\r\\nhost: 127.0.0.1\\r\\n\\r\\n"):
    time.sleep(0.05)
    sock.send(piece)
sock.recv(9)
"""
    with running(tmp_path, sealed=True) as replay:
        python(code, provider.port)
    assert ([problem.kind for problem in replay.ledger.problems], provider.heard) == (["miss"], [])


def test_an_unset_base_url_stays_unset_so_that_a_childs_own_file_can_set_it(tmp_path):
    with running(tmp_path, sealed=True):
        assert run(["sh", "-c", 'echo "[$OPENAI_BASE_URL$HTTPS_PROXY]"']) == "[]"


def test_only_children_trust_the_authority_and_its_key_is_in_no_file(tmp_path):
    with running(tmp_path, sealed=True):
        bundle = Path(run(["sh", "-c", "echo $SSL_CERT_FILE"]))
        assert "SSL_CERT_FILE" not in os.environ
        assert not [file for file in bundle.parent.iterdir() if b"PRIVATE KEY" in file.read_bytes()]
    assert not bundle.is_relative_to(tmp_path)
    assert not bundle.exists()


@pytest.mark.parametrize("client", ["curl", "fetch"])
def test_a_child_that_does_not_trust_us_is_named(client, tmp_path, monkeypatch):
    with secure_provider(tmp_path, monkeypatch) as provider, running(tmp_path, sealed=True) as replay:
        ask(provider.url, client, before=["env", "-i", f"PATH={os.environ['PATH']}"])
    [message] = messages(replay)
    assert f"127.0.0.1:{provider.port} by the child process" in message
    assert "did not accept the run's certificate" in message


def test_a_closed_port_stays_closed_and_recording_says_so(tmp_path):
    with hooks_in_place(tmp_path, live=True, sealed=True) as live:
        port = python("import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[1])")
        with live.case():
            assert talk("127.0.0.1", port) == "ConnectionRefusedError"
    assert messages(live) == []
    assert f"nothing listening at 127.0.0.1:{port}" in live.recorder.warnings[0]


def test_a_lasting_child_is_refused_between_cases(tmp_path, provider):
    command = ["sh", "-c", 'read go; env -i PATH="$PATH" "$@"', "-", *CLIENTS["curl"](provider.url)]
    with hooks_in_place(tmp_path, sealed=True) as replay:
        with replay.case():
            child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert "no case was running" in child.communicate("\n")[0]
    assert (len(replay.recorder.strays.ledger.problems), provider.heard) == (1, [])


def test_a_model_that_the_run_started_is_recorded_also_on_a_connection_that_is_used_again(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.harness]\nmodel_servers = ["127.0.0.1"]\n')
    for live in (True, False):
        with running(tmp_path, live=live, sealed=True) as each:
            model = Provider()
            model.answer = lambda heard: Reply(b"") if heard.method == "GET" else "HI"
            command = CLIENTS["curl"](f"{model.url}/v1/chat/completions")
            assert '"HI"' in run(["curl", "-s", f"{model.url}/v1/models", "--next", *command[1:]])
            assert ([heard.method for heard in model.heard], messages(each)) == (
                ["GET", "POST"][: 1 + live],
                [],
            )
            model.close()


def test_a_server_on_ipv4_alone_is_found_by_localhost_once_its_port_has_recordings(tmp_path, provider):
    for path in ("a", "b"):
        with running(tmp_path, live=True, sealed=True):
            both = ["--resolve", f"localhost:{provider.port}:[::1],127.0.0.1"]
            assert ask(f"http://localhost:{provider.port}/{path}", after=both) == "HI"


def test_a_certificate_that_we_cannot_check_is_named(tmp_path, monkeypatch):
    with (
        secure_provider(tmp_path, monkeypatch) as provider,
        running(tmp_path, live=True, sealed=True) as live,
    ):
        monkeypatch.delenv("NODE_EXTRA_CA_CERTS")
        ask(provider.url, after=["--insecure"])
    assert "name its authority in SSL_CERT_FILE" in mark_outages(live.ledger, raised=False)[0].message
