"""A check from outside the package adds findings, and can do nothing else to a case."""

import json
import sys

import pytest

import harness
from harness.findings.registry import BUILT_IN_CHECKS
from harness.models import Finding
from harness.report import html, json_output, markdown
from harness.report.case_details import case_details
from tests.support.stories import Story


@pytest.fixture
def story(tmp_path, provider):
    return Story(tmp_path, provider)


def shouting(calls, thresholds):
    for index, call in enumerate(calls):
        if call.text.isupper():
            yield Finding("shouting", f"the reply is <b>{call.text}</b>", index)


def replies_seen(case, output):
    return sum(bool(call.text) for call in harness.calls())


def row_of(receipt):
    return receipt.suites[0].card.rows[0]


def test_its_finding_reaches_the_row_and_the_reports(story):
    story.accept(lambda: story.ask("Hello."))
    receipt = story.run(lambda: story.ask("Hello."), checks=[shouting])
    row = row_of(receipt)
    assert (row.status, row.findings, receipt.exit_code) == ("scored", ["shouting"], 1)
    assert "finding shouting (call 1): the reply is <b>HELLO.</b>" in case_details(receipt.suites[0], row)
    for report in (
        html.render(receipt),
        markdown.render(receipt),
        json.dumps(json_output.check_json(receipt)),
    ):
        assert "shouting" in report
        assert "<b>HELLO" not in report


def test_it_sees_the_apps_calls_and_its_finding_is_placed_among_all(story):
    def app():
        with harness.aside():
            said = story.ask("Play a customer.")
        return story.ask(f"{said}?")

    findings = story.run(app, checks=[shouting]).suites[0].evidence["a"].findings
    assert [(finding.name, finding.call) for finding in findings] == [("shouting", 1)]


def test_only_the_checks_that_are_given_run(story):
    story.script("search", "search", "search")
    assert row_of(story.run(story.agent)).findings == ["tool_loop"]
    assert row_of(story.run(story.agent, checks=[])).findings == []


def test_a_finding_with_the_name_of_a_cause_leaves_the_case_scored(story):
    receipt = story.run(
        lambda: story.ask("Hello."), checks=[lambda *_: [Finding("refusal", "It says no.", 0)]]
    )
    assert (row_of(receipt).status, row_of(receipt).cause) == ("scored", None)


@pytest.mark.parametrize("result", ["Nothing found.", "Nothing found. " * 2001], ids=["short", "long"])
def test_what_it_does_to_the_calls_reaches_no_metric_no_row_and_no_other_check(story, result):
    def vandal(calls, thresholds):
        for call in calls:
            for message in call.messages:
                message.text = ""
            for tool in call.tool_calls:
                tool.arguments["changed"] = True
            call.text, call.failure, call.input_tokens = "", "auth", 10**6
            call.request.body, call.response.status = b"", 500
            call.request.headers.clear()
        calls.clear()
        return []

    def run(checks):
        receipt = story.run(lambda: story.agent(result=result), checks=checks, metrics=[replies_seen])
        return row_of(receipt), case_details(receipt.suites[0], row_of(receipt))

    story.script("search", "search", "search")
    row, told = run(BUILT_IN_CHECKS)
    assert (row.scores, row.findings) == ({"replies_seen": 1}, ["tool_loop"])
    assert run([vandal, *BUILT_IN_CHECKS]) == (row, told)


def test_a_call_of_its_own_is_none_of_the_apps(story):
    def asks_a_model(calls, thresholds):
        return [Finding("opinion", story.ask("Was that kind?"))]

    row = row_of(story.run(lambda: story.ask("Hello."), checks=[asks_a_model], metrics=[replies_seen]))
    assert (row.scores, row.findings) == ({"replies_seen": 1}, ["opinion"])


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (lambda: 1 / 0, "failed with ZeroDivisionError: division by zero"),
        (lambda: harness.unscored("model", "refusal"), "failed with Unscored"),
        (lambda: pytest.skip("Not today"), "failed with Skipped: Not today"),
        (lambda: sys.exit(0), "failed with SystemExit"),
        (lambda: None, "failed with TypeError"),
        (lambda: ["slow"], "Return a list of Finding"),
        (lambda: [Finding("a slow reply", "")], "a short name"),
        (lambda: [Finding("slow", 3.5)], "as text"),
        (lambda: [Finding("slow", "", 1)], "an index"),
        (lambda: [Finding("slow", "", -1)], "an index"),
    ],
)
def test_one_that_fails_takes_the_verdict_away_and_is_named(story, body, said):
    def broken(calls, thresholds):
        return body()

    receipt = story.run(lambda: story.ask("Hello."), checks=[broken], metrics=[replies_seen])
    [problem] = receipt.all_problems()
    assert problem.message.startswith("The check broken ")
    assert said in problem.message
    assert (row_of(receipt).status, receipt.exit_code) == ("no_verdict", 3)
