import asyncio
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import forkserver

import anyio
import httpx
import pytest

from harness.rewrite.secrets.credentials import PLACEHOLDER
from tests.support.in_process import hooks_in_place, running
from tests.support.project import KEY
from tests.support.provider import failure

UPSTREAM = "http://127.0.0.1:1/v1"
needs_posix = pytest.mark.skipif(os.name != "posix", reason="It needs /bin/sh, or fork")


async def by_asyncio(script):
    await (await asyncio.create_subprocess_shell(script)).wait()


def by_multiprocessing(script):
    process = multiprocessing.get_context("spawn").Process(target=subprocess.getoutput, args=(script,))
    process.start()
    process.join()


SPAWNS = {
    "subprocess": lambda script: subprocess.run(script, shell=True),
    "subprocess by posix_spawn": lambda script: subprocess.run(["/bin/sh", "-c", script], close_fds=False),
    "own env": lambda script: subprocess.run(script, shell=True, env={"OPENAI_BASE_URL": UPSTREAM}),
    "env of bytes": lambda script: subprocess.run(script, shell=True, env=os.environb),
    "asyncio": lambda script: asyncio.run(by_asyncio(script)),
    "anyio": lambda script: anyio.run(anyio.run_process, script),
    "os.system": lambda script: os.system(script),
    "os.posix_spawn": lambda script: os.waitpid(
        os.posix_spawn("/bin/sh", ["sh", "-c", script], os.environ), 0
    ),
    "multiprocessing": by_multiprocessing,
}


@needs_posix
@pytest.mark.parametrize("way", SPAWNS)
def test_only_a_cases_children_are_pointed_at_the_proxy(way, tmp_path, monkeypatch):
    def seen(way):
        SPAWNS[way](f'echo "$OPENAI_BASE_URL $NODE_USE_ENV_PROXY" > {tmp_path}/seen')
        return (tmp_path / "seen").read_text().split()

    monkeypatch.setenv("OPENAI_BASE_URL", UPSTREAM)
    monkeypatch.delenv("NODE_USE_ENV_PROXY", raising=False)
    with hooks_in_place(tmp_path) as run:
        with run.case():
            inside = seen(way)
            assert inside == seen("subprocess")
            assert os.environ["OPENAI_BASE_URL"] == UPSTREAM
        assert seen(way) == [UPSTREAM]
    assert inside[0] != UPSTREAM
    assert (inside[0][:17], inside[0][-3:], inside[1]) == ("http://127.0.0.1:", "/v1", "1")


def child_env(**env):
    lines = subprocess.check_output("env", env=env, text=True).splitlines()
    return dict(line.split("=", 1) for line in lines)


def test_a_passthrough_upstream_is_left_alone(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.harness]\npassthrough = ["localhost:1", "own.example:2"]')
    with running(tmp_path):
        env = child_env(OPENAI_BASE_URL=UPSTREAM)
    assert env["OPENAI_BASE_URL"] == UPSTREAM
    assert env["NO_PROXY"] == "localhost:1,127.0.0.1:1,own.example"


def test_a_child_that_calls_nothing_costs_no_server(project):
    project.suite(
        """
        subprocess.run(["true"])
        assert "harness-proxy" in [thread.name for thread in threading.enumerate()]
        return sorted({"harness.intercept.proxy.server"} & set(sys.modules))
        """,
        top="import subprocess, sys",
    )
    project.record()
    assert project.outputs() == {"a": [], "b": []}


NODE = """
const messages = [{role: "system", content: "Answer in one word."}, {role: "user", content: process.argv[2]}];
try {
  const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", {
    method: "POST",
    headers: {authorization: "Bearer " + process.env.OPENAI_API_KEY, "content-type": "application/json"},
    body: JSON.stringify({model: "gpt-4o-mini", messages}),
  });
  console.log((await response.json()).choices[0].message.content);
} catch {
  console.log(process.argv[2].toUpperCase());
}
"""
PYTHON = """
import json, os, sys, urllib.request

messages = [{"role": "system", "content": "Answer in one word."}, {"role": "user", "content": sys.argv[1]}]
request = urllib.request.Request(
    os.environ["OPENAI_BASE_URL"] + "/chat/completions",
    json.dumps({"model": "gpt-4o-mini", "messages": messages}).encode(),
    {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"},
)
try:
    print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
except Exception:
    print(sys.argv[1].upper())
"""


