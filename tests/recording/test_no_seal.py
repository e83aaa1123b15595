"""With no seal, a child's calls are recorded all the same, and one recording serves a mixed team."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.support.children import CLIENTS, QUESTION, ask, database, messages, python, run, secure_provider
from tests.support.in_process import hooks_in_place, running
from tests.support.provider import Provider, Reply

# Each is given the URL and the body. The last three ignore the proxy variables.
LIBRARIES = {
    "requests": "import requests; print(requests.post(url, json=body).text)",
    "httpx": "import httpx; print(httpx.post(url, json=body).text)",
    "openai": """
import openai
client = openai.OpenAI(base_url=url.removesuffix("/chat/completions"), api_key="none")
print(client.chat.completions.create(**body).to_json())
""",
    "httpx with no environment": """
import httpx, ssl
print(httpx.post(url, json=body, trust_env=False, verify=ssl.create_default_context()).text)
""",
    "urllib3": "import urllib3; print(urllib3.request('POST', url, json=body).data.decode())",
    "aiohttp": """
import aiohttp, asyncio
async def main():
    async with aiohttp.ClientSession() as session, session.post(url, json=body) as reply:
        print(await reply.text())
asyncio.run(main())
""",
}
AROUND_THE_PROXY = ["--noproxy", "*"]
NODE_TALKS = """
const [port, first] = process.argv.slice(1), socket = require("net").connect(port, "localhost");
socket.write(first);
socket.on("data", (data) => { console.log(String(data)); socket.destroy(); });
socket.on("error", (error) => console.log(error.code));
"""
PYTHON_TALKS = """
import socket, sys
try:
    sock = socket.create_connection(("localhost", int(sys.argv[1])))
    sock.sendall(sys.argv[2].encode())
    print(sock.recv(99).decode())
except ConnectionRefusedError:
    print("ECONNREFUSED")
"""
TALKERS = {"node": ["node", "-e", NODE_TALKS], "python": [sys.executable, "-c", PYTHON_TALKS]}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """A machine's own proxy and bundles would change what a child does."""
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_BASE_URL", "_CA_BUNDLE", "_CA_CERTS", "CERT_FILE")):
            monkeypatch.delenv(name)


def ask_with(client, origin):
    if client in CLIENTS:
        return ask(origin, client)
    pytest.importorskip(client.split()[0])
    code = f"import json, sys; url, body = sys.argv[1], json.loads(sys.argv[2])\n{LIBRARIES[client]}"
    said = run([sys.executable, "-c", code, f"{origin}/v1/chat/completions", QUESTION])
    assert said.startswith("{"), said
    return json.loads(said)["choices"][0]["message"]["content"]


def record_then_replay(root, provider, act, *, sealed=(False, False)):
    with running(root, live=True, sealed=sealed[0]) as live:
        assert act() == "HI"
    assert (messages(live), live.ledger.calls, len(provider.heard)) == ([], 1, 1)
    provider.close()
    with running(root, sealed=sealed[1]) as replay:
        assert act() == "HI"
    assert (messages(replay), replay.ledger.calls) == ([], 1)


@pytest.mark.parametrize("client", [*CLIENTS, *LIBRARIES])
def test_https_that_is_recorded_under_the_seal_replays_with_none(client, tmp_path, monkeypatch):
    with secure_provider(tmp_path, monkeypatch) as provider:
        record_then_replay(tmp_path, provider, lambda: ask_with(client, provider.url), sealed=(True, False))


@pytest.mark.parametrize("client", [*CLIENTS, *LIBRARIES])
def test_http_that_is_recorded_with_no_seal_replays_under_it(client, tmp_path, provider):
    record_then_replay(tmp_path, provider, lambda: ask_with(client, provider.url), sealed=(False, True))


@pytest.mark.parametrize("client", ["urllib", "fetch", "urllib3"])
def test_https_is_recorded_and_replayed_with_no_seal_on_either_side(client, tmp_path, monkeypatch):
    with secure_provider(tmp_path, monkeypatch, "localhost") as provider:
        record_then_replay(tmp_path, provider, lambda: ask_with(client, f"https://localhost:{provider.port}"))


