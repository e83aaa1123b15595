"""Streams, threads, fixtures and failures are recorded whole."""

import gzip
import json
import socket

import pytest

from tests.support.project import wait_until
from tests.support.provider import Reply, completion, events, stream

STREAMING = """
def chunks(text, most=None):
    seen = []
    with client.stream("POST", URL, json=payload(text, stream=True)) as response:
        for chunk in response.iter_bytes():
            seen.append(chunk.decode())
            if os.environ.get("ARRIVED"):
                open(os.environ["ARRIVED"], "w").close()
            if len(seen) == most:
                break
    return seen
"""


def test_a_stream_arrives_as_it_is_sent_and_replays_in_the_same_chunks(project, tmp_path):
    arrived = tmp_path / "arrived"

    def one_at_a_time():
        for chunk in events("né", "e"):
            arrived.unlink(missing_ok=True)
            yield chunk
            wait_until(arrived.exists)  # never, if the recorder holds chunks back

    project.provider.answer = lambda heard: stream(one_at_a_time())
    project.cases("a")
    project.suite("return chunks(case.input)", top=STREAMING)
    project.record_once(env={"ARRIVED": str(arrived)})
    assert project.check(code=1).cases["a"]["output"] == [chunk.decode() for chunk in events("né", "e")]


def test_a_stream_that_stays_open_does_not_hang_and_reading_further_is_a_miss(project):
    def stays_open():
        yield events("a")[0]
        project.provider.closing.wait()

    project.provider.answer = lambda heard: stream(stays_open())
    project.cases("a")
    project.suite("return len(chunks(case.input, most=1))", top=STREAMING)
    project.prepare()
    project.suite("return ''.join(chunks(case.input))", top=STREAMING)
    assert "recorded only in part" in project.check(code=3).stderr
    project.provider.answer = lambda heard: "whole"
    project.record_once(code=3)
    project.record()
    assert project.outputs()["a"].endswith("[DONE]\n\n")


def test_failed_and_cancelled_calls_replay_as_they_happened(project):
    def answer(heard):
        if heard.prompt == "cut":
            return stream(events("a", "b")[:1], cut=True)
        project.provider.closing.wait()
        return "late"

    project.provider.answer = answer
    project.cases("cut", "timeout", "connect", "gives-up")
    body = """
        try:
            if case.id == "cut":
                return chunks("cut")
            if case.id == "timeout":
                return client.post(URL, json=payload("timeout"), timeout=0.2)
            if case.id == "connect":
                return client.post(os.environ["CLOSED"] + "/v1/chat/completions", json=payload("connect"))
            return await asyncio.wait_for(ask_async("gives-up"), None if os.environ.get("PATIENT") else 1)
        except (httpx.HTTPError, TimeoutError) as error:
            return type(error).__name__
    """
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        project.env["CLOSED"] = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        project.suite(body, top=STREAMING, head="async def demo(case)")
        project.record_once(code=3)
    live = project.outputs()
    cases = project.check(code=1).cases
    assert {name: (case["output"], case["cause"]) for name, case in cases.items()} == {
        "cut": ("RemoteProtocolError", "cut_stream"),
        "timeout": ("ReadTimeout", "timeout"),
        "connect": ("ConnectError", "connect"),
        "gives-up": ("TimeoutError", "timeout"),
    }
    assert project.outputs() == live
    assert "gave up on this call" in project.check("-k", "gives", env={"PATIENT": "1"}, code=3).stderr


def test_compressed_bodies_are_stored_readable_and_binary_ones_intact(project):
    packed = Reply(
        gzip.compress(json.dumps(completion("unpacked").body).encode()), headers={"content-encoding": "gzip"}
    )
    binary = Reply(bytes(range(256)), headers={"content-type": "application/octet-stream"})
    project.provider.answer = lambda heard: binary if heard.method == "GET" else packed
    project.cases("a")
    project.suite("return [ask('x'), client.get(URL + '/image').content.hex()]")
    project.record_once()
    assert project.check(code=1).cases["a"]["output"] == ["unpacked", bytes(range(256)).hex()]
    assert any(b"unpacked" in content for content in project.files("cassettes").values())


def test_fifty_calls_on_eight_threads_each_get_their_own_reply(project):
    project.cases("a")
    project.suite(
        "return list(ThreadPoolExecutor(8).map(ask, [f'q{n}' for n in range(50)]))",
        top="from concurrent.futures import ThreadPoolExecutor",
    )
    project.record_once()
    assert len(project.recordings()) == 50
    assert project.check(code=1).cases["a"]["output"] == [f"Q{n}" for n in range(50)]


