"""A plugin that runs a failed item again cannot turn the gate green."""

import pytest

from harness.recording.problem import Problem
from tests.support.runs import accepted, judged, marked, result, skipped

FIRST = """
seen = set()


def is_first(name):
    is_new = name not in seen
    seen.add(name)
    return is_new and "BREAK" in os.environ


@pytest.mark.replay
def test_marked():
    assert ask("m") and not is_first("marked")
"""
# As pytest-rerunfailures before 16 does, it drops the reports of a try that it repeats.
DROPPING = """
from _pytest.runner import runtestprotocol

def pytest_runtest_protocol(item, nextitem):
    reports = runtestprotocol(item, nextitem=nextitem, log=False)
    if any(report.failed for report in reports):
        reports = runtestprotocol(item, nextitem=nextitem, log=False)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    return True
"""
# As pytest-retry does, it starts again from inside the hook that reports the failure.
NESTING = """
import pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" and call.excinfo:
        item.ihook.pytest_runtest_teardown(item=item, nextitem=None)
        item._initrequest()
        item.ihook.pytest_runtest_setup(item=item)
        item.ihook.pytest_runtest_call(item=item)
        report.outcome, report.longrepr = "passed", None
    return report
"""
BREAK = {"BREAK": "1"}


@pytest.fixture
def with_reruns(project):
    pytest.importorskip("pytest_rerunfailures")
    project.env["PYTEST_ADDOPTS"] = project.env["PYTEST_ADDOPTS"].replace("-p no:rerunfailures", "--reruns 1")
    return project


def test_a_case_that_is_wrong_on_its_first_try_fails_in_every_report(with_reruns):
    project = with_reruns
    project.suite('return ask(case.input) + "!" * is_first(case.id)', top=FIRST)
    project.prepare()
    said = project.pytest("--junitxml=junit.xml", code=1, env=BREAK).stdout
    assert "demo: changed" in said
    assert "3 failed" in said
    assert "An earlier try failed" in (project.root / "junit.xml").read_text()
    assert [test["outcome"] for test in project.check(code=1, env=BREAK).json["tests"]] == ["failed"]


def test_a_miss_on_the_first_try_leaves_no_verdict_on_a_worker(with_reruns):
    project = with_reruns
    project.suite('return ask(case.input + "!" * is_first(case.id))', top=FIRST)
    project.prepare()
    assert "demo: no verdict" in project.pytest("-n", "1", code=3, env=BREAK).stdout


def test_record_and_accept_run_a_new_case_once(with_reruns):
    body = "assert case.id not in seen\nseen.add(case.id)\nreturn ask(case.input)"
    with_reruns.suite(body, top="seen = set()")
    with_reruns.settle()
    assert with_reruns.check().suite["verdict"] == "same"


def test_a_try_counts_though_its_reports_are_dropped_or_never_made(project):
    top = FIRST + "\n\ndef test_unmarked():\n    client.post(URL, json=payload('live'))"
    project.suite('return ask(case.input) + "!" * is_first(case.id)', top=top)
    project.prepare()
    project.write("conftest.py", DROPPING)
    assert "demo: changed" in project.pytest("-k", "not marked", code=1, env=BREAK).stdout
    project.write("conftest.py", NESTING)
    assert "1 failed, 1 passed" in project.pytest("-k", "marked", code=1, env=BREAK).stdout


RIGHT = result("a")
WRONG = result("a", output="other").model_copy(update={"has_failed": True})
MISSED = result("a", problems=[Problem(kind="miss", message="Missed.")])


@pytest.mark.parametrize(
    ("tries", "code"),
    [([RIGHT, RIGHT], 0), ([RIGHT, WRONG], 1), ([RIGHT, skipped("a")], 1), ([WRONG, MISSED, RIGHT], 3)],
)
def test_the_worst_try_counts_in_any_order(tries, code):
    baseline = accepted(RIGHT)
    collected = judged(RIGHT).manifest
    for order in (tries, tries[::-1]):
        assert judged(*order, baseline=baseline, collected=collected).exit_code == code


def test_a_marked_test_is_listed_once():
    failed = marked("failed").model_copy(update={"has_failed": True})
    assert [test.outcome for test in judged(marked("passed"), failed).tests] == ["failed"]
