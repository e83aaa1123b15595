"""A result in an envelope is read as it is bare. tests/agents holds these shapes to the real programs."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.diagnose.envelopes import unwrap
from harness.findings.agents import Thresholds, agent_findings
from harness.models import Message
from harness.providers.decode import decode
from tests.diagnose.build import agent, http
from tests.diagnose.test_agents import LOG, names
from tests.support.sample import Sample

INVALID = "1 validation error for search\nquery\n  Field required"
IMAGE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


def mcp(*texts, **fields):
    return {"content": blocks(*texts), **fields}


def cline(*texts, **fields):
    return [{"query": "q", "result": text, "success": True, **fields} for text in texts]


def named(value):
    return names(agent(("get", {}, json.dumps(value))))


TOOLS_WORDS = {
    "mcp": mcp,
    "mcp, not flagged": lambda text: mcp(text, isError=False, structuredContent={"result": text}, _meta=None),
    "mcp, structured": lambda text: mcp(structuredContent={"result": text}),
    "mcp resource": lambda text: {"content": [{"type": "resource", "resource": {"uri": "a", "text": text}}]},
    "one block": lambda text: blocks(text)[0],
    "marked block": lambda text: [blocks(text)[0] | {"id": "lc_1", "cache_control": {}, "citations": None}],
    "vercel's mcp": blocks,
    "vercel's output": lambda text: {"type": "text", "value": text},
    "success": lambda text: {"success": True, "result": text},
    "nested": lambda text: {"result": mcp(json.dumps(mcp(text)))},
    "mcp in cline": lambda text: cline(mcp(text)),
}
ENVELOPES = TOOLS_WORDS | {"cline": cline, "cline's editor": lambda text: cline(text)[0]}
each_envelope = pytest.mark.parametrize("wrap", ENVELOPES.values(), ids=ENVELOPES)


@each_envelope
@pytest.mark.parametrize(
    ("result", "found"),
    [
        pytest.param(LOG[:2000], ["tool_output_truncated"], id="round"),
        ("abc... [truncated]", ["tool_output_truncated"]),
        ("abc\n\n...[truncated 40147 chars]...\n\nxyz", ["tool_output_truncated"]),
        ('{"rows": [{"id": 1}, {"i', ["tool_output_truncated"]),
        (INVALID, ["tool_schema_mismatch"]),
        ("Error rates fell, and the table was truncated on Monday.", []),
    ],
)
def test_a_result_is_read_as_when_bare(wrap, result, found):
    assert named(wrap(result)) == names(agent(("get", {}, result))) == found


@pytest.mark.parametrize("wrap", TOOLS_WORDS.values(), ids=TOOLS_WORDS)
def test_an_error_with_no_flag_is_quoted_without_its_envelope(wrap):
    [finding] = agent_findings(agent(("get", {}, json.dumps(wrap("Error: no such invoice")))), Thresholds())
    assert finding.evidence == "get({}) failed, with no error flag: Error: no such invoice"


@each_envelope
@pytest.mark.parametrize(("result", "found"), [("[]", ["tool_loop"]), ("", ["tool_loop"]), ("a row", [])])
def test_reworded_queries(wrap, result, found):
    steps = [("search", {"q": q}, json.dumps(wrap(result))) for q in ("tax", "vat", "levy")]
    assert names(agent(*steps)) == found


@pytest.mark.parametrize(
    ("result", "found"),
    [
        (mcp(), ["tool_loop"]),
        (mcp("Search complete.", structuredContent={"hits": []}), ["tool_loop"]),
        (mcp("No results.", structuredContent={"count": 0}), ["tool_loop"]),
        (cline("No results found for pattern: a", "No results found for pattern: b"), ["tool_loop"]),
        (cline("No results found for pattern: a", "Found 1 result for pattern: b"), []),
        ({"content": [IMAGE]}, []),
    ],
)
def test_several_results_are_empty_only_together(result, found):
    assert names(agent(*[("search", {"q": q}, json.dumps(result)) for q in ("tax", "vat", "levy")])) == found


def test_the_vercel_ai_sdk_on_gemini():
    answer = {"name": "get", "response": {"name": "get", "content": INVALID}}
    contents = [{"role": "user", "parts": [{"functionResponse": answer}]}]
    url = "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent"
    call = decode(*Sample("POST", url, json.dumps({"contents": contents}).encode(), 200, chunks=[b"{}"]))
    assert names([call]) == ["tool_schema_mismatch"]


def test_a_repeat_is_the_same_result_in_another_envelope():
    assert names(agent(*[("get", {}, json.dumps(mcp("a", _meta={"ms": n}))) for n in range(3)])) == [
        "tool_loop"
    ]


def test_another_image_is_no_repeat():
    shots = [{"content": [*blocks("Taken."), IMAGE | {"data": data}]} for data in "abc"]
    assert names(agent(*[("shoot", {}, json.dumps(shot)) for shot in shots])) == []


@each_envelope
def test_a_cut_prefix_of_the_http_reply(wrap):
    assert names([http(LOG), *agent(("get", {}, json.dumps(wrap(LOG[:777]))))]) == ["tool_output_truncated"]


@pytest.mark.parametrize(
    ("result", "finding"),
    [
        (mcp("boom", isError=True), "tool_error"),
        (mcp(isError=True), "tool_error"),
        (mcp("Invalid arguments for tool get", isError=True), "tool_schema_mismatch"),
        (mcp("Done.", structuredContent={"success": False}), "tool_error"),
        (mcp(json.dumps({"success": False, "message": "Sold out.", "sku": 7})), "tool_error"),
        (mcp("fine", LOG[:2000]), "tool_output_truncated"),
        ({"type": "error-text", "value": "boom"}, "tool_error"),
        ({"success": False}, "tool_error"),
        ({"success": False, "error": INVALID}, "tool_schema_mismatch"),
        ({"error": "✖ Invalid input: expected string, received number"}, "tool_schema_mismatch"),
        (cline("fine") + cline("", success=False, error="Error reading file: ENOENT"), "tool_error"),
        (cline("[Command exited with code 3]\nx\n", success=False), "tool_error"),
        (cline("1 | a long line [line truncated]\n2 | end"), "tool_output_truncated"),
    ],
)
def test_what_an_envelope_says_itself(result, finding):
    assert named(result) == [finding]


@pytest.mark.parametrize(
    "text",
    [
        "Error: disk full\nrecovered\n",
        "Traceback (most recent call last):\n  File 'a.py'\n",
        '{"error": "denied"}\n',
        json.dumps(mcp("a fixture", isError=True)),
        'def clip(text):\n    return text[:80] + "... [truncated]"\n',
        "An example:\n[truncated]\nThe end.\n",
        "1 | # Long output ends in\n2 | ... [truncated]",
        pytest.param(f"1 | {'x' * 496}", id="a file of round length"),
        '{\n  "name": "the head of a file",\n',
    ],
)
def test_a_file_that_cline_reads_may_say_anything(text):
    assert named(cline(text)) == []


@pytest.mark.parametrize(
    "data",
    [
        {"build": 12, "success": False},
        [{"test": "login", "success": False, "error": "timeout"}],
        [{"query": "select 1", "success": False}],
        [{"type": "text", "text": "Error: I cannot log in", "author": "ann"}],
        {"role": "user", "content": blocks("Error: I cannot log in")},
        {"name": "ticket.txt", "content": "Error: I cannot log in"},
        {"type": "text", "value": "Error: required", "label": "Hint"},
    ],
)
def test_data_that_only_looks_like_an_envelope(data):
    assert named(data) == named(mcp(json.dumps(data))) == []


@pytest.mark.parametrize(
    ("later", "found"),
    [
        (cline(LOG[:77]), ["tool_output_truncated"]),
        (cline("[outdated - see the latest file content]"), []),
        (LOG, []),
    ],
)
def test_a_result_shrinks_when_its_own_text_is_lost(later, found):
    calls = agent(("get", {}, json.dumps(cline(LOG))), ("other", {}, "x"))
    calls[2].messages[2] = Message("tool", json.dumps(later), tool_call_id="call_0")
    assert names(calls) == found


FIELDS = "type text value content resource result query success error isError structuredContent json"
WORDS = st.sampled_from(FIELDS.split())
LEAVES = st.none() | st.booleans() | WORDS


@given(st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner)))
def test_any_json_has_a_part(value):
    assert unwrap(json.dumps(value))


def test_envelopes_without_end_are_left_closed():
    assert len(unwrap('{"result":' * 900 + '"x"' + "}" * 900)) == 1


def test_a_cut_prefix_of_what_a_recorded_tool_returned():
    returned = [json.dumps({"result": LOG}).encode()]
    recorded = decode(*Sample("CALL", "tool://python/shop:log", b"", 200, chunks=returned))
    [found] = agent_findings([recorded, *agent(("log", {}, LOG[:777]))], Thresholds())
    assert "is the first 777 of the" in found.evidence