def test_a_node_child_records_and_replays_on_workers(project, provider):
    if (node := shutil.which("node")) is None:
        pytest.skip("node is not installed")
    provider.answer = lambda heard: f"{heard.prompt.upper()} from the model"
    project.write("agent.mjs", NODE)
    call = f"return subprocess.check_output([{node!r}, 'agent.mjs', case.input], text=True).strip()"
    project.suite(call, top="import subprocess")
    project.record()
    assert [heard.headers["authorization"] for heard in provider.heard] == [f"Bearer {KEY}"] * 2
    assert project.check("-n", "2", code=1).suite["calls"] == 2
    assert project.outputs() == {"a": "A from the model", "b": "B from the model"}
    assert not [name for name, content in project.files().items() if KEY.encode() in content]


@pytest.fixture
def ask_child(tmp_path, provider, monkeypatch):
    """Give the answer of a Python child that has recorded the question `a`."""
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    provider.answer = lambda heard: "From the model"

    def ask(question):
        return subprocess.check_output([sys.executable, "-c", PYTHON, question], text=True).strip()

    with running(tmp_path, live=True):
        ask("a")
    return ask


def test_a_child_cannot_swallow_a_miss(tmp_path, provider, ask_child):
    with running(tmp_path) as run:
        assert [ask_child("a"), ask_child("b")] == ["From the model", "B"]
    assert ([problem.kind for problem in run.ledger.problems], len(provider.heard)) == (["miss"], 1)


def test_a_childs_recording_answers_the_same_request_in_process(tmp_path, provider, ask_child):
    with running(tmp_path):
        reply = httpx.post(f"{provider.url}/v1/chat/completions", json=provider.heard[0].json)
    assert (reply.json()["choices"][0]["message"]["content"], len(provider.heard)) == ("From the model", 1)


def test_a_key_that_only_the_child_is_given_is_on_no_file(project, provider):
    provider.answer = lambda heard: failure(400, f"Bad request with {heard.headers['authorization']}")
    project.write("agent.py", PYTHON)
    project.suite(
        """
        env = {"OPENAI_BASE_URL": os.environ["OPENAI_BASE_URL"], "OPENAI_API_KEY": os.environ["OWN"]}
        return subprocess.check_output([sys.executable, "agent.py", case.input], env=env, text=True)
        """,
        top="import subprocess, sys",
    )
    project.record(code=None, env={"OWN": "own-canary"})
    assert (provider.heard[0].headers["authorization"], len(project.recordings())) == ("Bearer own-canary", 2)
    assert not [name for name, content in project.files().items() if b"own-canary" in content]


def test_with_no_seal_a_replayed_child_gets_no_key_that_the_recordings_used(tmp_path, ask_child):
    given = {"OPENAI_API_KEY": KEY, "AGENT_KEY": KEY, "OTHER_API_KEY": "never-sent-0123"}
    with running(tmp_path):
        env = child_env(**given)
    assert [env[name].partition("-for-")[0] for name in given] == [
        PLACEHOLDER,
        PLACEHOLDER,
        "never-sent-0123",
    ]


@needs_posix
@pytest.mark.parametrize("sealed", [True, False])
def test_a_case_does_not_inherit_the_fork_server_of_an_unmarked_test(sealed, tmp_path, provider, ask_child):
    def ask_in_pool():
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            return pool.submit(subprocess.check_output, [sys.executable, "-c", PYTHON, "a"]).result()

    forkserver._forkserver._stop()  # an earlier test's has another environment
    with hooks_in_place(tmp_path, sealed=sealed) as run:
        ask_in_pool()
        with run.case() as ledger:
            ask_in_pool()
        assert (ledger.calls, ledger.problems, len(provider.heard)) == (1, [], 2)
        assert ask_in_pool() == b"From the model\n"
    assert len(provider.heard) == 3
