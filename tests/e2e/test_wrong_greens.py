"""Ways in which a change, an outage or a live call could pass unseen."""

from tests.support.project import KEY
from tests.support.provider import Reply, failure, stream

MARKED = """
import httpx, pytest
from app import *

def is_spam(text):
    try:
        return ask(text) == "SPAM"
    except httpx.HTTPError:
        return False

@pytest.mark.replay
def test_swallows():
    assert not is_spam("hello")

@pytest.mark.replay(outage=True)
def test_means_to():
    assert not is_spam("outage")
"""


def test_a_marked_test_that_passes_on_an_outage_is_asked_again_unless_it_meant_to(project):
    project.write("test_spam.py", MARKED)
    project.provider.answer = lambda heard: failure(503)
    project.record_once(code=3)
    project.provider.answer = lambda heard: "SPAM"
    project.record()
    assert [heard.prompt for heard in project.provider.heard] == ["hello", "outage", "hello"]
    assert "1 failed, 1 passed" in project.pytest(code=1).stdout


def test_a_marker_that_a_conftest_adds_counts_and_a_failure_shows_no_key(project):
    hook = "def pytest_collection_modifyitems(items):\n    for item in items: item.add_marker('replay')"
    project.write("conftest.py", hook)
    project.write(
        "test_it.py", "from app import *\ndef test_it(): assert ask('a') == os.environ['OPENAI_API_KEY']"
    )
    project.pytest(env=project.keys, code=3)
    assert project.provider.heard == []
    project.record_once()
    project.harness("check", "--junitxml", "junit.xml", env=project.keys, code=1)
    assert KEY[-12:] not in (project.root / "junit.xml").read_text()


def test_work_that_a_test_leaves_to_a_thread_never_goes_live(project):
    project.write(
        "test_it.py",
        """
        import queue, threading, time, pytest
        from app import ask

        jobs, go = queue.Queue(), threading.Event()
        work = lambda: [time.sleep(0.2) or ask(job) for job in iter(jobs.get, 0)]
        threading.Thread(target=work, daemon=True).start()

        @pytest.mark.replay
        def test_leaves_work():
            jobs.put("queued")
            threading.Thread(target=lambda: threading.Event().wait(0.3) or ask("timed")).start()
            test_leaves_work.late = threading.Thread(target=lambda: go.wait() and ask("late"), daemon=True)
            test_leaves_work.late.start()

        def test_unmarked():
            go.set()
            test_leaves_work.late.join()
            time.sleep(0.5)
        """,
    )
    said = project.pytest(env=project.keys, code=3).stdout
    assert "no recording" in said
    assert "left running" in said
    assert project.provider.heard == []
    project.record_once()
    assert len(project.recordings("test_leaves_work")) == 2


def test_an_outage_in_a_wide_fixture_gives_no_verdict(project):
    top = """
        @pytest.fixture(scope="session")
        def prior():
            return 0.0 if client.post(URL, json=payload("prior")).is_error else 1.0
    """
    project.provider.answer = lambda heard: failure(503)
    project.suite("return prior", top=top, head="def demo(case, prior)")
    project.record_once(code=3)
    assert "got no answer (server_error)" in project.accept(code=3).stdout


def test_settings_cannot_hide_a_suite_and_neither_its_decorators_nor_its_types_are_lost(project):
    top = """
        from dataclasses import make_dataclass
        from unittest import mock
        Verdict = make_dataclass(os.environ.get("VERDICT", "Approve"), ["reason"])
    """
    project.suite("return Verdict(os.environ['WHY'])", top=top)
    decorators = (
        "@pytest.mark.skipif(False, reason='')\n@mock.patch.dict(os.environ, WHY='patched')\n@harness.suite"
    )
    project.edit("tests/test_demo.py", "@harness.suite", decorators)
    project.write("pytest.ini", "[pytest]\naddopts = -m 'not skipif'")
    project.prepare()
    assert project.outputs()["a"] == {"<type>": "Approve", "reason": "patched"}
    project.check(env={"VERDICT": "Reject"}, code=1)
    project.write("test_other.py", "")
    project.write("pytest.ini", "[pytest]\naddopts = --ignore tests")
    project.accept(code=1)
    assert (project.root / "baselines/demo.json").exists()


def test_an_apps_own_traffic_is_not_taken_for_telemetry_or_a_token(project):
    def answer(heard):
        return (
            stream([b'data: {"token": "Refunding"}\n\n'])
            if "chat" in heard.path
            else Reply({"to": heard.path})
        )

    project.provider.answer = answer
    project.cases("a")
    paths = ["/v1/logs", "/v1/sessions/1/chat", "/messages?key=order-001", "/messages?key=order-002"]
    project.suite(f"return [client.post(URL.split('/v1')[0] + p, json={{'q': 1}}).text for p in {paths}]")
    project.record_once()
    output = project.check(code=1).cases["a"]["output"]
    assert all(part in text for part, text in zip(["logs", "Refunding", "001", "002"], output, strict=True))


def test_one_more_record_heals_a_failed_token_exchange_and_an_outage_that_only_some_retried(project):
    def answer(heard):
        if len([earlier for earlier in project.provider.heard if earlier.path == heard.path]) == 1:
            return failure(503)
        return Reply({"access_token": "a-fresh-token"}) if "token" in heard.path else "fine"

    project.provider.answer = answer
    project.cases("token", "once", "twice")
    project.suite(
        """
        if case.id == "token":
            return client.post(URL + "/token").raise_for_status().status_code
        first = client.post(URL, json=payload("shared"))
        return ask("shared") if first.is_error and case.id == "twice" else first.status_code
        """
    )
    project.record_once(code=3)
    project.record()
    assert project.outputs() == {"token": 200, "once": 200, "twice": 200}


def test_record_does_not_pay_for_what_a_stage_holds(project):
    project.suite()
    project.harness("rebuild", "demo")
    project.record_once()
    assert len(project.provider.heard) == len(project.recordings()) == 2


def test_a_warm_pools_call_is_its_cases_and_a_call_at_exit_is_stopped(project):
    top = """
        import atexit
        from concurrent.futures import ThreadPoolExecutor

        POOL = ThreadPoolExecutor(1)
        POOL.submit(int).result()
        atexit.register(ask, "at exit")
    """
    project.cases("a")
    project.suite("POOL.submit(lambda: time.sleep(0.3) or httpx.post(URL, json=payload('pooled')))", top=top)
    result = project.pytest(env=project.keys, code=3)
    assert "1 request has no recording" in result.stdout
    assert "as the process was ending" in result.stderr
    assert project.provider.heard == []


def test_a_receipt_from_before_an_edit_is_not_merged(project):
    project.suite("return 1")
    project.prepare()
    project.commit()
    project.check("--shard", "1/1", "--receipt", "shard.json")
    project.suite("return 2")
    assert "other edits" in project.check("--merge", "shard.json", code=2).stderr
