import urllib.request

import pytest

from harness.errors import UsageError
from harness.findings.agents import Thresholds, agent_findings
from harness.findings.trajectory import peak_prompt_tokens
from harness.models import Message, ToolCall
from tests.diagnose.build import LOOKUP, agent, chat, http

LOG = "".join(f"deploy {n} finished without trouble\n" for n in range(100))


def names(calls, limits=None):
    return sorted({finding.name for finding in agent_findings(calls, Thresholds.of(limits))})


@pytest.mark.parametrize(
    ("steps", "loops"),
    [
        ([("get", {}, "same")] * 3, True),
        ([("get", {}, "same")] * 2, False),
        ([("get", {}, "same"), ("other", {}, "x")] * 3, True),
        ([("poll", {}, "pending"), ("sleep", {"s": 1}, "ok")] * 4 + [("poll", {}, "done")], False),
        ([("list", {"page": n}, f"rows {n}") for n in range(5)], False),
        ([("search", {"q": "a", "cursor": c}, "[]") for c in "xyz"], False),
        ([("search", {"q": q}, '{"results": []}') for q in ("tax", "vat", "levy")], True),
        ([("search", {"q": q}, "No results found.") for q in ("tax", "vat", "levy")], True),
        ([("write", {"path": f"src/{p}"}, "") for p in "abc"], False),
        ([("alerts", {"service": s}, "[]") for s in ("web", "db", "mail")], False),
    ],
)
@pytest.mark.parametrize("form", [{}, {"ids": False, "keep": 1}])
def test_loops(steps, loops, form):
    assert names(agent(*steps, **form)) == (["tool_loop"] if loops else [])


@pytest.mark.parametrize(
    ("result", "finding"),
    [
        ("Error: no such invoice", "tool_error"),
        ("KeyError: 'x'", "tool_error"),
        ('{"error": "denied", "code": 403}', "tool_error"),
        ('{"result": "Error executing tool get"}', "tool_error"),
        ("Error executing tool get: 1 validation error for getArguments", "tool_schema_mismatch"),
        ("Error rates fell after the fix.", None),
        ("ERROR: disk full\nINFO: recovered", None),
        ('{"error": null, "rows": 3}', None),
        ("The form shows a validation error when blank.", None),
        ("abc... [truncated]", "tool_output_truncated"),
        ("abc\n[... 1,200 characters omitted ...]\nxyz", "tool_output_truncated"),
        ("abc ...(truncated)", "tool_output_truncated"),
        ('{"rows": [{"id": 1}, {"i', "tool_output_truncated"),
        pytest.param(LOG[:2000], "tool_output_truncated", id="round"),
        pytest.param(LOG[:1024] + "...", "tool_output_truncated", id="round-ellipsis"),
        pytest.param(LOG[:1987], None, id="not-round"),
        pytest.param(LOG[:1999] + "\n", None, id="whole-line"),
        ("And so it goes...", None),
        ("The table was truncated on Monday.", None),
        ('{"truncated": false}', None),
        ("[2026-01-01] started", None),
        ("", None),
    ],
)
def test_results(result, finding):
    assert names(agent(("get", {}, result))) == ([finding] if finding else [])


def test_the_error_flag_and_its_threshold():
    calls = agent(("get", {}, "nope"))
    calls[1].messages[-1].is_error = True
    assert names(calls) == ["tool_error"]
    assert names(calls, {"tool_errors": 2}) == []


def test_a_part_that_was_asked_for_is_not_cut():
    assert names(agent(("read", {"limit": 2000}, LOG[:2000]))) == []


def test_a_cut_prefix_of_the_http_reply_but_no_extract():
    assert names([http(LOG), *agent(("get", {}, LOG[:777]))]) == ["tool_output_truncated"]
    for extract in (LOG, LOG[100:777], LOG.splitlines()[0]):
        assert names([http(LOG), *agent(("get", {}, extract))]) == []


def test_a_result_that_shrinks_in_a_later_turn():
    calls = agent(("get", {}, LOG), ("other", {}, "x"))
    calls[2].messages[2] = Message("tool", LOG[:77], tool_call_id="call_0")
    [finding] = agent_findings(calls, Thresholds())
    assert (finding.name, finding.call) == ("tool_output_truncated", 2)
    assert f"from {len(LOG)}" in finding.evidence


def test_arguments_are_checked_in_replies_and_in_history():
    [finding] = agent_findings(agent(("get", {"id": "5"}, "row"), tools={"get": LOOKUP}), Thresholds())
    assert (finding.name, finding.call) == ("tool_schema_mismatch", 0)

    calls = agent(("get", {"id": 5}, "row"), tools={"get": LOOKUP})
    assert names(calls) == []
    calls[1].messages[1].tool_calls[0].arguments = {"id": "5"}
    [finding] = agent_findings(calls, Thresholds())
    assert "as the app sent it back" in finding.evidence
    assert names(agent(("invented", {}, "row"), tools={"get": LOOKUP})) == ["tool_schema_mismatch"]


@pytest.mark.parametrize(
    "schema", [{"$ref": "http://schema.test/a.json"}, {"$ref": "#"}, {"type": "wat"}, {"required": 1}, None]
)
def test_a_bad_or_remote_schema_accuses_nobody(schema, monkeypatch):
    fetched = []
    monkeypatch.setattr(urllib.request, "urlopen", lambda *args, **_: fetched.append(args))
    assert names(agent(("get", {}, "row"), tools={"get": schema})) == []
    assert fetched == []


def test_steps_that_the_app_drives():
    first = chat('{"id": 1}')
    step = [
        Message("assistant", tool_calls=[ToolCall("get", {}, "a")]),
        Message("tool", "x", tool_call_id="a"),
    ]
    assert names([first, chat("Done.", messages=first.messages + step * 3)]) == ["tool_loop"]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ('{"name": "get", "parameters": {"id": 1}}', True),
        ('<tool_call>{"name": "get"', True),
        ("get(id=1)", True),
        ("I used get(id=1) to find it.", False),
        ('{"name": "Ada", "input": 1}', False),
    ],
)
def test_a_call_written_as_text(text, written):
    assert names([chat(text, tools={"get": LOOKUP})]) == (["tool_call_as_text"] if written else [])


def test_context_growth():
    calls = agent(("get", {}, "row"), tokens=1000)
    assert peak_prompt_tokens(calls) == 1000
    assert peak_prompt_tokens([chat("Hi.", input_tokens=10**6)]) == 0
    assert names(calls, {"context_tokens": 999}) == ["context_growth"]


@pytest.mark.parametrize(
    "limits", [{"loops": 3}, {"loop_repeats": 1}, {"tool_errors": True}, {"context_ratio": float("nan")}, [1]]
)
def test_bad_thresholds(limits):
    with pytest.raises(UsageError, match="hreshold"):
        Thresholds.of(limits)
