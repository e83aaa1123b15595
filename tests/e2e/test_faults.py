"""Agent findings from the wire, and damage done on purpose."""

import json

from tests.support.provider import completion

RANKERS = """
def verdicts(text):
    for attempt in range(2):
        try:
            return json.loads(ask(text))
        except httpx.HTTPStatusError:
            pass

def positional(text):
    return dict(zip("xyz", [verdict["score"] for verdict in verdicts(text)]))

def by_id(text):
    return {verdict["id"]: verdict["score"] for verdict in verdicts(text)}

def chained(text):
    return ask("Summarise " + ask(text))
"""


def test_faults_tell_handled_loud_silent_and_propagated_apart_and_write_nothing(project):
    scores = [{"id": name, "score": score} for score, name in enumerate("xyz")]
    project.provider.answer = lambda heard: (
        "A summary." if "Summarise" in heard.prompt else json.dumps(scores)
    )
    project.cases({"id": "a", "input": "rank", "expected": {"x": 0, "y": 1, "z": 2}})
    variants = "variants={f.__name__: {'rank': f} for f in (positional, by_id, chained)}"
    project.suite("return rank(case.input)", top=RANKERS, head="def demo(case, rank)", options=variants)
    project.prepare()
    before, heard = project.files("cassettes") | project.files("baselines"), len(project.provider.heard)
    result = project.harness("faults", "--json").json
    outcomes = {
        (suite["name"], kind): next(outcome for outcome, cases in counts.items() if cases)
        for suite in result["suites"]
        for kind, counts in suite["faults"].items()
    }
    assert outcomes["demo.positional", "reorder"] == outcomes["demo.positional", "drop_item"] == "silent"
    assert outcomes["demo.by_id", "reorder"] == outcomes["demo.by_id", "rate_limit"] == "handled"
    assert outcomes["demo.by_id", "code_fence"] == outcomes["demo.by_id", "timeout"] == "loud"
    assert outcomes["demo.chained", "reorder"] == "propagated"
    assert project.harness("faults", "--json", "-n", "2").json == result
    said = project.harness("faults", "demo.positional", "--fail-on", "silent", code=1).stdout
    assert "silent on reorder: a, noticed by correct" in said
    assert project.files("cassettes") | project.files("baselines") == before
    assert len(project.provider.heard) == heard


AGENT = """
TOOLS = [{"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}]

def agent(turns):
    messages = [{"role": "user", "content": "Find the invoice."}]
    for turn in range(turns):
        message = client.post(URL, json={"model": "gpt-4o-mini", "messages": messages, "tools": TOOLS}).json()
        [call] = message["choices"][0]["message"]["tool_calls"]
        call["id"] = os.urandom(4).hex()  # as some frameworks do
        messages += [{"role": "assistant", "tool_calls": [call]}]
        messages += [{"role": "tool", "tool_call_id": call["id"], "content": "Invoice 7 is for 120 EUR."}]
"""


def test_a_loop_and_growth_against_the_baseline_are_findings_that_can_be_accepted(project):
    def answer(heard):
        call = {"id": "call_1", "type": "function", "function": {"name": "search", "arguments": '{"q": "x"}'}}
        return completion(
            None, finish="tool_calls", tool_calls=[call], tokens=(100 * len(heard.json["messages"]), 5)
        )

    project.provider.answer = answer
    project.cases("a")
    project.suite(
        "agent(2)", top=AGENT, metrics="harness.metrics.used_tools('search'), harness.metrics.max_turns(3)"
    )
    project.prepare()
    project.edit("tests/test_demo.py", "agent(2)", "agent(4)")
    project.record_once()
    project.accept()
    case = project.check().cases["a"]
    assert case["findings"] == ["context_growth", "tool_loop"]
    assert case["scores"] == {"used_search": 1.0, "max_turns_3": 0.0}
    story = project.harness("show", "demo", "a").stdout
    assert "conversation 1, turn 4" in story
    assert "result: Invoice 7 is for 120 EUR." in story
