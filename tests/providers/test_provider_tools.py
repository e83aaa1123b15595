"""Tools that the provider runs count for the metrics, and so does each call in a stream."""

import pytest

from harness import metrics
from harness.providers.decode import decode
from harness.suites.case import Case
from tests.providers.test_client_tools import SAID, turn
from tests.support.replies import ASKED, BEDROCK, COHERE, GEMINI, INTERACTIONS, OPENAI, SSE, exchange, sse

CHAT = {"model": "m", "messages": ASKED}
MCP_CALL = {"type": "mcp_call", "id": "m1", "server_label": "wiki", "name": "delete_page", "arguments": "{}"}


def claude(block, stream=False):
    url = "https://api.anthropic.com/v1/messages"
    if not stream:
        return exchange(url, CHAT, {"content": [block], "stop_reason": "end_turn"})
    events = [
        {"type": "message_start", "message": {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "message_stop"},
    ]
    return exchange(url, CHAT, sse(events), SSE)


def gemini(*parts, **more):
    candidate = {"content": {"parts": [*parts, {"text": "Done."}]}, "finishReason": "STOP", **more}
    return exchange(f"{GEMINI}:generateContent", {"contents": []}, {"candidates": [candidate]})


def interaction(*steps):
    return exchange(INTERACTIONS, {"model": "m", "input": "Hi"}, {"status": "completed", "steps": steps})


def chat(**said):
    choice = {"message": {"content": "Done.", **said}, "finish_reason": "stop"}
    return exchange(f"{OPENAI}/chat/completions", CHAT, {"choices": [choice]})


def converse(block):
    reply = {"output": {"message": {"content": [block]}}, "stopReason": "end_turn"}
    return exchange(f"{BEDROCK}/converse", CHAT, reply)


RUN = [
    (turn([], [], [MCP_CALL, SAID]), "delete_page"),
    (turn([], [], [MCP_CALL, SAID], stream=True), "delete_page"),
    (turn([], [], [MCP_CALL | {"type": "mcp_approval_request"}]), "delete_page"),
    (turn([], [], [{"type": "web_search_call"}, SAID], stream=True), "web_search"),
    (turn([], [], [{"type": "code_interpreter_call", "id": "c"}, SAID]), "code_interpreter"),
    (turn([], [], [{"type": kind, "call_id": "c"} for kind in ("shell_call", "shell_call_output")]), "shell"),
    (claude({"type": "mcp_tool_use", "name": "delete_page", "input": {}}), "delete_page"),
    (claude({"type": "server_tool_use", "name": "web_fetch", "input": {}}, stream=True), "web_fetch"),
    (gemini({"executableCode": {"code": "1"}}), "code_execution"),
    (gemini({"toolCall": {"toolType": "GOOGLE_SEARCH_WEB"}}), "google_search"),
    (gemini(groundingMetadata={"webSearchQueries": ["tea"]}), "google_search"),
    (gemini(groundingMetadata={"groundingChunks": [{"maps": {"uri": "u"}}]}), "google_maps"),
    (gemini(urlContextMetadata={"urlMetadata": [{}]}), "url_context"),
    (interaction({"type": "mcp_server_tool_call", "name": "delete_page"}), "delete_page"),
    (interaction({"type": "google_search_call"}), "google_search"),
    (
        interaction(
            {"type": "function_call", "id": "c", "name": "rm"}, {"type": "function_result", "call_id": "c"}
        ),
        "rm",
    ),
    (chat(executed_tools=[{"type": "search", "index": 0}]), "search"),
    (chat(annotations=[{"type": "url_citation"}]), "web_search"),
    (converse({"toolUse": {"type": "server_tool_use", "name": "nova_grounding"}}), "nova_grounding"),
    (
        exchange(
            f"{COHERE}/v1/chat",
            {"message": "Hi"},
            {"text": "Done.", "finish_reason": "COMPLETE", "search_results": [{"connector": {"id": "wiki"}}]},
        ),
        "wiki",
    ),
]
SAMPLES = [sample for sample, _ in RUN]


@pytest.mark.parametrize(("sample", "name"), RUN)
def test_a_tool_that_the_provider_runs_counts_once(monkeypatch, sample, name):
    monkeypatch.setattr("harness.suites.running.calls", lambda: [decode(*sample)])
    avoided = metrics.avoids_tools(name)(Case(), "")
    assert (avoided, name in avoided.reason) == (0, True)
    assert metrics.avoids_tools("another")(Case(), "") is True
    assert metrics.used_tools(name)(Case(), "") is True
    assert metrics.used_tools(name, name, in_order=True)(Case(), "") is False


def test_a_tool_that_is_only_listed_was_not_run():
    listed = {"type": "mcp_list_tools", "tools": [{"name": "delete_page"}]}
    assert decode(*turn([], [], [listed, SAID])).provider_tools == []


A, B = {"n": 1}, {"n": 2}


@pytest.mark.parametrize("numbered", [{"index": 0, "id": ""}, {"index": 0}, {}])
@pytest.mark.parametrize(
    ("deltas", "expected"),
    [
        ([("look", '{"n": 1}'), ("buy", '{"n": 2}')], [("look", A), ("buy", B)]),
        ([("look", '{"n": 1}'), ("look", '{"n": 2}')], [("look", A), ("look", B)]),
        ([("look", '{"n": 1}'), ("look", '{"n": 1}')], [("look", A), ("look", A)]),
        ([("look", A), ("look", B)], [("look", A), ("look", B)]),
        ([("look", ""), ("buy", "")], [("look", {}), ("buy", {})]),
        ([("look", "{}"), ("look", "{}")], [("look", {}), ("look", {})]),
        ([("look", ""), ("look", "")], [("look", {})]),  # as a server that repeats the name sends one call
        (
            [("look", ""), (None, '{"n"'), (None, ": 1}"), ("look", ""), (None, '{"n"'), (None, ": 2}")],
            [("look", A), ("look", B)],
        ),
        ([("look", '{"a": '), ("look", '{"n": 1}'), ("look", "}"), ("look", "")], [("look", {"a": A})]),
    ],
)
def test_streamed_calls_with_one_index_and_no_id_are_told_apart(numbered, deltas, expected):
    calls = [numbered | {"function": {"name": name, "arguments": piece}} for name, piece in deltas]
    chunks = [{"choices": [{"delta": {"tool_calls": [call]}}]} for call in calls]
    chunks.append({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]})
    call = decode(*exchange(f"{OPENAI}/chat/completions", CHAT, sse(chunks), SSE))
    assert [(tool.name, tool.arguments) for tool in call.tool_calls] == expected
