"""Stdio MCP servers behind `harness.mcp_command`."""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness.errors import UsageError
from harness.intercept.mcp.listener import listening
from harness.intercept.mcp.messages import portable
from tests.support.in_process import hooks_in_place
from tests.support.project import wait_until
from tests.support.provider import Reply

SERVER = Path(__file__).parents[1] / "support/mcp_server.py"
COMMAND = [sys.executable, "-S", str(SERVER)]


class Client:
    def __init__(self, process, ids):
        self.process, self.ids = process, iter(ids)

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0"} | message), file=self.process.stdin, flush=True)

    def read(self):
        return json.loads(self.process.stdout.readline() or "null")

    def ask(self, method, **params):
        self.send(id=next(self.ids), method=method, params=params)
        return self.read()

    def call(self, name, **arguments):
        return self.ask("tools/call", name=name, arguments=arguments)


@contextlib.contextmanager
def connected(folder, command=COMMAND, *, first_id=1, env=None):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(harness.mcp_command(command), cwd=folder, env=env or {}, **pipes) as process:
        client = Client(process, range(first_id, 1000))
        client.ask("initialize", protocolVersion="2025-06-18", clientInfo={"name": f"client {first_id}"})
        client.send(method="notifications/initialized")
        yield client


@contextlib.contextmanager
def run_in(root, *, live=False):
    (root / "heard").write_text("")
    with hooks_in_place(root, live=live) as run, listening(run.recorder):
        yield run


@contextlib.contextmanager
def session(root, *, live=False, **options):
    with run_in(root, live=live) as run, run.case(), connected(root, **options) as client:
        client.run = run
        yield client


def heard(root):
    return (root / "heard").read_text().split()


def text(reply):
    return json.loads(reply["result"]["content"][0]["text"])


def problems(client):
    return [problem.kind for problem in client.run.ledger.problems]


def test_replay_answers_another_client_under_its_own_ids_without_the_server(tmp_path):
    with session(tmp_path, live=True, env={"SHOP": "open"}) as client:
        live = client.call("look", id=1)
    with session(tmp_path, first_id=50) as client:
        assert client.call("look", id=1) == live | {"id": 51}
    assert text(live) == ["look", {"id": 1}, tmp_path.name, "open"]
    assert heard(tmp_path) == problems(client) == []


def test_other_arguments_miss(tmp_path):
    with session(tmp_path, live=True) as client:
        client.call("look", id=1)
    with session(tmp_path) as client:
        assert "no recording" in client.call("look", id=2)["error"]["message"]
    assert (problems(client), heard(tmp_path)) == (["miss"], [])


def test_a_server_that_starts_late_hears_the_replayed_handshake(tmp_path):
    with session(tmp_path, live=True) as client:
        client.ask("tools/list")
    with session(tmp_path, live=True) as client:
        client.ask("tools/list")
        client.call("look")
    assert (heard(tmp_path), problems(client)) == (["initialize", "notifications/initialized", "look"], [])


def test_a_new_call_after_a_replayed_one_starts_the_case_again(tmp_path):
    with session(tmp_path, live=True) as client:
        client.call("add")
    with session(tmp_path, live=True) as client:
        client.call("add")
        client.call("look")
    assert (problems(client), heard(tmp_path)) == (["restart"], [])


def test_lists_of_the_tools_with_nothing_between_them_are_one_call(tmp_path):
    with session(tmp_path, live=True) as client:
        for number in "ab":
            client.send(id=number, method="tools/list")
        assert [client.read()["id"], client.read()["id"]] == ["a", "b"]
        client.call("add")
        client.ask("tools/list")
    assert heard(tmp_path)[2:] == ["tools/list", "add", "tools/list"]


def test_secrets_in_the_command_are_not_stored(tmp_path):
    secrets = ["postgres://me:canary1@db/shop", "--api-key", "canary2", "--token=canary3"]
    with session(tmp_path, live=True, command=[*COMMAND, *secrets]):
        pass
    [recording] = tmp_path.glob("cassettes/demo/*.json")
    assert "canary" not in recording.read_text()


def test_the_order_of_calls_is_behaviour(tmp_path):
    for live, names in ((True, ("backup", "delete")), (False, ("delete", "backup"))):
        with session(tmp_path, live=live) as client:
            for name in names:
                client.call(name)
    assert client.run.scope.effects.out_of_step


def test_progress_comes_under_the_present_token(tmp_path):
    for live, token in ((True, "a"), (False, "b")):
        with session(tmp_path, live=live) as client:
            first = client.ask("tools/call", name="progress", _meta={"progressToken": token})
            assert first["params"] == {"progressToken": token, "progress": 1}
            assert text(client.read())[0] == "progress"


def answer_roots(client, roots):
    asked = client.call("ask")
    assert asked["method"] == "roots/list"
    client.send(id=asked["id"], result={"roots": roots})
    return client.read()


