"""What an app swallows still shows: in statuses, coverage, cost and the trials."""

import shutil

import pytest

from harness.baselines.baseline import read_baseline
from harness.settings import Project
from tests.support.provider import Reply, completion, failure
from tests.support.runs import format_1

POST = """
    reply = client.post(URL.split("/v1")[0] + case.input["path"], json=case.input["body"])
    return reply.status_code if reply.is_success else 0
"""
ROUTES = {
    "interactions": ("/v1beta/interactions", {"model": "gemini-2.5-flash", "input": "Hello"}),
    "cohere": ("/v2/chat", {"model": "command-r", "messages": [{"role": "user", "content": "Hello"}]}),
    "moderations": ("/v1/moderations", {"input": "Hello"}),
    "unknown": ("/infer", {"text": "Hello"}),
}


def routes(project, *names):
    project.cases(*({"id": n, "input": dict(zip(("path", "body"), ROUTES[n], strict=True))} for n in names))
    project.suite(POST)


def test_a_swallowed_outage_on_any_route_is_unscored_and_asked_again(project):
    routes(project, *ROUTES)
    project.provider.answer = lambda heard: failure(429, "Slow down.")
    project.record_once(code=3)
    assert {(case["layer"], case["cause"]) for case in project.check(code=1).cases.values()} == {
        ("provider", "rate_limit")
    }
    project.record_once(code=3)
    assert len(project.provider.heard) == 2 * len(ROUTES)


def test_the_cost_says_how_many_calls_it_could_not_price(project):
    routes(project, "moderations", "unknown")
    project.edit("tests/test_demo.py", "    reply =", "    ask(case.id)\n    reply =")
    priced = completion("ok", tokens=(1_000_000, 0))
    project.provider.answer = lambda heard: priced if "chat" in heard.path else Reply({"flagged": False})
    assert "Sent 4 calls, cost over $0.30 (2 calls unpriced)." in project.record().stdout
    suite = project.check(code=1).suite
    assert (suite["cost"], suite["unpriced"]) == (None, 2)


def test_a_case_to_which_no_metric_applies_is_not_covered(project):
    project.suite(top="def only_a(case, output): return 1 if case.id == 'a' else None", metrics="only_a")
    assert "coverage 1/2 (no metric applies to 1)" in project.record().stdout
    assert project.check(code=1).suite["covered"] == 1


def test_the_judge_waits_for_a_busy_server_and_replay_does_not(project):
    def answer(heard):
        if sum(earlier.body == heard.body for earlier in project.provider.heard) == 1:
            return Reply({"error": {"message": "Slow down."}}, 429, {"retry-after": "1"})
        return '{"reason": "Fine.", "score": 1}'

    project.provider.answer = answer
    project.suite("return case.input", metrics="harness.metrics.judge('Fine?', model='m')")
    project.record_once()
    project.write(
        "conftest.py", "import time\ntime.sleep = lambda seconds: 1 / 0 if seconds >= 0.5 else None"
    )
    assert project.check(code=1).suite["metrics"]["judge"]["scored"] == 2


def test_faults_try_an_outage_that_outlasts_the_apps_retries(project):
    body = """
        for attempt in range(3):
            try:
                return ask(case.input)
            except httpx.HTTPError:
                time.sleep(300)
        return 0
    """
    project.suite(body)
    project.record_once()
    [suite] = project.harness("faults", "--json").json["suites"]
    assert suite["faults"]["server_error"]["handled"] == 2
    assert suite["faults"]["lasting_outage"] == {"handled": 0, "loud": 2, "silent": 0, "propagated": 0}
    assert [trial["damaged"] for trial in suite["swallowed"] if trial["kind"] == "lasting_outage"] == [0, 0]


@pytest.fixture
def released(project):
    """A baseline as the first release wrote it for an app that swallows a fence: all scored."""
    project.provider.answer = lambda heard: '```json\n"A"\n```' if heard.prompt == "a" else '"B"'
    body = "try:\n    return json.loads(ask(case.input))\nexcept ValueError:\n    return 'none'"
    project.suite(body, options="score_degraded=True")
    project.prepare()
    project.suite(body)
    baseline = read_baseline(Project.at(project.root), "demo").model_copy(update={"diagnosis": 1})
    shutil.rmtree(project.root / "baselines")
    project.write("baselines/demo.json", format_1(baseline))
    return project


def test_an_upgrade_passes_lists_what_it_sees_and_suggests_accept(released):
    said = released.pytest().stdout
    assert "Newly seen in a: it was scored and is unscored (parser, code_fence)" in said
    assert 'harness accept demo --reason "..." --allow-unscored' in said
    released.accept("--allow-unscored")
    assert released.harness("check").stdout.splitlines() == [
        "demo: same. correct 100.0% (of 1); coverage 1/2; unscored parser: code_fence in 1; cost $0.000009."
    ]


def test_an_upgrade_does_not_hide_a_change_of_output(released):
    released.edit("tests/test_demo.py", "'none'", "'other'")
    assert "this is your code" in released.pytest(code=1).stdout
