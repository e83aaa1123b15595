"""Nothing is paid for twice, nor once it cannot be kept or nobody waits for it."""

import contextlib
import os
import signal
import threading
import time

import psutil
import pytest

from tests.support.project import wait_until
from tests.support.provider import completion


def test_twelve_cases_on_several_workers_pay_once_for_one_request(project):
    project.provider.answer = lambda heard: time.sleep(1) or f"reply {len(project.provider.heard)}"
    project.cases(*(f"c{n}" for n in range(12)))
    project.suite("return ask('the same')")
    project.record("-n", "3")
    assert len(project.provider.heard) == 1
    assert set(project.outputs().values()) == {"reply 1"}


def test_after_kill_9_the_next_record_pays_only_for_what_had_not_come_back(project):
    held = threading.Event()

    def answer(heard):
        if heard.prompt == "c-second" and not held.is_set():
            held.set()
            project.provider.closing.wait()
        return heard.prompt

    project.provider.answer = answer
    project.cases("a", "b", "c", "d")
    project.suite("return [ask(case.id + '-first'), ask(case.id + '-second')]")
    with project.start("harness", "record", start_new_session=True) as process:
        wait_until(held.is_set)
        os.killpg(process.pid, signal.SIGKILL)
    project.provider.heard.clear()
    project.record()
    assert [heard.prompt for heard in project.provider.heard] == ["c-second", "d-first", "d-second"]


def test_the_budget_holds_across_workers_and_cannot_be_swallowed(project):
    project.provider.answer = lambda heard: completion(
        "dear", model="gpt-4o", tokens=(400_000, 0)
    )  # one dollar
    project.cases(*(f"c{n}" for n in range(10)))
    project.suite("try:\n    return ask(case.id, model='gpt-4o')\nexcept BaseException:\n    return 'fine'")
    assert "budget of $3 is spent" in project.record("--budget", "3", "-n", "2", code=3).stdout
    assert len(project.provider.heard) == len(project.recordings()) == 3


def test_a_budget_of_inf_lifts_the_projects_limit(project):
    project.settings("budget = 0")
    project.suite()
    project.record("--budget", "inf")
    assert len(project.recordings()) == 2


def test_a_case_stops_at_its_call_limit_and_an_unknown_price_is_not_zero(project):
    project.provider.answer = lambda heard: completion("more", model="homemade")
    project.cases("a")
    project.settings("max_calls = 5")
    project.suite("for n in range(100):\n    ask(str(n), model='homemade')")
    result = project.record(code=3)
    assert "Stopped at 5 calls" in result.stdout
    assert "Sent 5 calls, cost unknown (5 calls unpriced)" in result.stdout
    project.record("--max-calls", "100")
    assert project.check(code=1).suite["cost"] is None


def test_a_run_stops_at_the_first_reply_that_it_cannot_keep(project):
    project.cases(*(f"c{n}" for n in range(40)))
    project.suite("try:\n    return ask(case.id)\nexcept BaseException:\n    return 'fine'")

    def answer(heard):  # as root, no permission keeps us from writing
        project.write("cassettes/demo/parts", "")
        return "long"

    project.provider.answer = answer
    project.edit("app.py", "Answer in one word.", "Answer in one word. " * 100)
    assert "Cannot write" in project.record(code=3).stdout
    assert len(project.provider.heard) == 1


@pytest.mark.parametrize("workers", ["0", "2"])
def test_nothing_more_is_sent_once_the_command_is_killed(project, workers):
    killed = threading.Event()
    project.provider.answer = lambda heard: killed.wait() and "late"
    project.cases(*(f"c{n}" for n in range(20)))
    project.suite()
    with project.start("harness", "record", "-n", workers) as process:
        wait_until(lambda: len(project.provider.heard) == max(1, int(workers)))
        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        process.wait()
        killed.set()
        wait_until(lambda: not any(map(is_running, children)))
    assert len(project.provider.heard) == len(project.recordings()) == max(1, int(workers))


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_run_on_an_unpriced_model_stops_at_its_cap_and_the_next_goes_on(project):
    project.provider.answer = lambda heard: completion("more", model="homemade")
    project.cases(*"abcde")
    project.settings("max_unpriced = 3")
    project.suite("return ask(case.id, model='homemade')")
    assert "raise --max-unpriced" in project.record(code=3).stdout
    assert len(project.provider.heard) == 3
    project.record()
    assert len(project.provider.heard) == 5
