"""`harness.replay`, in this process, with real clients."""

import asyncio
import contextlib
import gc
import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
import urllib.request
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import httpx
import openai
import pytest
import requests

import harness
from harness.errors import UsageError
from tests.support.project import KEY
from tests.support.provider import Reply, accept_waiting_connections, completion, failure

TOKEN = "Zq8mW3xT7vK1pL5nR9dY2hB6cF4jS0gU"
CLIENT = httpx.Client(verify=False)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    return tmp_path


def payload(text):
    return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}


def ask(provider, text, **options):
    reply = CLIENT.post(f"{provider.url}/v1/chat/completions", json=payload(text), **options)
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


def recording(name="notes"):
    accept_waiting_connections()
    return harness.replay(name, record=True)


def stored(root):
    return b"\n".join(path.read_bytes() for path in root.rglob("*") if path.is_file())


def test_a_block_is_recorded_once_and_replayed_again_and_again(provider, capsys):
    for _ in range(2):
        with recording():
            assert ask(provider, "hello") == "HELLO"
    first, second = capsys.readouterr().err.splitlines()
    assert first.startswith("harness: Sent 1 call, cost $0.0") and "cassettes/notes/runs/" in first
    assert second == "harness: Sent no calls."
    for _ in range(3):
        with harness.replay("notes") as run:
            assert ask(provider, "hello") == "HELLO"
            assert run.calls == harness.calls()
        assert [call.text for call in run.calls] == ["HELLO"]
    assert len(provider.heard) == 1


def test_an_edited_prompt_is_told_with_its_diff_though_the_code_caught_it(provider):
    with recording():
        ask(provider, "Give one score per article")
    with (
        pytest.raises(harness.ReplayError) as raised,
        harness.replay("notes"),
        contextlib.suppress(BaseException),
    ):
        ask(provider, "Give two scores per article")
    assert "- Give one score per article" in str(raised.value)
    assert "+ Give two scores per article" in str(raised.value)
    assert 'harness.replay("notes", record=True)' in str(raised.value)
    assert len(provider.heard) == 1


@pytest.mark.parametrize("after", [SystemExit(0), ValueError("what the code made of it")])
def test_a_miss_outranks_how_the_block_then_ends(provider, after):
    with pytest.raises(harness.ReplayError, match="Nothing is recorded yet"), harness.replay("notes"):
        with contextlib.suppress(Exception):
            ask(provider, "hello")
        raise after


def test_a_loop_that_retries_for_ever_is_ended(provider):
    with pytest.raises(harness.ReplayError), harness.replay("notes"):
        while True:
            with contextlib.suppress(Exception):
                ask(provider, "hello")
            time.sleep(60)


def test_the_blocks_own_exception_passes_through():
    with pytest.raises(ZeroDivisionError), harness.replay("notes"):
        raise ZeroDivisionError


def test_a_thread_that_the_block_leaves_running_does_not_go_live(provider):
    def late():
        time.sleep(0.1)
        with contextlib.suppress(Exception):
            ask(provider, "late")

    with pytest.raises(harness.ReplayError), harness.replay("notes"):
        threading.Thread(target=late).start()
    assert provider.heard == []


def test_nor_does_a_task(provider):
    async def late():
        await asyncio.sleep(0.1)
        with contextlib.suppress(Exception):
            ask(provider, "late")

    async def main():
        async with harness.replay("notes"):
            return asyncio.create_task(late())

    with pytest.raises(harness.ReplayError):
        asyncio.run(main())
    assert provider.heard == []


def test_async_code_may_use_either_kind_of_block(provider):
    client = openai.AsyncOpenAI(base_url=f"{provider.url}/v1", api_key=KEY)

    async def both():
        replies = await asyncio.gather(*(client.chat.completions.create(**payload(text)) for text in "ab"))
        return [reply.choices[0].message.content for reply in replies]

    async def main():
        async with recording():
            assert await both() == ["A", "B"]
        with harness.replay("notes"):
            assert await both() == ["A", "B"]
        async with harness.replay("notes") as run:
            assert await both() == ["A", "B"]
        return run

    assert len(asyncio.run(main()).calls) == len(provider.heard) == 2


def test_a_block_records_on_any_thread(provider):
    def work():
        with recording():
            return ask(provider, "hello")

    with ThreadPoolExecutor() as pool:
        assert pool.submit(work).result() == "HELLO"


def test_a_client_serves_before_between_and_after_blocks(provider):
    url, session = f"{provider.url}/v1/chat/completions", requests.Session()

    def ask_all(text):
        request = urllib.request.Request(url, json.dumps(payload(f"{text} 3")).encode())
        ask(provider, f"{text} 1")
        session.post(url, json=payload(f"{text} 2")).raise_for_status()
        urllib.request.urlopen(request).read()

    for _ in range(2):
        ask_all("live")
        with recording():
            ask_all("kept")
        with harness.replay("notes") as run:
            ask_all("kept")
        assert len(run.calls) == 3
    ask_all("live")
    assert [heard.prompt[:4] for heard in provider.heard] == ["live"] * 3 + ["kept"] * 3 + ["live"] * 6


def test_replay_needs_no_key_and_leaves_none(provider, root, monkeypatch):
    def hello():
        return openai.OpenAI(base_url=f"{provider.url}/v1").chat.completions.create(**payload("hello"))

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with recording():
        hello()
    monkeypatch.delenv("OPENAI_API_KEY")
    with harness.replay("notes"):
        assert hello().choices[0].message.content == "HELLO"
    assert "OPENAI_API_KEY" not in os.environ
    assert KEY.encode() not in stored(root)


def test_nothing_keeps_a_block_that_has_ended():
    with harness.replay("notes") as run:
        recorder = weakref.ref(run._run.session.recorder)
    del run
    gc.collect()
    assert recorder() is None


