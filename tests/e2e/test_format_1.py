"""A project in stored format 1 opens with no step by the user."""

import shutil
from pathlib import Path

import pytest

from tests.support.provider import Reply

ORIGINAL = Path(__file__).parents[1] / "format_1"
SAME = {"answers.large": "same", "answers.small": "same", "titles": "same"}


@pytest.fixture
def old(project):
    shutil.copytree(ORIGINAL, project.root, dirs_exist_ok=True)
    # Nothing listens on the recorded port. Whatever goes live comes to our provider in its place.
    project.env["HTTP_PROXY"] = project.provider.url
    return project


def stored(project):
    return project.files("cassettes") | project.files("baselines")


def read(project, *arguments):
    """Run a command that must neither send nor rewrite anything."""
    before = stored(project)
    result = project.harness(*arguments)
    assert project.provider.heard == []
    assert stored(project) == before
    return result


def verdicts(result):
    return {suite["name"]: suite["verdict"] for suite in result.json["suites"]}


def test_check_is_green(old):
    result = read(old, "check", "--json")
    assert verdicts(result) == SAME
    assert [test["outcome"] for test in result.json["tests"]] == ["passed"]


def test_a_changed_prompt_is_a_miss_that_shows_the_recorded_one(old):
    old.edit("gate_desk.py", "Give a title", "Give a heading")
    said = old.check("titles", code=3).text
    assert "Give a title" in said
    assert "Give a heading" in said


def test_calls_lists_the_recordings(old):
    calls = read(old, "calls", "answers", "--json").json
    assert {"Keep it.", "Sorry. An exchange.", "Goodbye."} <= {call["text"] for call in calls}
    assert any("/policies/open" in call["url"] for call in calls)


def test_diff_compares_two_baselines(old):
    said = read(old, "diff", "answers.small", "answers.large").stdout
    assert "Keep it." in said
    assert "An exchange." in said


def test_show_tells_a_case(old):
    assert "A refund, sent to [redacted]." in read(old, "show", "answers.small", "kettle").stdout


def test_report_shows_the_stage_against_the_gate(old):
    read(old, "report", "titles", "--staged", "--out", "stage.html")
    page = (old.root / "stage.html").read_text(encoding="utf-8")
    assert "A lamp" in page
    assert "An exchange" in page


def test_faults_damages_the_recordings(old):
    [suite] = read(old, "faults", "titles", "--json").json["suites"]
    assert sum(sum(outcomes.values()) for outcomes in suite["faults"].values()) > 0


def test_prune_finds_nothing_unused(old):
    assert "cassettes/" not in read(old, "prune", "--dry-run").text


def test_record_sends_no_model_call(old):
    # `record` may log in afresh, so the login is answered.
    old.provider.answer = lambda heard: Reply({"access_token": "another-token-0123456789"})
    old.keys |= {"SEARCH_API_KEY": "another-key-0123456789", "DESK_CLIENT_SECRET": "another-secret-01234"}
    old.record()
    assert [heard.path for heard in old.provider.heard if not heard.path.endswith("/oauth/token")] == []
    assert verdicts(old.check()) == SAME


def test_the_stage_is_accepted_and_then_green(old):
    old.accept("titles")
    result = old.check()
    assert old.provider.heard == []
    assert verdicts(result) == SAME
    [titles] = [suite for suite in result.json["suites"] if suite["name"] == "titles"]
    assert [case["output"] for case in titles["cases"]] == ["A refund", "An exchange"]


def test_a_fresh_rebuild_leaves_no_recording_that_answers_any_case(old):
    old.provider.answer = lambda heard: "refund" if "chat" in heard.path else Reply({"text": "30 days."})
    old.keys["SEARCH_API_KEY"] = "another-key-0123456789"
    old.accept("titles")
    old.harness("rebuild", "answers", "--fresh")
    old.accept("answers")
    assert {len(path.stem.partition("-")[0]) for path in old.recordings("answers")} == {40}
    old.check("answers")