@pytest.mark.parametrize("client", ["curl", "fetch"])
def test_a_call_with_no_recording_is_a_miss_and_the_server_hears_nothing(client, tmp_path, provider):
    with running(tmp_path) as replay:
        assert "has no recording" in ask(provider.url, client)
    assert ([problem.kind for problem in replay.ledger.problems], provider.heard) == (["miss"], [])


@pytest.mark.parametrize("live", [True, False])
def test_a_child_is_given_no_base_url_that_it_did_not_have(live, tmp_path):
    with running(tmp_path, live=live):
        names = python("import os; print(*os.environ)").split()
    assert [name for name in names if name.endswith(("_BASE_URL", "_API_BASE", "OLLAMA_HOST"))] == []


def test_a_python_child_keeps_its_path_and_its_own_sitecustomize(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("WHOSE = 'theirs'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    command = [sys.executable, "-c", "import sys, sitecustomize; print(sitecustomize.WHOSE, sys.path)"]
    with running(tmp_path):
        inside = run(command)
    assert inside == run(command)
    assert inside.startswith("theirs")


def test_a_node_child_keeps_its_own_options(tmp_path, monkeypatch):
    monkeypatch.setenv("NODE_OPTIONS", "--title=theirs")
    with running(tmp_path):
        assert run(["node", "-p", "process.title"]) == "theirs"


def test_a_program_that_node_starts_with_a_bare_environment_is_recorded(tmp_path, provider):
    code = """
const [program, ...rest] = process.argv.slice(1), env = {PATH: process.env.PATH};
require("child_process").spawn(program, rest, {env, stdio: "inherit"});
"""
    record_then_replay(tmp_path, provider, lambda: ask(provider.url, "fetch", before=["node", "-e", code]))


@pytest.mark.parametrize("talker", TALKERS)
@pytest.mark.parametrize(("first", "reply"), [("HELLO?", "hello?"), ("", "welcome")])
def test_a_local_database_works_whichever_side_speaks_first(talker, first, reply, tmp_path):
    with database(speaks_first=not first) as server, running(tmp_path) as replay:
        assert run([*TALKERS[talker], str(server.port), first]) == reply
    assert (messages(replay), replay.recorder.warnings) == ([], [])


@pytest.mark.parametrize("talker", TALKERS)
def test_a_closed_port_stays_closed_and_recording_says_so(talker, tmp_path, provider):
    provider.close()
    with running(tmp_path, live=True) as live:
        assert run([*TALKERS[talker], str(provider.port), ""]) == "ECONNREFUSED"
    assert messages(live) == []
    assert f"nothing listening at localhost:{provider.port}" in live.recorder.warnings[0]


def test_a_tunnel_to_a_closed_port_is_answered_so_that_its_client_gives_up(tmp_path, provider):
    provider.close()
    with running(tmp_path) as replay:
        assert "502" in ask(f"https://127.0.0.1:{provider.port}")
    assert messages(replay) == []


def test_a_child_cannot_use_the_server_of_an_unmarked_test(tmp_path):
    command = [sys.executable, "-u", "-m", "http.server", "0", "--bind", "127.0.0.1"]
    with hooks_in_place(tmp_path) as replay:
        server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path)
        port = server.stdout.readline().split()[5]
        with replay.case():
            ask(f"http://127.0.0.1:{port}")
        server.kill()
        server.communicate()
    assert "Blocked the use of a process that the unmarked test" in messages(replay)[0]


def test_a_request_for_a_closed_port_is_dropped_and_not_recorded(tmp_path, provider):
    provider.close()
    with running(tmp_path, live=True) as live:
        assert "Empty reply" in run(["curl", "-sS", f"{provider.url}/health"])
    assert (messages(live), live.ledger.calls) == ([], 0)


@pytest.mark.parametrize("client", ["curl", "fetch"])
def test_an_own_server_runs_unrecorded(client, tmp_path):
    with running(tmp_path) as replay:
        own = Provider()
        assert ask(own.url, client) == "HI"
        own.close()
    assert (messages(replay), replay.ledger.calls) == ([], 0)


@pytest.mark.parametrize("client", ["curl", "fetch"])
def test_an_own_server_that_is_named_as_a_model_is_recorded(client, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.harness]\nmodel_servers = ["127.0.0.1"]\n')
    for live in (True, False):
        with running(tmp_path, live=live) as each:
            model = Provider()
            assert ask(model.url, client) == "HI"
            model.close()
        assert (messages(each), len(model.heard)) == ([], int(live))


@pytest.mark.parametrize("client", ["curl", "fetch"])
def test_a_passthrough_is_reached_under_its_own_certificate(client, tmp_path, monkeypatch):
    with secure_provider(tmp_path, monkeypatch) as provider:
        (tmp_path / "pyproject.toml").write_text(
            f'[tool.harness]\npassthrough = ["localhost:{provider.port}"]'
        )
        pinned = ["--cacert", tmp_path / "company.pem", "--tls-max", "1.2"] if client == "curl" else []
        with running(tmp_path) as replay:
            assert ask(provider.url, client, after=pinned) == "HI"
    assert (messages(replay), replay.ledger.calls) == ([], 0)


@pytest.mark.parametrize("client", ["curl", "fetch"])
def test_an_address_under_block_is_refused_with_no_complaint(client, tmp_path, provider):
    (tmp_path / "pyproject.toml").write_text(f'[tool.harness]\nblock = ["localhost:{provider.port}"]')
    with running(tmp_path, live=True) as live:
        assert ask(provider.url, client) != "HI"
    assert (messages(live), provider.heard) == ([], [])


def test_a_child_that_does_not_trust_us_is_named(tmp_path, monkeypatch):
    with secure_provider(tmp_path, monkeypatch) as provider, running(tmp_path) as replay:
        ask(provider.url, after=["--cacert", tmp_path / "company.pem"])
    [message] = messages(replay)
    assert f"127.0.0.1:{provider.port} by the child process curl: it did not accept" in message


def test_a_live_call_goes_through_the_companys_proxy(tmp_path, provider, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", provider.url)
    record_then_replay(tmp_path, provider, lambda: ask("http://model.test"))
    assert provider.heard[0].path == "http://model.test/v1/chat/completions"


@pytest.mark.parametrize("client", ["curl", "fetch"])
@pytest.mark.parametrize("is_a_fixtures", [True, False])
def test_only_a_fixtures_child_goes_live_for_an_unmarked_test(client, is_a_fixtures, tmp_path, provider):
    command = ["sh", "-c", 'read go; "$@"', "-", *CLIENTS[client](f"{provider.url}/v1/chat/completions")]
    with hooks_in_place(tmp_path) as replay:
        with replay.case():
            replay.scope.effects.is_shared = is_a_fixtures
            child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        said = child.communicate("\n")[0]
    assert ('"HI"' if is_a_fixtures else "no case was running") in said
    assert len(provider.heard) == is_a_fixtures


def answer_as_slowly_as_a_model(heard):
    time.sleep(1)
    return Reply(b"live")


@pytest.mark.parametrize("live", [True, False])
def test_a_child_that_goes_around_the_proxy_is_named_and_leaves_no_verdict(live, tmp_path, provider):
    provider.answer = answer_as_slowly_as_a_model
    with running(tmp_path, live=live) as each:
        ask(provider.url, before=["sh", "-c", '"$@"; true', "-"], after=AROUND_THE_PROXY)
    [message] = messages(each)
    assert f"curl connected to 127.0.0.1:{provider.port} around the proxy" in message
    assert "under env in [tool.harness]" in message


def test_beside_recorded_calls_such_a_connection_may_be_a_databases_and_is_a_warning(tmp_path, provider):
    other = Provider()
    other.answer = answer_as_slowly_as_a_model
    with running(tmp_path, live=True) as live:
        ask(provider.url)
        ask(other.url, after=AROUND_THE_PROXY)
    other.close()
    assert messages(live) == []
    assert f'passthrough = ["127.0.0.1:{other.port}"]' in live.recorder.warnings[0]


def test_a_slow_call_through_the_proxy_is_not_taken_for_one_around_it(tmp_path, provider):
    provider.answer = answer_as_slowly_as_a_model
    with running(tmp_path, live=True) as live:
        assert ask(provider.url, "fetch") == "live"
    assert (messages(live), live.recorder.warnings) == ([], [])
