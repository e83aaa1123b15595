"""Which request a traced call or tool answers, and what is stored for it."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx
import pytest

from harness.errors import CallRefused
from harness.intercept.tools.functions import Functions
from harness.models import Message, ToolCall
from harness.session import RunIdentity
from harness.settings import Project
from harness.traces.model import Answer, RequestedTool, TracedTool
from harness.traces.serving.source import sources_for_traces
from tests.support.in_process import hooks_in_place
from tests.support.provider import failure
from tests.support.traces import SYSTEM, call, keep

LOOKUP = {
    "name": "lookup",
    "description": "Find an order.",
    "parameters": {"type": "object"},
    "strict": False,
}
DECLARED = {"lookup": {name: value for name, value in LOOKUP.items() if name != "name"}}


@pytest.fixture
def run(tmp_path, provider):
    """Run a function of `ask` as a case. It gives the result, or else the miss's message."""

    def run(app, *, case="a", live=False, tools=(), with_traces=True):
        sources = sources_for_traces(Project.at(tmp_path), "run", offline=not live) if with_traces else []

        def ask(question="Hi", system=SYSTEM, history=(), headers=None, path="", **fields):
            messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
            body = {"model": "gpt-4o-mini", "messages": [*messages[not system :], *history]} | fields
            reply = httpx.post(
                f"{provider.url}{path}/v1/chat/completions", json=body, headers=headers, verify=False
            )
            return reply.text if fields.get("stream") else reply.json()["choices"][0]["message"]["content"]

        with hooks_in_place(tmp_path, live=live, sources=sources, run=RunIdentity("run")) as hooks:
            Functions(hooks.recorder).add("demo", [f"{__name__}:{name}" for name in tools])
            with hooks.case(case), contextlib.suppress(CallRefused):
                result = app(ask)
            run.closed = closed = hooks.scope.close(raised=False)
        return closed.problems[0].message if closed.problems else result

    return run


def recordings(root):
    return [json.loads(path.read_text()) for path in sorted(root.glob("cassettes/demo/*.json"))]


def settings(root, text):
    (root / "pyproject.toml").write_text(f"[tool.harness]\n{text}\n")


def test_the_reply_is_stored_under_the_real_request_with_what_was_not_compared(run, tmp_path, provider):
    keep(tmp_path, call(options={"max_tokens": 8}))

    def app(ask):
        return ask(max_completion_tokens=8, temperature=0, user="u1", tools=[{"function": LOOKUP}])

    assert run(app) == run(app, with_traces=False) == "old"
    [recording] = recordings(tmp_path)
    assert recording["lost"] == ["temperature", "tools", "user"]
    assert recording["takes"][0]["trace"] == "trace-of-a/1"
    assert recording["request"]["data"]["user"] == "u1"
    assert provider.heard == []


@pytest.mark.parametrize(
    ("edit", "shown"),
    [
        ({"system": "Answer in two words."}, "+ Answer in two words."),
        ({"system": ""}, "- system: Answer in one word."),
        ({"question": "Hi "}, "messages[1].content"),
        ({"history": [{"role": "user", "content": "More"}]}, "+ user: More"),
        ({"question": [{"type": "text", "text": "Hi"}, {"type": "image_url"}]}, "attachments"),
        ({"model": "gpt-4o"}, "+ gpt-4o"),
        ({"model": "gpt-4o-mini-2024-07-18"}, "+ gpt-4o-mini-2024-07-18"),
        ({"max_tokens": 80}, "+ 80"),
        ({"max_tokens": None}, "+ (absent)"),
        ({"tools": [{"function": LOOKUP | {"strict": True}}]}, "tools.lookup.strict"),
        ({"tools": []}, "tools.lookup"),
        ({"tools": [{"function": LOOKUP | {"description": "Cancel an order."}}]}, "Cancel"),
        ({"tools": [{"function": LOOKUP}, {"function": {"name": "refund"}}]}, "tools.refund"),
    ],
)
def test_an_edit_is_a_miss_with_its_diff(run, tmp_path, edit, shown):
    keep(tmp_path, call(options={"max_tokens": 8, "temperature": 1.0}, tools=DECLARED))
    same = {"max_tokens": 8, "tools": [{"function": LOOKUP}]}
    assert shown in run(lambda ask: ask(**same | edit))
    assert recordings(tmp_path) == []
    assert run(lambda ask: ask(**same)) == "old"


