"""The unknown is never scored, and an outage is never mistaken for a bad model."""

import json

from tests.support.project import KEY
from tests.support.provider import Reply, completion, failure
from tests.support.sentry import receiving

REPLIES = {
    "fine": '{"ok": true}',
    "credits": failure(429, "You exceeded your current quota.", "insufficient_quota"),
    "inside-200": Reply({"error": {"message": "Upstream failed", "code": 502}}),
    "escapes": '{"ok": tr\x1b[2D\x1b[Ktrue}',
    "truncated": completion('{"ok": tr', finish="length"),
    "unfinished": '{"ok": true',
    "fenced": '```json\n{"ok": true}\n```',
    "prose": 'Sure! {"ok": true}',
    "shape": '{"okay": true}',
    "bug": '{"ok": true}',
}


def states(result):
    return {name: (case["status"], case["layer"], case["cause"]) for name, case in result.cases.items()}


def test_each_broken_case_lands_in_its_layer_and_in_no_figure(project):
    project.provider.answer = lambda heard: REPLIES[heard.prompt]
    project.cases(*({"id": name, "input": name, "expected": True} for name in REPLIES))
    project.suite("ok = json.loads(ask(case.input))['ok']\nreturn 1 / 0 if case.id == 'bug' else ok")
    project.record_once(code=3)
    result = project.check(code=1)
    assert states(result) == {
        "fine": ("scored", None, None),
        "credits": ("unscored", "provider", "credits"),
        "inside-200": ("unscored", "provider", "server_error"),
        "escapes": ("unscored", "transport", "control_bytes"),
        "truncated": ("unscored", "model", "truncated"),
        "unfinished": ("unscored", "model", "not_json"),
        "fenced": ("unscored", "parser", "code_fence"),
        "prose": ("unscored", "parser", "surrounding_text"),
        "shape": ("unscored", "schema", "invalid_fields"),
        "bug": ("unscored", "app", "exception"),
    }
    assert (result.suite["metrics"]["correct"]["value"], result.suite["metrics"]["correct"]["scored"]) == (
        1.0,
        1,
    )
    assert "okay" in result.cases["shape"]["reason"]
    listed = project.harness("calls", "demo", "--json").json
    assert {"credits", "truncated", "code_fence", None} <= {call["cause"] for call in listed}


def test_a_fallback_of_zero_is_unscored_and_a_fallback_model_is_scored(project):
    def answer(heard):
        if heard.json["model"] == "backup":
            return '{"score": 1}'
        return completion('{"sco', finish="length") if heard.prompt == "truncated" else failure(503)

    project.provider.answer = answer
    project.cases(
        *({"id": name, "input": name, "expected": 0.0} for name in ("outage", "truncated", "backup"))
    )
    body = """
        try:
            return json.loads(ask(case.input))["score"]
        except Exception:
            return json.loads(ask(case.input, model="backup"))["score"] if case.id == "backup" else 0.0
    """
    project.suite(body)
    project.record_once(code=3)
    result = project.check(code=1)
    assert states(result) == {
        "outage": ("unscored", "provider", "server_error"),
        "truncated": ("unscored", "model", "truncated"),
        "backup": ("scored", None, None),
    }
    assert result.cases["backup"]["findings"] == ["server_error"]
    project.suite(body, options="score_degraded=True")
    assert project.check(code=1).suite["metrics"]["correct"]["scored"] == 3


def test_an_outage_heals_on_the_next_record_without_paying_twice(project):
    tries = []

    def flaky(heard):
        tries.append(heard.prompt)
        return failure(500) if heard.prompt == "down" or tries == ["retried"] else heard.prompt.upper()

    project.provider.answer = flaky
    project.cases("retried", "down", "up")
    project.suite("try:\n    return ask(case.input)\nexcept httpx.HTTPError:\n    return ask(case.input)")
    assert "Unanswered (provider, server_error)" in project.record(code=3).stdout
    assert "--allow-unscored" in project.accept(code=1).stdout
    project.provider.heard.clear()
    project.provider.answer = lambda heard: heard.prompt.upper()
    project.record_once()
    assert [heard.prompt for heard in project.provider.heard] == ["down"]
    assert project.receipt()["suites"][0]["evidence"]["down"]["replaced"][0]["status"] == 500
    assert {name: case["calls"] for name, case in project.check(code=1).cases.items()} == {
        "retried": 2,
        "down": 1,
        "up": 1,
    }
    assert sorted(call["status"] for call in project.harness("calls", "demo", "--json").json) == [
        200,
        200,
        200,
        500,
    ]


def test_record_stops_after_five_auth_failures_in_a_row(project):
    project.provider.answer = lambda heard: failure(401, "Incorrect API key provided.", "invalid_api_key")
    project.cases(*(f"c{n}" for n in range(9)))
    project.suite()
    assert "Stopped after 5" in project.record(code=3).stdout
    assert len(project.provider.heard) == 5


def test_a_metric_fails_alone_and_a_suite_can_speak_for_itself(project):
    project.provider.answer = lambda heard: (
        failure(500) if heard.json["model"] == "judge" else heard.prompt.upper()
    )
    top = """
        def fragile(case, output):
            return {"nan": float("nan"), "text": "yes", "fine": None}[case.id] if case.id != "ids" else 1

        def lenient_judge(case, output):
            try:
                return float(ask(output, model="judge")) if case.id == "nan" else 1
            except httpx.HTTPError:
                return 0.0
    """
    body = """
        if case.id == "told":
            harness.unscored("model", "refusal")
        if case.id == "ids":
            harness.align(["x", "y"], [{"id": "x"}], by="id")
        return ask(case.input) if not harness.calls() else None
    """
    project.cases("nan", "text", "raises", "fine", "told", "ids")
    project.suite(body, top=top, metrics="correct, fragile, lenient_judge")
    project.record_once(code=3)
    result = project.check(code=1)
    assert {name: metric["scored"] for name, metric in result.suite["metrics"].items()} == {
        "correct": 5,
        "fragile": 1,
        "lenient_judge": 4,
    }
    assert result.cases["raises"]["findings"] == ["metric_error"]
    assert result.cases["fine"]["findings"] == []
    assert result.cases["ids"]["findings"] == ["id_mismatch"]
    assert states(result)["told"] == ("unscored", "model", "refusal")


def test_sentry_gets_one_trace_under_workers_and_a_dead_one_changes_nothing(project):
    project.provider.answer = lambda heard: REPLIES[heard.prompt]
    project.cases("fine", "fenced")
    project.write(
        "conftest.py", "import atexit, sys\natexit.register(lambda: print('sentry_sdk' in sys.modules))"
    )
    project.suite("return json.loads(ask(case.input))")
    project.prepare()
    assert project.pytest().stdout.endswith("False\n")
    with receiving() as sentry:
        project.pytest("-n", "2", env={"HARNESS_SENTRY_DSN": sentry.dsn} | project.keys)
    assert len({span["trace_id"] for span in sentry.spans}) == 1
    assert json.dumps(sentry.spans).count('"gen_ai.chat"') == 2
    [event] = sentry.events
    assert "code_fence" in event["fingerprint"]
    assert KEY not in json.dumps([sentry.spans, sentry.events])
    project.check(env={"HARNESS_SENTRY_DSN": sentry.dsn})
