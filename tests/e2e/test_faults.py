"""Agent findings from the wire, and damage done on purpose."""

import json

import pytest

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


COUNTED = """
def count(name):
    with open("counts.txt", "a") as file:
        file.write(name + "\\n")
"""
FOR_PLAIN_TEXT = 9  # control_bytes, truncated, empty and the six outages
RESETS = {
    "fixture": "import pytest\n@pytest.fixture(autouse=True)\ndef fresh():\n    count('reset')",
    "hook": "def pytest_runtest_setup():\n    count('reset')",
}


def counted_faults(project, *arguments):
    """What `faults` prints as JSON, and the words that were counted while it ran."""
    project.write("counts.txt", "")
    result = project.harness("faults", "--json", *arguments).json
    return result, (project.root / "counts.txt").read_text().split()


def test_a_case_runs_only_under_the_faults_that_apply_and_in_one_item(project):
    project.cases("word")
    project.suite("count(os.environ['PYTEST_CURRENT_TEST'].split()[0])\nreturn ask(case.input)", top=COUNTED)
    project.prepare()
    result, items = counted_faults(project)
    assert len(result["suites"][0]["faults"]) == FOR_PLAIN_TEXT
    assert items == ["tests/test_demo.py::demo[word]"] * (1 + FOR_PLAIN_TEXT)


@pytest.mark.parametrize("reset", RESETS)
def test_what_resets_the_app_for_each_test_does_so_before_each_trial(project, reset):
    project.cases("word")
    project.suite("count('run')\nreturn ask(case.input)", top=COUNTED)
    project.write("conftest.py", COUNTED + RESETS[reset])
    project.prepare()
    _, words = counted_faults(project)
    assert " ".join(words).count("reset run") == words.count("run") == 1 + FOR_PLAIN_TEXT


def test_trials_have_the_same_outcomes_in_items_of_their_own_and_on_any_worker(project):
    project.provider.answer = lambda _: json.dumps([{"id": "x", "score": 1}, {"id": "y", "score": 2}])
    project.suite("return positional(case.input)", top=RANKERS)
    project.prepare()
    in_one_item, _ = counted_faults(project)
    project.write("conftest.py", COUNTED + RESETS["fixture"])
    assert in_one_item["suites"][0]["silent"]
    assert counted_faults(project, "-n", "2")[0] == in_one_item


def test_each_trial_names_its_temporary_folders_as_the_recording_did(project):
    project.cases("word")
    body = "return ask(f\"List {tmp_path_factory.mktemp('work')}\")[:4]"
    project.suite(body, head="def demo(case, tmp_path_factory)")
    project.prepare()
    faults = counted_faults(project)[0]["suites"][0]["faults"]
    assert faults["timeout"]["loud"] == 1


def test_a_fault_that_applies_only_to_a_later_reply_is_tried(project):
    project.provider.answer = lambda heard: '{"a": 1}' if heard.prompt == "then" else "Fine."
    project.cases("word")
    project.suite("ask(case.input)\nreturn json.loads(ask('then'))")
    project.prepare()
    assert counted_faults(project)[0]["suites"][0]["faults"]["code_fence"]["loud"] == 1


HELD = """
import gc, weakref
gc.disable()  # as good as, where few objects hold many bytes
requests = weakref.WeakSet()
client.event_hooks["request"].append(requests.add)
"""


def test_trials_let_go_of_each_others_large_bodies(project):
    project.provider.answer = lambda _: "A cat."
    project.cases("word")
    project.suite("count(str(len(requests)))\nreturn ask('pixel ' * 800_000)", top=COUNTED + HELD)
    project.prepare()
    assert max(map(int, counted_faults(project)[1])) <= 1


def test_a_warnings_filter_does_not_outlast_its_trial(project):
    project.cases("word")
    body = "warnings.warn('old')\nwarnings.simplefilter('error')\nreturn ask(case.input)"
    project.suite(body, top="import warnings", options="score_degraded=True")
    project.prepare()
    assert project.harness("faults", "--json").suite["faults"]["empty"]["silent"] == 1


def test_a_silent_trial_shows_both_outputs_however_long(project):
    project.cases("word")
    project.suite("return [ask(case.input), 'x' * 5000]", options="score_degraded=True")
    project.prepare()
    silent = {trial["kind"]: trial for trial in project.harness("faults", "--json").suite["silent"]}
    assert (silent["empty"]["clean"][0], silent["empty"]["damaged"][0]) == ("WORD", "")