@pytest.mark.parametrize(
    ("asked", "is_served"),
    [("gpt-4o", True), ("openai/gpt-4o", True), ("gpt-4", False), ("gpt-4o-mini", False)],
)
def test_a_model_that_only_the_reply_names_may_be_a_snapshot(run, tmp_path, asked, is_served):
    keep(tmp_path, call(Answer(text="old", model="gpt-4o-2024-08-06"), model=None))
    assert (run(lambda ask: ask(model=asked)) == "old") is is_served


def history(*results):
    calls = [
        {"id": id, "function": {"name": "lookup", "arguments": json.dumps({"order": id})}} for id in "xy"
    ]
    answers = [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]
    return [{"role": "assistant", "tool_calls": calls}, *answers]


def test_another_tool_result_is_a_miss_but_not_another_spelling_of_it(run, tmp_path):
    calls = [ToolCall("lookup", {"order": id}, id) for id in "xy"]
    messages = [Message("system", SYSTEM), Message("user", "Hi"), Message("assistant", tool_calls=calls)]
    messages += [Message("tool", '{"a":1}', tool_call_id="x"), Message("tool", "none", tool_call_id="y")]
    keep(tmp_path, call(messages=messages))
    assert '+ {"a": 2}' in run(lambda ask: ask(history=history(("x", '{"a": 2}'), ("y", "none"))))
    assert "result of" in run(lambda ask: ask(history=history(("y", '{"a": 1}'), ("x", "none"))))
    assert run(lambda ask: ask(history=history(("x", '{"a": 1}'), ("y", "none")))) == "old"


def test_an_edit_that_the_trace_cannot_see_never_gets_the_old_reply(run, tmp_path, provider):
    keep(tmp_path, call())
    assert run(lambda ask: ask(temperature=0)) == "old"
    assert '"old"' in run(lambda ask: ask(temperature=0, stream=True))
    for recording in tmp_path.glob("cassettes/demo/*.json"):  # as `prune` would, in time
        recording.unlink()
    assert "has answered this case before" in run(lambda ask: ask(temperature=1.5))
    assert "has answered this case before" in run(lambda ask: ask(temperature=0, path="/other"))
    assert "has answered this case before" in run(lambda ask: ask(temperature=0, headers={"x-beta": "on"}))
    assert run(lambda ask: ask(temperature=1.5), live=True) == "HI"
    assert len(provider.heard) == 1


def test_each_traced_call_answers_once_and_in_its_order(run, tmp_path):
    keep(tmp_path, call(None, id="0", error="429"), call("first"), call("second", id="2"))
    assert run(lambda ask: [ask(), ask()]) == ["first", "second"]
    assert "is a failure (429)" in run(lambda ask: [ask(), ask(), ask()])


def test_offline_a_repeat_or_a_recorded_outage_is_a_miss(run, provider):
    run(lambda ask: ask(), live=True)
    assert "is sent more often" in run(lambda ask: [ask(), ask()])
    provider.answer = lambda heard: failure(503)
    run(lambda ask: ask("Down", stream=True), live=True)
    assert "only as a failure" in run(lambda ask: ask("Down", stream=True))


def test_a_case_gets_its_own_trace_s_reply_whatever_else_is_recorded(run, tmp_path, provider):
    assert run(lambda ask: ask(), case="written", live=True) == "HI"
    keep(tmp_path, call("of a"))
    keep(tmp_path, call("of b"), case="b")
    for with_traces in (True, False):
        got = [run(lambda ask: ask(), case=case, with_traces=with_traces) for case in ("a", "b", "written")]
        assert got == ["of a", "of b", "HI"]


def test_a_tool_that_the_model_called_must_be_among_those_that_are_declared(run, tmp_path):
    keep(
        tmp_path,
        call(Answer(text="old", tool_calls=[RequestedTool(name="lookup", arguments="{}")]), tools={}),
    )
    assert "tools.lookup" in run(lambda ask: ask(tools=[{"function": {"name": "refund"}}]))
    assert run(lambda ask: ask()) == "old"


