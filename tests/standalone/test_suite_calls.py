"""A suite's name gives a block or a program that suite's model calls."""

import contextlib
import copy
import shutil
import socket
import sys
import uuid
from contextlib import closing

import httpx
import pytest

import harness
from harness.models import Request
from harness.recording.ledger import Entry
from harness.recording.serving import NoRecording
from harness.settings import Project
from harness.standalone import command, suite_calls
from harness.standalone.run import StandaloneRun
from harness.store.cassettes import Cassettes
from tests.support.project import KEY, UserProject, wait_until
from tests.support.provider import Provider, Reply

MASK = r"mask=[r'(?<=Ticket )[0-9a-f-]{36}', r'order \d+'],"
BODY = """
client.get(URL.replace("chat/completions", "customer"))
first = ask(f"Ticket {uuid.uuid4()}: {case.input}")
return [ask(f"Shorten: {first}"), ask("Say hello"), ask(f"Where is order {len(case.input)}?")][1:]
"""
SERVER = """
from fastapi import FastAPI
from app import ask
import uuid

ask("Warm up")
api = FastAPI()

@api.get("/")
def answer(text: str):
    return ask(f"Ticket {uuid.uuid4()}: {text}")
"""
ORDERS = {"Where is order 6?": "Shipped.", "Where is order 11?": "Lost."}
CLIENT = httpx.Client(verify=False, trust_env=False, timeout=60)


def answer(heard):
    if heard.method == "GET":
        return Reply({})
    return ORDERS.get(heard.prompt, f"Re {heard.prompt}")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    with closing(Provider()) as provider:
        provider.answer = answer
        project = UserProject(tmp_path_factory.mktemp("suite") / "project", provider)
        project.cases("refund", "late parcel")
        project.suite(BODY, top="import uuid\nask('Warm up')", options=MASK)
        project.settle()
        yield project


@pytest.fixture
def project(recorded, tmp_path, monkeypatch):
    project = copy.copy(recorded)
    project.root = shutil.copytree(recorded.root, tmp_path / "project")
    project.provider.heard.clear()
    monkeypatch.chdir(project.root)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    return project


def ask(project, text):
    messages = [{"role": "system", "content": "Answer in one word."}, {"role": "user", "content": text}]
    reply = CLIENT.post(
        f"{project.provider.url}/v1/chat/completions",
        json={"model": "gpt-4o-mini", "messages": messages},
        headers={"authorization": f"Bearer {KEY}"},
    )
    return reply.json()["choices"][0]["message"]["content"]


def converse(project, text):
    """Its second turn holds the id that the first one's reply gave back."""
    ticket = f"Ticket {uuid.uuid4()}: {text}"
    assert ask(project, ticket) == f"Re {ticket}"
    assert ask(project, f"Shorten: Re {ticket}") == f"Re Shorten: Re {ticket}"


def test_every_cases_calls_are_given_any_number_of_times_and_nothing_else_is(project):
    with harness.replay("demo") as run:
        for _ in range(suite_calls._CALLS_BEFORE_AFRESH):
            converse(project, "refund")
            assert ask(project, "Say hello") == "Re Say hello"
        converse(project, "late parcel")
        assert {question: ask(project, question) for question in ORDERS} == ORDERS
        assert ask(project, "Warm up") == "Re Warm up"
    assert len(run._run.scope.mapping.bindings.back.pairs) <= suite_calls._CALLS_REMEMBERED

    with pytest.raises(harness.ReplayError) as raised, harness.replay("demo"):
        with contextlib.suppress(Exception):
            ask(project, f"Ticket {uuid.uuid4()}: refunds")
        CLIENT.get(f"{project.provider.url}/v1/customer")
    assert "+ Ticket <masked>: refunds" in str(raised.value)
    assert "needs its own reply" in str(raised.value)
    assert project.provider.heard == []


def test_a_mask_that_the_suite_no_longer_has_hides_nothing(project):
    project.edit("tests/test_demo.py", r", r'order \d+'", "")
    with pytest.raises(harness.ReplayError, match="order 99"), harness.replay("demo"):
        converse(project, "refund")
        ask(project, "Where is order 99?")


def test_a_suite_that_cannot_be_collected_is_named(project, capsys):
    project.write("tests/test_demo.py", "import not_installed")
    with pytest.raises(harness.ReplayError), harness.replay("demo"):
        assert ask(project, "Say hello") == "Re Say hello"
        converse(project, "refund")
    assert "any mask= of its own is not in use" in capsys.readouterr().err


def test_recording_pays_only_for_what_is_new_leaves_the_gate_alone_and_outlasts_prune(project):
    def script():
        converse(project, "refund")
        for text in ("Say hello", "Say hello", "Say goodbye"):
            ask(project, text)

    before = project.files("cassettes")
    with harness.replay("demo", record=True):
        script()
    assert [heard.prompt for heard in project.provider.heard] == ["Say hello", "Say goodbye"]
    assert {name: text for name, text in project.files("cassettes").items() if "/runs/" not in name} == before
    project.check()

    project.write("script.py", "import harness\nwith harness.replay('demo'): pass")
    project.cases("late parcel")
    project.accept()
    assert "Deleted 4 unused recordings" in project.harness("prune", "--cold").stdout
    with harness.replay("demo"):
        script()
    assert len(project.provider.heard) == 2


def test_a_server_is_an_offline_demo_that_tells_of_a_miss_at_once(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with socket.socket() as probe:
            return demo.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0

    project.write("server.py", SERVER)
    uvicorn = [sys.executable, "-m", "uvicorn", "server:api", f"--port={port}", "--log-level=critical"]
    with project.start("harness", "run", "demo", "--", *uvicorn) as demo:
        try:
            wait_until(is_up)
            for text in ("refund", "late parcel", "refund"):
                assert CLIENT.get(f"http://127.0.0.1:{port}/?text={text}").json().endswith(text)
            assert CLIENT.get(f"http://127.0.0.1:{port}/?text=refunds").status_code == 500
            assert any("+ Ticket <masked>: refunds" in line for line in demo.stderr)
        finally:
            demo.terminate()
            demo.communicate()
    assert demo.returncode == 3
    assert project.provider.heard == []


def test_a_program_may_repeat_its_own_model_calls_without_end(project):
    with harness.replay("own", record=True):
        ask(project, "Say more")
    ledger = command.TellingLedger("own", most_kept=10)
    run = StandaloneRun(Project.at(project.root), "own", record=False, ledger=ledger, is_command=True)
    run.session._wants_seal = False
    with run.open():
        assert {ask(project, "Say more") for _ in range(100)} == {"Re Say more"}
    assert run.problems == []


def test_a_servers_misses_leave_nothing_that_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "_MOST_REMEMBERED", 5)
    told, store = [], Cassettes(Project.at(tmp_path)).store("demo")
    ledger = command.TellingLedger("demo", most_kept=0, on_problem=told.append)
    for number in range(50):
        entry = Entry(store, store.identify(Request("GET", f"http://shop.test/{number}", {}, b"")))
        ledger.add(entry)
        miss = NoRecording(entry)
        ledger.note(miss.problem, miss.identity)
    assert len(told) == ledger.missed == 50
    assert len(ledger._asked) + len(ledger._refusals) <= 5
