"""An eval runner on urllib, with a Sentry client of its own, that counts an unread reply as a clean pass."""

import json

APP = """
import json
import os
import urllib.request

import sentry_sdk

sentry_sdk.init(auto_enabling_integrations=False)
PROMPT = "Audit these rules for conflicts. Reply with JSON: a list of findings under the key findings."


def ask(rules):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": rules}]
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "gpt-4o-mini", "messages": messages}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]["content"]


def audit(rules):
    raw = ask(rules)
    try:
        findings = json.loads(raw)["findings"]
    except json.JSONDecodeError as error:
        sentry_sdk.capture_exception(error)
        findings = []
    return {"verdict": "conflict" if findings else "clean", "raw": raw}
"""
SUITE = """
import harness
from app import audit


def correct(case, output):
    return output["verdict"] == case.expected


@harness.suite(cases="fixtures/cases.jsonl", metrics=[correct])
def audits(case):
    return audit(case.input)
"""
CASES, FENCED = 18, 11


def answer(heard):
    number = int(heard.prompt.split()[-1])
    text = json.dumps({"findings": [f"Rule {number} overrides rule 0."] if number % 2 else []})
    return f"```json\n{text}\n```" if number < FENCED else text


def test_fenced_replies_are_unscored_until_the_app_strips_the_fence(project):
    project.provider.answer = answer
    project.write("app.py", APP)
    project.write("tests/test_audits.py", SUITE)
    project.cases(
        *(
            {"id": f"{n:02}", "input": f"Rule set {n}", "expected": "conflict" if n % 2 else "clean"}
            for n in range(CASES)
        )
    )
    assert "11 cases unscored (parser, code_fence)" in project.record().stdout
    project.accept("--allow-unscored")
    states = [(case["layer"], case["cause"]) for case in project.check().cases.values()]
    assert states == [("parser", "code_fence")] * FENCED + [(None, None)] * (CASES - FENCED)
    assert "coverage 7/18; unscored parser: code_fence in 11" in project.pytest().stdout

    project.edit("app.py", "json.loads(raw)", 'json.loads(raw.removeprefix("```json").removesuffix("```"))')
    mended = project.check(code=1).suite
    assert mended["differs"] == ["outputs"]
    assert (mended["metrics"]["correct"]["value"], mended["metrics"]["correct"]["scored"]) == (1.0, CASES)
    assert len(project.provider.heard) == CASES