def test_no_case_gets_a_reply_from_another_s_trace(run, tmp_path):
    keep(tmp_path, call(None, error="429"))
    keep(tmp_path, call("of b"), case="b")
    assert "is a failure" in run(lambda ask: ask())
    assert "has no recording" in run(lambda ask: ask(), case="written")


def test_a_request_s_own_body_is_compared_in_every_field_and_letter(run, tmp_path):
    messages = [Message("system", SYSTEM), Message("user", "Hi"), Message("tool", '{"a":1}')]
    keep(tmp_path, call(messages=messages, options={"verbosity": "low"}, is_verbatim=True))

    def asking(result='{"a":1}', **fields):
        return run(lambda ask: ask(history=[{"role": "tool", "content": result}], **fields))

    assert '+ "high"' in asking(verbosity="high")
    assert "+ (absent)" in asking()
    assert '+ {"a": 1}' in asking('{"a": 1}', verbosity="low")
    assert asking(verbosity="low") == "old"


def test_a_live_run_pays_only_for_what_the_trace_lacks_and_says_why(run, tmp_path, provider):
    keep(tmp_path, call("one"), call("two", "Next", id="2"))
    assert run(lambda ask: [ask(), ask("Other")], live=True) == ["one", "OTHER"]
    assert [heard.prompt for heard in provider.heard] == ["Other"]
    assert "differs from the trace in messages[1].content" in run.closed.warnings[0]


def test_a_cut_history_answers_nothing(run, tmp_path):
    keep(tmp_path, call(gap="Its history is cut. Set CAPTURE_ALL."))
    assert "Set CAPTURE_ALL" in run(lambda ask: ask())


def test_masks_ignored_fields_and_redact_apply_to_both_sides(run, tmp_path):
    keep(tmp_path, call(question="On 2026-01-02 mail ann@example.com", options={"max_tokens": 8}))

    def app(ask):
        return ask("On 2026-03-04 mail ann@example.com", max_tokens=9)

    settings(tmp_path, 'ignore_fields = ["max_tokens"]')
    assert "mask = " in run(app)
    settings(
        tmp_path, "ignore_fields = ['max_tokens']\nmask = ['\\d{4}-\\d\\d-\\d\\d']\nredact = ['\\w+@\\w+']"
    )
    assert "messages[1]" in run(lambda ask: ask("On 2026-03-04 mail bob@example.com"))
    assert run(app) == "old"


def test_an_ignored_field_hides_no_other_of_its_name(run, tmp_path):
    keep(tmp_path, call(options={"temperature": 0}))
    settings(tmp_path, 'ignore_fields = ["self.model", "options.temperature"]')
    assert "+ gpt-4o" in run(lambda ask: ask(model="gpt-4o", options={"temperature": 1}))
    assert run(lambda ask: ask(options={"temperature": 1})) == "old"


def test_a_damaged_trace_is_named(run, tmp_path):
    keep(tmp_path, call())
    (tmp_path / "cassettes/demo/traces/a.json").write_text("{")
    assert "cassettes/demo/traces/a.json is damaged" in run(lambda ask: ask())


@dataclass
class Order:
    number: int


def as_text(number, limit=10) -> str:
    raise AssertionError("It ran")


def as_order(number) -> Order:
    raise AssertionError("It ran")


def untyped(number):
    return "ran"


def traced_tool(name, result, number=7):
    return TracedTool(id=f"{name}{number}", name=name, arguments={"number": number}, result=result)


@pytest.mark.parametrize(
    ("name", "traced", "given"),
    [
        ("as_text", '{"number":7}', '{"number":7}'),
        ("as_text", '"shipped"', "shipped"),
        ("as_text", "714", "714"),
        ("as_order", '{"number": 7}', Order(7)),
        ("as_order", "{'number': 7}", Order(7)),
        ("untyped", "shipped", "shipped"),
    ],
)
def test_a_traced_result_has_its_tool_s_return_type(run, tmp_path, name, traced, given):
    keep(tmp_path, call(), tools=[traced_tool(name, traced)])
    for with_traces in (True, False):
        assert run(lambda _: globals()[name](7), tools=[name], with_traces=with_traces) == given


