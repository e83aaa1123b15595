"""Replay is closed: a request with no recording ends the run, whatever the app does about it."""

import json
import re

import pytest

from harness.wire.downloads import MOST_STORED_BYTES
from tests.support.provider import Reply

HIDERS = """
import concurrent.futures, multiprocessing.pool, queue, socket

def politely(text):
    try:
        return ask(text)
    except BaseException:
        return "Sorry, please try again."

def gathered(text):
    async def main():
        return [str(r) for r in await asyncio.gather(ask_async(text), return_exceptions=True)]
    return asyncio.run(main())

def unread_future(text):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(ask, text)

def thread_pool(text):
    with multiprocessing.pool.ThreadPool(2) as pool:
        return pool.map(ask, [text])

def bare_thread(text):
    threading.Thread(target=ask, args=[text]).start()

def waits_on_a_dead_worker(text):
    answers = queue.Queue()
    threading.Thread(target=lambda: answers.put(ask(text))).start()
    return answers.get()

def waits_on_a_dead_task(text):
    async def main():
        answers = asyncio.Queue()
        async def work():
            await answers.put(await ask_async(text))
        task = asyncio.create_task(work())
        return await answers.get()
    return asyncio.run(main())

def retries_for_ever(text):
    while True:
        try:
            return ask(text)
        except BaseException:
            time.sleep(3600)

def spins_for_ever(text):
    while True:
        try:
            return ask(text)
        except BaseException:
            continue
"""


def test_a_miss_ends_the_run_however_the_app_hides_it(project):
    hiders = re.findall(r"^def (\w+)", HIDERS, re.MULTILINE)
    project.cases(*hiders)
    project.suite("return globals()[case.id](case.input)", top=HIDERS)
    project.prepare()
    project.edit("app.py", "one word", "one phrase")
    result = project.check(code=3)
    assert result.suite["verdict"] == "no_verdict"
    assert result.suite["misses"] == len(hiders)
    assert {case["status"] for case in result.cases.values()} == {"no_verdict"}
    assert result.suite["metrics"]["correct"]["value"] is None
    assert result.stderr.count("+ Answer in one phrase.") == 1
    assert "harness rebuild demo" in result.stderr


def test_a_miss_outranks_xfail_and_workers_and_cannot_be_accepted(project):
    project.suite()
    project.prepare()
    before = project.files("baselines")
    project.edit("app.py", "one word", "one phrase")
    project.edit("tests/test_demo.py", "@harness.suite", "@pytest.mark.xfail\n@harness.suite")
    assert "2 failed" in project.pytest("-n", "2", code=3).stdout
    project.accept(code=3)
    assert project.files("baselines") == before
    assert len(project.provider.heard) == 2


@pytest.mark.parametrize("workers", ["0", "2"])
def test_nothing_is_sent_from_a_project_that_has_never_recorded(project, workers):
    project.suite(top="import contextlib\nwith contextlib.suppress(Exception):\n    ask('at import')")
    result = project.pytest("-n", workers, env=project.keys, code=3)
    assert "Nothing is recorded yet" in result.stdout
    assert project.provider.heard == []


def test_a_miss_in_conftest_is_explained(project):
    project.write("conftest.py", "from app import ask\nGREETING = ask('hello')")
    project.suite()
    project.prepare()
    assert len(project.recordings("_shared")) == 1
    project.edit("conftest.py", "hello", "goodbye")
    for result in (project.pytest(code=3), project.check(code=3)):
        assert "+ goodbye" in result.text
        assert "Traceback" not in result.text


def test_each_prompt_model_system_prompt_and_tool_list_has_its_own_reply(project):
    project.provider.answer = lambda heard: f"reply {len(project.provider.heard)}"
    body = """
        system = [{"role": "system", "content": "x"}, {"role": "user", "content": "A"}]
        fields = [{}, {}, {"model": "gpt-4o"}, {"tools": [{}]}, {"messages": system}]
        return {n: ask("B" if n == 1 else "A", **fields[n]) for n in ORDER}
    """
    project.cases("a")
    project.suite(body, top="ORDER = [0, 1, 2, 3, 4]")
    project.prepare()
    assert len(project.recordings()) == 5
    project.suite(body, top="ORDER = [4, 3, 2, 1, 0]")
    assert list(project.check().cases["a"]["output"].values()) == [f"reply {n}" for n in range(1, 6)]
    project.suite(body.replace('"B"', '"B!"'), top="ORDER = [0, 1]")
    project.check(code=3)