def test_the_answer_to_a_request_of_the_servers_is_in_the_key(tmp_path):
    for live in (True, False):
        with session(tmp_path, live=live) as client:
            assert text(answer_roots(client, ["a"])) == {"roots": ["a"]}
    with session(tmp_path) as client:
        answer_roots(client, ["b"])
    assert problems(client) == ["miss"]


def test_a_crash_is_replayed(tmp_path):
    for live in (True, False):
        with session(tmp_path, live=live) as client:
            assert client.call("crash") is None
        assert (client.process.returncode, problems(client)) == (7, [])


def test_a_call_that_the_client_cancelled_is_not_answered_in_replay(tmp_path):
    for live in (True, False):
        with session(tmp_path, live=live) as client:
            client.send(id="slow", method="tools/call", params={"name": "hang"})
            client.send(method="notifications/cancelled", params={"requestId": "slow"})
            assert text(client.call("look"))[0] == "look"
        assert problems(client) == []


@pytest.mark.parametrize(
    ("command", "words"),
    [(["./none"], "cannot be started"), ([sys.executable, "-S", "none.py"], "ended with code 2")],
)
def test_a_server_that_does_not_start_is_not_recorded(tmp_path, command, words):
    with session(tmp_path, live=True, command=command) as client:
        assert words in client.run.ledger.problems[0].message
    assert not list(tmp_path.glob("cassettes/demo/*.json"))


def test_the_servers_own_requests_are_not_recorded(tmp_path, provider):
    provider.answer = lambda heard: Reply({})
    with session(tmp_path, live=True, env={"OPENAI_BASE_URL": provider.url}) as client:
        client.call("fetch")
    urls = [entry.request.url for entry in client.run.ledger.entries]
    assert (urls, len(provider.heard)) == (["tool://mcp/initialize", "tool://mcp/tools/call/fetch"], 1)


def test_a_client_that_sends_all_and_then_closes_its_end_is_answered(tmp_path):
    requests = "".join(
        json.dumps({"id": n, "method": "tools/call", "params": {"name": n}}) + "\n" for n in "ab"
    )
    for live in (True, False):
        with run_in(tmp_path, live=live) as run, run.case():
            output = subprocess.check_output(
                harness.mcp_command(COMMAND), input=requests.encode(), cwd=tmp_path
            )
        assert sorted(text(json.loads(line))[0] for line in output.splitlines()) == ["a", "b"]


def test_a_session_of_an_unmarked_test_is_live_there_and_replayed_in_a_case(tmp_path):
    for live in (True, False):
        with run_in(tmp_path, live=live) as run, connected(tmp_path) as client:
            client.call("unmarked")
            with run.case():
                client.call("look")
    assert (heard(tmp_path)[2:], run.ledger.problems) == (["unmarked"], [])


def test_a_request_between_two_tests_does_not_start_the_server(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    with run_in(tmp_path) as run, connected(tmp_path):
        assert "no test was running" in run.recorder.strays.ledger.problems[0].message
    assert heard(tmp_path) == []


def test_outside_a_run_the_command_is_the_server(tmp_path):
    command = harness.mcp_command(["/bin/sh", "-c", "echo $$ > new; mv new pid"])
    command[4] = "0"  # made by no process, and started by none: it waits until its parent has gone
    script = 'parent=$$; (while kill -0 $parent 2>&-; do sleep 0.01; done; exec "$@") & echo $! > relay'
    subprocess.check_call(["/bin/sh", "-c", script, "sh", *command], cwd=tmp_path, env={})
    wait_until((tmp_path / "pid").exists)
    assert (tmp_path / "pid").read_bytes() == (tmp_path / "relay").read_bytes()


@pytest.mark.parametrize("argv", ["python server.py", [], ["python", 1]])
def test_the_command_must_be_a_list(argv):
    with pytest.raises(UsageError, match="list of texts"):
        harness.mcp_command(argv)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ([sys.executable, "-m", "shop"], ["python", "-m", "shop"]),
        (["/opt/bin/python3.12", "/opt/lib/site-packages/a.py"], ["python", "site-packages/a.py"]),
        (["/usr/bin/npx", "files", "/data"], ["npx", "files", "/data"]),
        (["/project/a/server"], ["/project/a/server"]),
    ],
)
def test_where_a_program_is_installed_is_no_part_of_the_key(command, name):
    assert portable(command, Path("/project")) == name


def test_the_sdk_with_a_lasting_server_replays_on_two_workers(project):
    shutil.copy(SERVER, project.root / "server.py")
    top = """
    import sys, mcp
    from anyio.from_thread import start_blocking_portal
    command, *args = harness.mcp_command([sys.executable, "server.py"])

    @pytest.fixture(scope="session")
    def call():
        client = mcp.Client(mcp.StdioServerParameters(command=command, args=args))
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
            portal.call(client.list_tools)
            yield lambda **arguments: portal.call(client.call_tool, "look", arguments)
    """
    project.suite("return call(id=case.input).content[0].text", top=top, head="def demo(case, call)")
    project.prepare()
    (project.root / "server.py").unlink()
    project.check("-n", "2")
    assert json.loads(project.outputs()["b"])[:2] == ["look", {"id": "b"}]