def test_json_from_a_tool_with_no_annotation_stands_only_if_a_request_bears_it_out(
    run, tmp_path, monkeypatch
):
    tool = traced_tool("untyped", '{"state": "lost"}').model_copy(update={"started": 1})
    keep(tmp_path, call(), tools=[tool])
    assert "annotate what the tool returns" in run(lambda _: untyped(7), tools=["untyped"])
    unrelated = call(id="0", started=2)
    keep(tmp_path, unrelated, call(question="It is lost", started=3), tools=[tool])
    assert "is not kept" in run(lambda ask: [untyped(7), ask()], tools=["untyped"])
    assert len(recordings(tmp_path)) == 1
    assert run(lambda ask: ask(f"It is {untyped(7)['state']}"), tools=["untyped"]) == "old"
    assert run(lambda _: untyped(7), tools=["untyped"]) == {"state": "lost"}
    monkeypatch.setattr(untyped, "__annotations__", {"number": "NeverImported", "return": "str"})
    assert run(lambda _: untyped(7), tools=["untyped"]) == '{"state": "lost"}'


def test_a_tool_with_other_arguments_or_another_type_is_a_miss(run, tmp_path):
    keep(tmp_path, call(), tools=[traced_tool("as_text", "ok"), traced_tool("as_order", "no order")])
    assert "+ 8" in run(lambda _: as_text(8), tools=["as_text"])
    assert "arguments.limit" in run(lambda _: as_text(7, limit=1), tools=["as_text"])
    assert "cannot be read as" in run(lambda _: as_order(7), tools=["as_order"])


def test_a_result_that_the_next_request_does_not_bear_out_is_not_kept(run, tmp_path, provider):
    turn = Message("assistant", tool_calls=[ToolCall("untyped", {"number": 7}, "x")])
    messages = [Message("user", "Hi"), turn, Message("tool", "Result: lost", tool_call_id="x")]
    keep(tmp_path, call(), call(id="2", messages=messages))

    def app(ask):
        result = untyped(7)
        ask()  # which is traced, and does not show the result
        return ask(history=[{"role": "tool", "content": f"Result: {result}"}])

    assert "read from a prompt" in run(app, tools=["untyped"])
    assert len(recordings(tmp_path)) == 1
    run(app, tools=["untyped"], live=True)
    assert [problem.kind for problem in run.closed.problems] == ["restart"]
    assert run(app, tools=["untyped"], live=True) == "RESULT: RAN"
    assert len(provider.heard) == 1


def test_a_result_that_was_borne_out_outlives_an_edit_of_the_prompt(run, tmp_path):
    turn = Message("assistant", tool_calls=[ToolCall("as_text", {"number": 7}, "x")])
    messages = [
        Message("system", SYSTEM),
        Message("user", "Hi"),
        turn,
        Message("tool", "lost", tool_call_id="x"),
    ]
    keep(tmp_path, call(), call(id="2", messages=messages))

    def app(ask, system=SYSTEM):
        asked = {"id": "x", "function": {"name": "as_text", "arguments": '{"number": 7}'}}
        result = {"role": "tool", "tool_call_id": "x", "content": as_text(7)}
        return ask(system=system, history=[{"role": "assistant", "tool_calls": [asked]}, result])

    assert run(app, tools=["as_text"]) == "old"
    assert run(lambda ask: app(ask, "Be kind."), tools=["as_text"], live=True) == "LOST"


@dataclass
class Query:
    number: int
    note: str = ""


def searched(query: Query) -> str:
    raise AssertionError("It ran")


def test_a_traced_argument_is_read_as_its_parameter_s_type(run, tmp_path):
    tool = TracedTool(id="t", name="searched", arguments={"query": {"number": "7"}}, result="found")
    keep(tmp_path, call(), tools=[tool])
    assert "urgent" in run(lambda _: searched(Query(7, "urgent")), tools=["searched"])
    assert run(lambda _: searched(Query(7)), tools=["searched"]) == "found"


def test_tools_on_many_threads_replay_in_step(run, tmp_path):
    keep(tmp_path, call(), tools=[traced_tool("as_text", f"r{n}", n) for n in range(24)])

    def app(_):
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(as_text, range(24)))

    assert run(app, tools=["as_text"]) == run(app, tools=["as_text"]) == [f"r{n}" for n in range(24)]