def test_imports_and_wide_fixtures_belong_to_no_row_and_late_requests_to_their_own(project):
    project.write(
        "conftest.py",
        """
        import pytest
        from app import ask

        @pytest.fixture(scope="session")
        def corpus():
            yield ask("corpus")
            ask("goodbye")
        """,
    )
    project.write("tests/test_0_unmarked.py", "def test_first_to_ask(corpus): assert corpus == 'CORPUS'")
    project.cases("thread", "task", "quiet")
    project.suite(
        """
        async def later():
            await asyncio.sleep(0.2)
            await ask_async("late task")
        if case.id == "thread":
            threading.Thread(target=lambda: time.sleep(0.3) or ask("late thread")).start()
        if case.id == "task":
            TASKS.append(asyncio.create_task(later()))
        return [GREETING, corpus]
        """,
        top="GREETING, TASKS = ask('import'), []",
        head="async def demo(case, corpus)",
    )
    project.prepare()
    assert (len(project.recordings("_shared")), len(project.recordings())) == (3, 2)
    assert {name: case["calls"] for name, case in project.check().cases.items()} == {
        "thread": 1,
        "task": 1,
        "quiet": 0,
    }
    project.pytest()
    project.pytest("-n", "2", "-k", "quiet or task")
    assert len(project.provider.heard) == 5


def test_the_proof_prints_the_mask_that_fixes_a_volatile_prompt(project):
    project.provider.answer = lambda heard: "fine"
    project.cases("a")
    project.suite(
        "return ask(f'Today is {datetime.date.today()}, run {uuid.uuid4()} in {tempfile.mktemp(dir=TMP)}')",
        top="import datetime, tempfile, uuid\nTMP = '/tmp'",
    )
    said = project.record(code=3).stdout
    assert "messages[1].content" in said
    project.settings(next(line for line in said.splitlines() if "mask = " in line).strip())
    project.settle()
    assert len(project.provider.heard) == 1


def test_now_fixes_the_clock(project):
    project.cases("a")
    project.suite(
        "return ask(str(datetime.datetime.now()))", top="import datetime", options="now='2026-09-02T08:00Z'"
    )
    project.prepare()
    assert project.check(env={"TZ": "Asia/Tokyo"}).cases["a"]["output"] == "2026-09-02 08:00:00"


def test_a_new_rule_works_offline_unless_it_merges_different_recordings(project):
    project.suite()
    project.prepare()
    project.suite("return ask(case.input, n=1)")
    project.check(code=3)
    project.settings('ignore_fields = ["n"]')
    project.check()
    project.suite("return [ask(case.input + '1'), ask(case.input + '2')]")
    project.record_once()
    project.settings("mask = ['[12]$']")
    assert "would merge recordings" in project.check(code=3).stderr


def test_record_names_the_cases_that_depend_on_order(project):
    project.cases("first", "second")
    project.suite("return memo('one question')", top="import functools\nmemo = functools.cache(ask)")
    assert "first, second:\n    It depends on the order" in project.record(code=3).stdout


def test_prune_lists_what_a_deleted_test_used_and_spares_what_did_not_run(project):
    project.cases(*(f"c{n}" for n in range(3)))
    project.suite()
    marked = "import pytest\nfrom app import ask\n@pytest.mark.replay\ndef test_{0}(): ask('{0}')"
    project.write("tests/test_gone.py", marked.format("gone"))
    project.write("tests/test_skipped.py", marked.format("skipped"))
    project.write("cassettes/test_other/of_another_tool.json", "{}")
    project.record_once()
    before = project.files("cassettes")
    project.harness("prune", "-k", "c1", code=2)
    deselecting = project.env["PYTEST_ADDOPTS"] + " --deselect tests/test_demo.py::demo[c1]"
    project.harness("prune", env={"PYTEST_ADDOPTS": deselecting})
    (project.root / "tests/test_gone.py").unlink()
    project.edit("tests/test_skipped.py", "def test", "@pytest.mark.skip\ndef test")
    assert "cassettes/test_gone/" in project.harness("prune", "--dry-run").stdout
    assert project.files("cassettes") == before
    assert "Deleted 1 unused recording" in project.harness("prune").stdout
    assert {name.split("/")[1] for name in before.keys() - project.files("cassettes").keys()} == {"test_gone"}


def test_the_proof_prints_the_line_that_ignores_a_varying_header(project):
    project.suite(
        "return client.post(URL, json=payload(case.id), headers={'X-Run': os.urandom(4).hex()}).status_code"
    )
    line = 'ignore_headers = ["x-run"]'
    assert line in project.record(code=3).stdout
    project.settings(line)
    project.provider.heard.clear()
    project.record()
    assert project.provider.heard == []


def test_a_modules_async_client_under_one_test_client_a_case_records_in_one_go(project):
    pytest.importorskip("fastapi")
    top = """
        import fastapi, openai
        from starlette.testclient import TestClient

        model, api = openai.AsyncOpenAI(), fastapi.FastAPI()

        @api.get("/{text}")
        async def answer(text: str):
            return (await model.chat.completions.create(**payload(text))).choices[0].message.content
    """
    project.cases("a", "b", "c")
    project.suite("with TestClient(api) as web:\n    return web.get('/' + case.id).json()", top=top)
    project.record()
    assert project.outputs() == {"a": "A", "b": "B", "c": "C"}
    assert [len(json.loads(path.read_text())["takes"]) for path in project.recordings()] == [1, 1, 1]