def test_takes_replay_in_order_then_repeat_then_miss(project):
    project.provider.answer = lambda heard: str(len(project.provider.heard))
    project.cases("a")
    project.suite("return [ask('same') for _ in range(int(os.environ.get('TIMES', 3)))]")
    project.prepare()
    fourth = project.check(env={"TIMES": "4"}, code=1)
    assert (fourth.cases["a"]["output"], fourth.suite["repeats"]) == (["1", "2", "3", "3"], 1)
    assert "repeated over 50 times" in project.check(env={"TIMES": "54"}, code=3).stderr
    project.record_once(env={"TIMES": "4"})
    assert project.outputs() == {"a": ["1", "2", "3", "4"]}


RAW_CLIENT = """
import socket

def raw(greeting):
    try:
        with socket.create_connection(("127.0.0.1", int(URL.split(":")[2].split("/")[0]))) as connection:
            connection.sendall(greeting)
    except BaseException:
        pass
"""


def test_a_client_that_nothing_intercepts_is_named_and_stopped(project):
    address = f"127.0.0.1:{project.provider.port}"
    project.provider.answer = lambda heard: "ok"
    project.suite(r"raw(b'GET /v1/x HTTP/1.1\r\n\r\n')", top=RAW_CLIENT)
    assert address in project.record(code=3).stdout
    assert address in project.check(code=3).stderr
    assert project.provider.heard == []
    project.settings(f'passthrough = ["localhost:{project.provider.port}"]')
    project.suite(r"raw(b'GET /v1/x HTTP/1.1\r\n\r\n'); return ask('live')", top=RAW_CLIENT)
    project.record()
    assert project.recordings() == []


def test_a_local_database_still_works_and_a_forked_call_is_refused(project):
    top = """
        import socket
        server = socket.create_server(("127.0.0.1", 0))
    """
    body = """
        with socket.create_connection(server.getsockname()) as connection:
            connection.sendall(b"PING")
            with server.accept()[0] as other_end:
                return other_end.recv(4).decode()
    """
    project.suite(body, top=top)
    project.record()
    assert project.outputs() == {"a": "PING", "b": "PING"}
    project.suite(
        "child = get_context('fork').Process(target=ask, args=['x']); child.start(); child.join()",
        top="from multiprocessing import get_context",
    )
    assert "forked process" in project.record(code=3).stdout
    assert project.provider.heard == []


def test_a_download_on_a_cold_cache_is_told_from_a_prompt_change(project):
    project.suite(
        "os.environ.get('COLD') and client.get(URL + '/o200k_base.tiktoken'); return ask(case.input)"
    )
    project.prepare()
    assert "a download, not a prompt change" in project.check(env={"COLD": "1"}, code=3).stderr
    project.provider.answer = lambda heard: "tokens"
    project.record_once(env={"COLD": "1"})
    assert "Deleted 0" in project.harness("prune").stdout
    project.check(env={"COLD": "1"})


def test_a_suites_only_metric_can_be_pending_and_the_changed_output_is_shown(project):
    verdict = json.dumps({"reason": "It is polite.", "score": 1})
    project.provider.answer = lambda heard: verdict if heard.json["model"] == "judge" else "hello"
    judge = "harness.metrics.judge('Is it polite?', model='judge')"
    project.suite(metrics=judge)
    project.prepare()
    assert "judge: 1 (It is polite.)" in project.harness("show", "demo", "a").stdout
    project.suite("return ask(case.input) + ' there'", metrics=judge)
    said = project.harness("check", code=1).stdout
    assert "this is your code. The judge is pending." in said
    assert '+ "hello there"' in said


def test_a_download_that_is_too_large_for_git_is_let_through_by_the_named_setting(project):
    weights = Reply(bytes(MOST_STORED_BYTES + 1))
    project.provider.answer = lambda heard: weights if heard.method == "GET" else "A"
    project.env["HF_ENDPOINT"] = project.provider.url
    fetch = "client.get(os.environ['HF_ENDPOINT'] + '/maker/small/resolve/main/model.onnx')"
    project.suite(f"{fetch}; return ask(case.input)")
    line = "allow_downloads = true"
    assert line in project.record(code=3).stdout
    project.settings(line)
    project.record()
    assert project.recordings("_shared") == []


def test_a_forked_pool_whose_calls_are_refused_does_not_hang(project):
    project.cases("a")
    body = "with get_context('fork').Pool(1) as pool:\n    return pool.map(ask, ['x'])"
    project.suite(body, top="from multiprocessing import get_context")
    assert "forked process" in project.record(code=3).stdout