def test_a_secret_that_shows_late_is_swept_out_though_the_block_raises(provider, root):
    with pytest.raises(ZeroDivisionError), recording():
        ask(provider, f"is {TOKEN} good?")
        assert TOKEN.encode() in stored(root)
        ask(provider, "hello", headers={"authorization": f"Bearer {TOKEN}"})
        raise ZeroDivisionError
    assert TOKEN.encode() not in stored(root)


def test_a_token_that_one_block_is_handed_stays_out_of_the_next_ones_files(provider, root):
    provider.answer = lambda heard: Reply({"api_key": TOKEN}) if heard.method == "GET" else "Fine."

    def cells(record):
        with harness.replay("first", record=record):
            token = CLIENT.get(f"{provider.url}/account").json()["api_key"]
        with harness.replay("second", record=record):
            ask(provider, f"Is {token} good?")
            CLIENT.get(f"{provider.url}/orders", headers={"authorization": f"Bearer {token}"})

    cells(True)
    assert TOKEN.encode() not in stored(root)
    cells(False)
    harness.standalone.block._earlier_secrets.clear()  # as in a new process
    cells(False)
    assert len(provider.heard) == 3


@pytest.mark.parametrize(
    ("setting", "words"), [("max_calls = 2", "Stopped at 2 calls"), ("budget = 0.2", "spent")]
)
def test_recording_keeps_to_the_projects_limits(provider, root, setting, words):
    (root / "pyproject.toml").write_text(f"[tool.harness]\n{setting}\n")
    provider.answer = lambda _: completion("Dear.", tokens=(1_000_000, 1))
    with pytest.raises(harness.ReplayError, match=words), recording():
        for number in range(9):
            with contextlib.suppress(Exception):
                ask(provider, f"question {number}")
    assert len(provider.heard) == 2
    with recording():  # each run has a budget of its own
        ask(provider, "one more")


def test_an_outage_is_no_success_and_is_asked_again(provider, capsys):
    provider.answer = lambda _: failure(500)
    with (
        pytest.raises(harness.ReplayError, match="server_error"),
        recording(),
        contextlib.suppress(Exception),
    ):
        ask(provider, "hello")
    with harness.replay("notes"), pytest.raises(httpx.HTTPStatusError):
        ask(provider, "hello")
    assert "went unanswered when it was recorded" in capsys.readouterr().err
    provider.answer = lambda _: "Back."
    with recording():
        assert ask(provider, "hello") == "Back."


def test_a_live_effect_never_follows_a_replayed_write(provider):
    provider.answer = lambda _: Reply({})

    def record(*paths):
        provider.heard.clear()
        with recording():
            for path in paths:
                CLIENT.post(f"{provider.url}/{path}")
        return [heard.path for heard in provider.heard]

    record("order")
    with pytest.raises(harness.ReplayError, match="Record once more"):
        record("order", "pay")
    assert provider.heard == []
    assert record("order", "pay") == ["/order", "/pay"]
    assert record("order", "pay") == []


def test_a_reply_from_after_a_write_that_is_now_left_out_is_no_success(provider):
    provider.answer = lambda _: Reply({})
    with recording():
        CLIENT.post(f"{provider.url}/pay")
        CLIENT.get(f"{provider.url}/balance")
    with pytest.raises(harness.ReplayError, match="after other writes"), harness.replay("notes"):
        CLIENT.get(f"{provider.url}/balance")


def test_a_block_inside_a_block_stops_and_harms_nothing(provider):
    with recording():
        with pytest.raises(UsageError, match="another block"), harness.replay("inner"):
            pass
        ask(provider, "hello")
    with harness.replay("notes"):
        assert ask(provider, "hello") == "HELLO"


@pytest.mark.parametrize(
    "name", ["", "..", "../up", "a/b", "a\\b", "/tmp", "_shared", ".git", "a\n", "x" * 300, None]
)
def test_a_name_that_is_no_folders_is_refused(name):
    with pytest.raises(UsageError, match="cannot name recordings"):
        harness.replay(name, record=True)


def test_a_text_does_not_pass_for_true():
    with pytest.raises(UsageError, match="True or False"):
        harness.replay("notes", record="0")


def test_the_project_is_found_from_a_folder_inside_it(provider, root, monkeypatch):
    (root / "notebooks").mkdir()
    monkeypatch.chdir(root / "notebooks")
    with recording():
        ask(provider, "hello")
    assert len(list(root.glob("cassettes/notes/runs/*.json"))) == 1


def test_a_process_pool_that_is_older_than_the_block_is_refused(provider):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(int).result()
        refused = pytest.raises(harness.ReplayError, match="older than this block")
        with refused, harness.replay("notes"), contextlib.suppress(Exception):
            pool.submit(urllib.request.urlopen, provider.url).result()
    assert provider.heard == []


def test_what_outlasts_a_block_is_named(provider, capsys):
    async def leave_things_running():
        with recording():
            task = asyncio.create_task(asyncio.sleep(60), name="poller")
            child = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
            request = CLIENT.build_request(
                "POST", f"{provider.url}/v1/chat/completions", json=payload("hello") | {"stream": True}
            )
            reply = CLIENT.send(request, stream=True)
        task.cancel(), child.communicate(b"\n"), reply.close()

    asyncio.run(leave_things_running())
    told = capsys.readouterr().err
    assert "is live: poller" in told and "Still running: " in told and "not read to its end" in told


def test_a_child_is_named_only_by_the_block_that_left_it(capsys):
    with harness.replay("notes"):
        child = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    with harness.replay("notes"):
        subprocess.run([sys.executable, "-c", ""], check=True)
    child.communicate(b"\n")
    assert capsys.readouterr().err.count("Still running: ") == 1
