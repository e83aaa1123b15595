"""Each format of export gives the calls that the providers' own readers would."""

import json

import pytest

from harness.models import Request, Response
from harness.providers.decode import decode
from harness.traces.formats.content import gaps
from harness.traces.formats.files import read_traces
from tests.support.exports import (
    ASKS,
    EXPORTS,
    RESULT,
    SAYS,
    SCHEMA,
    STEPS,
    SYSTEM,
    USER,
    as_json,
    body,
    completion,
    dotted,
    genai,
    log,
    observations,
    older_names,
    openinference,
    read,
    runs,
    sdk_json,
    sentry_names,
    span,
    spans,
    transaction,
    with_parts,
)

CHAT = "https://api.openai.com/v1/chat/completions"
PLAIN = ([SYSTEM, USER], SAYS)
NO_CONTENT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}


def real_messages(url, request):
    return decode(Request("POST", url, {}, json.dumps(request).encode()), Response(None)).messages


def only_call(tmp_path, *values):
    [trace] = read(tmp_path, *values)
    [call] = trace.calls
    return call


def generation(given, output, **fields):
    return {"id": "g", "traceId": "t1", "type": "GENERATION", "input": given, "output": output} | fields


@pytest.mark.parametrize("name", EXPORTS)
def test_every_format_gives_the_same_run(tmp_path, name):
    [trace] = read(tmp_path, *EXPORTS[name])
    assert (trace.id, trace.input, trace.output) == ("t1", "Oslo?", "It is sunny.")
    assert [call.messages for call in trace.calls] == [real_messages(CHAT, body(step[0])) for step in STEPS]
    for call in trace.calls:
        assert (call.model, call.options, call.gap) == ("gpt-4o", {"temperature": 0}, None)
        assert call.tools == {"weather": {"description": "Look it up.", "parameters": SCHEMA}}
    asks, says = (call.answer for call in trace.calls)
    [made] = asks.tool_calls
    assert (asks.text, made.name, made.arguments, made.id) == ("", "weather", '{"city": "Oslo"}', "call_1")
    assert (says.text, says.tool_calls) == ("It is sunny.", [])
    tools = [(tool.name, tool.arguments, tool.result) for tool in trace.tools]
    assert tools == ([] if name == "log" else [("weather", {"city": "Oslo"}, "sunny")])


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_that_is_read_twice_counts_once(tmp_path, name):
    assert read(tmp_path, *EXPORTS[name], *EXPORTS[name]) == read(tmp_path, *EXPORTS[name])


IMAGE = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
USE = {"type": "tool_use", "id": "u1", "name": "weather", "input": {"city": "Oslo"}}
FAILURE = {"type": "tool_result", "tool_use_id": "u1", "content": "No.", "is_error": True}
PROVIDERS = {
    "anthropic": (
        "https://api.anthropic.com/v1/messages",
        {
            "system": [{"type": "text", "text": "Be"}, {"type": "text", "text": "brief."}],
            "messages": [
                {"role": "user", "content": [IMAGE, {"type": "text", "text": "Where?"}]},
                {"role": "assistant", "content": [THOUGHT, {"type": "text", "text": "I look."}, USE]},
                {"role": "user", "content": [FAILURE, {"type": "text", "text": "So?"}]},
            ],
        },
        {
            "type": "message",
            "content": [THOUGHT, {"type": "text", "text": "Cu"}],
            "stop_reason": "max_tokens",
        },
    ),
    "openai-responses": (
        "https://api.openai.com/v1/responses",
        {
            "instructions": "Be brief.",
            "input": [
                {"role": "developer", "content": [{"type": "input_text", "text": "Really."}]},
                USER,
                {"type": "reasoning", "id": "rs_1", "summary": []},
                {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "c1", "output": "sunny"},
            ],
        },
        {
            "id": "resp_1",
            "object": "response",
            "status": "incomplete",
            "output": [{"type": "message", "content": [{"type": "output_text", "text": "Cu"}]}],
        },
    ),
    "gemini": (
        "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
        {
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "contents": [
                {"parts": [{"text": "Oslo?"}, {"inlineData": {"data": "AAAA"}}]},
                {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": {}}}]},
                {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": {"a": 1}}}]},
            ],
        },
        {"candidates": [{"content": {"parts": [{"text": "Cu"}]}, "finishReason": "MAX_TOKENS"}]},
    ),
    "ollama": (
        "http://localhost:11434/api/chat",
        {"messages": [USER | {"images": ["AAAA"]}]},
        {
            "model": "m",
            "message": {"role": "assistant", "content": "Cu"},
            "done": True,
            "done_reason": "length",
        },
    ),
}


@pytest.mark.parametrize("has_url", [False, True])
@pytest.mark.parametrize("api", PROVIDERS)
def test_a_providers_own_bodies_are_read_as_its_reader_reads_them(tmp_path, api, has_url):
    url, request, reply = PROVIDERS[api]
    request = request | {"model": "m"}
    line = {"request": request, "response": reply}
    if has_url:
        line = {
            "request": {"url": url, "body": json.dumps(request)},
            "response": {"status": 200, "body": reply},
        }
    call = only_call(tmp_path, line)
    assert call.messages == real_messages(url, request)
    assert (call.answer.text, call.answer.finish, call.tools) == ("Cu", "length", {})
    assert (call.answer.api, call.answer.whole) == (api, reply)


def test_a_reply_is_whole_only_in_the_shape_of_the_wire(tmp_path):
    snake = {
        "sdk_http_response": {"headers": {"set-cookie": "a=b"}},
        "candidates": [{"content": {"parts": [{"function_call": {"name": "f", "args": {"a_b": 1}}}]}}],
    }
    answer = only_call(tmp_path, generation({"model": "m", "contents": "Hi"}, snake)).answer
    assert (answer.tool_calls[0].arguments, answer.whole) == ('{"a_b": 1}', None)
    wire = PROVIDERS["gemini"][2]
    assert only_call(tmp_path, generation("Hi", wire | {"sdkHttpResponse": {}})).answer.whole == wire
    answer = only_call(tmp_path, generation(body([USER], stream=True), completion(SAYS))).answer
    assert (answer.text, answer.whole) == ("It is sunny.", None)


def test_a_logged_stream_is_put_together(tmp_path):
    chunks = [{"choices": [{"delta": {"content": piece}}]} for piece in ("It ", "is.")]
    stream = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    answer = only_call(tmp_path, {"request": body([USER]), "response": stream + "data: [DONE]\n\n"}).answer
    assert (answer.text, answer.whole) == ("It is.", None)
    assert only_call(tmp_path, {"request": body([USER]), "response": stream}).error


@pytest.mark.parametrize(
    "text",
    [
        '{"type": "refund_request", "id": 7}',
        '{"choices": [{"text": "A"}]}',
        '{"error": "I cannot."}',
        '{"candidates": [{"content": "A"}]}',
        '{"output": [], "status": "ok"}',
        '[{"text":  "A"}]',
        '"Quoted"',
        "[]",
    ],
)
def test_json_that_the_model_wrote_stays_its_text(tmp_path, text):
    assert only_call(tmp_path, generation([USER], text)).answer.text == text
    flat = older_names([USER], {"role": "assistant", "content": text})
    assert only_call(tmp_path, span("a", flat)).answer.text == text


def test_the_replys_model_is_not_taken_for_the_requested_one(tmp_path):
    call = only_call(tmp_path, generation([USER], SAYS, model="gpt-4o-1"))
    assert (call.model, call.answer.model, call.tools, call.answer.finish) == (None, "gpt-4o-1", None, None)


def test_a_part_that_we_do_not_know_still_counts(tmp_path):
    said = with_parts(USER)
    said["parts"].append({"type": "hologram", "content": "x"})
    call = only_call(tmp_path, span("a", genai(*PLAIN) | {"gen_ai.input.messages": [said, {"odd": 1}]}))
    assert [bool(each.attachments) for each in call.messages] == [False, True, True]


def test_instructions_that_are_given_twice_count_once(tmp_path):
    twice = genai(*PLAIN) | {"gen_ai.input.messages": [with_parts(SYSTEM), with_parts(USER)]}
    assert [each.role for each in only_call(tmp_path, span("a", twice)).messages] == ["system", "user"]


def test_a_call_that_has_its_items_id_takes_that_of_its_result(tmp_path):
    attributes = genai(*STEPS[1])
    attributes["gen_ai.input.messages"][1]["parts"][0]["id"] = "fc_1"
    assert only_call(tmp_path, span("a", attributes)).messages == real_messages(CHAT, body(STEPS[1][0]))


def test_an_event_for_each_message(tmp_path):
    events = [
        {"name": "gen_ai.user.message", "attributes": {"content": '[{"text": "Oslo?"}]'}},
        {"name": "gen_ai.choice", "attributes": {"message": "Sun", "finish_reason": "max_tokens"}},
    ]
    call = only_call(tmp_path, span("a", NO_CONTENT, events=events))
    assert (call.messages[0].text, call.answer.text, call.answer.finish) == ("Oslo?", "Sun", "length")


def test_embeddings_count_only_with_their_vectors(tmp_path):
    request = {"model": "e", "input": ["a", "b"]}
    reply = {"data": [{"embedding": [0.5]}, {"embedding": [0.25]}]}
    call = only_call(tmp_path, {"request": request, "response": reply})
    assert (call.operation, call.answer.whole, call.answer.has_more) == ("embeddings", reply, True)
    assert call.messages == real_messages("https://api.openai.com/v1/embeddings", request)
    assert read(tmp_path, span("a", NO_CONTENT | {"gen_ai.operation.name": "embeddings"}))[0].calls == []


def sentry_call(**attributes):
    flat = spans(sentry_names)
    flat[0]["attributes"] = sentry_names(*PLAIN) | {
        f"gen_ai.{name}": item for name, item in attributes.items()
    }
    return transaction([flat[0], flat[-1]])


CUT_NOTE = {"_meta": {"spans": {"0": {"data": {"gen_ai.request.messages": {"": {"len": 3}}}}}}}
LONG = json.dumps([{"role": "user", "content": "a" * 10_000 + "..."}])
HIDDEN = [SYSTEM, USER | {"content": "__REDACTED__"}]
GAPS = [
    (gaps.OTEL_OFF, span("a", NO_CONTENT)),
    (gaps.TRACELOOP_OFF, span("a", {"llm.request.type": "chat", "gen_ai.completion.0.role": "assistant"})),
    (gaps.VERCEL_OFF, span("a", {"ai.operationId": "ai.generateText.doGenerate"})),
    (gaps.ANTHROPIC_OFF, span("a", NO_CONTENT | {"anthropic.message.stop_reason": "end_turn"})),
    (gaps.ANTHROPIC_CUT, span("a", genai(*PLAIN) | {"anthropic.content.truncated": True})),
    (gaps.OPENINFERENCE_OFF, span("a", {"openinference.span.kind": "LLM", "input.value": "__REDACTED__"})),
    (gaps.OPENINFERENCE_OFF, span("a", openinference(HIDDEN, SAYS))),
    (gaps.LENGTH_LIMIT, span("a", {name: str(item)[:45] for name, item in as_json(genai(*PLAIN)).items()})),
    (gaps.LENGTH_LIMIT, span("a", {name: item[:20] for name, item in sdk_json(*PLAIN).items()})),
    (gaps.COUNT_LIMIT, span("a", older_names(*PLAIN), droppedAttributesCount=2)),
    (gaps.COUNT_LIMIT, span("a", dict(list(dotted(openinference([USER] * 70, SAYS)).items())[:128]))),
    (gaps.NO_PARTS, span("a", genai(*PLAIN) | {"gen_ai.input.messages": [{"role": "user", "parts": []}]})),
    (gaps.HISTORY_CUT, span("a", genai([SYSTEM, RESULT], SAYS))),
    (gaps.NO_TOOL_RESULT, span("a", genai([SYSTEM, USER, ASKS], SAYS))),
    (gaps.SENTRY_OFF, sentry_call(**{"response.text": None})),
    (gaps.SENTRY_CUT, sentry_call() | CUT_NOTE),
    (gaps.SENTRY_CUT, sentry_call(**{"request.messages": LONG})),
    (gaps.SENTRY_FILTERED, sentry_call(**{"response.text": "[Filtered]"})),
    (gaps.NO_TOOL_CALL, sentry_call(**{"response.text": "", "response.streaming": True})),
    (gaps.NO_NULLS, sentry_call(**{"response.tool_calls": json.dumps([USE | {"input": {"a": "None"}}])})),
    (gaps.LANGFUSE_OFF, generation(None, None)),
    (gaps.UNKNOWN_REPLY, generation([USER], {"mine": "Sunny"})),
    (gaps.UNKNOWN_REPLY, {"request": body([USER]), "response": {"content": "Sunny"}}),
    (gaps.UNKNOWN_REPLY, span("a", genai(*PLAIN) | {"gen_ai.output.messages": '[{"mine": "Sunny"}]'})),
    (gaps.OTEL_OFF, span("a", genai(*PLAIN) | {"gen_ai.output.messages": "[]"})),
    (gaps.LANGSMITH_OFF, runs()[1] | {"outputs": {}}),
    (gaps.LOG_OFF, {"request": body([USER]), "response": None}),
]


@pytest.mark.parametrize(("gap", "record"), GAPS, ids=range(len(GAPS)))
def test_a_call_that_lacks_something_has_no_answer_and_names_the_setting(tmp_path, gap, record):
    call = only_call(tmp_path, record)
    assert (call.gap, call.answer) == (gap, None)


def test_limits_that_spared_the_content_leave_no_gap(tmp_path):
    assert only_call(tmp_path, span("a", sdk_json(*PLAIN), droppedAttributesCount=9)).answer.whole
    attributes = sdk_json(*PLAIN)
    attributes["input.value"] = attributes["input.value"][:250]
    assert only_call(tmp_path, span("a", attributes)).messages == real_messages(CHAT, body(PLAIN[0]))


@pytest.mark.parametrize(
    "record",
    [
        span("a", genai(*PLAIN), status={"code": 2, "message": "Too many"}),
        span("a", NO_CONTENT, status={"status_code": "ERROR", "description": "Too many"}),
        generation([USER], None, level="ERROR", statusMessage="Too many"),
        runs()[1] | {"error": "Too many\n\nTraceback"},
        {"request": body([USER]), "response": {"status": 429, "body": {"error": {"message": "Too many"}}}},
        {"request": body([USER]), "error": "Too many"},
    ],
)
def test_a_failed_call_has_its_error(tmp_path, record):
    call = only_call(tmp_path, record)
    assert (call.error, call.answer, call.gap) == ("Too many", None, None)


def test_tool_calls_that_sentry_drops_from_a_stream_come_from_the_next_request(tmp_path):
    flat = spans(sentry_names)
    flat[0]["attributes"] |= {"gen_ai.response.streaming": True, "gen_ai.response.text": "I look."}
    answer = read(tmp_path, transaction(flat))[0].calls[0].answer
    assert (answer.text, [made.id for made in answer.tool_calls]) == ("I look.", ["call_1"])


def test_sentry_lists_a_replys_text_except_in_its_python_integrations(tmp_path):
    record = sentry_call(**{"response.text": '["Sunny"]'}) | {"sdk": {"name": "sentry.python"}}
    assert only_call(tmp_path, record).answer.text == "Sunny"
    record["spans"][0]["origin"] = "auto.ai.openai"
    assert only_call(tmp_path, record).answer.text == '["Sunny"]'


def call_ids(tmp_path, *records):
    return [call.id for call in read(tmp_path, *records)[0].calls]


def test_nested_wrappers_are_one_call(tmp_path):
    full = genai(*PLAIN)
    assert call_ids(tmp_path, span("a", full), span("b", NO_CONTENT, "a"), span("c", full, "b")) == ["c"]
    assert call_ids(tmp_path, span("a", full), span("http", {}, "a"), span("b", NO_CONTENT, "http")) == ["a"]
    loop = [span("a", full), span("b", NO_CONTENT, "a"), span("c", NO_CONTENT, "a")]
    assert call_ids(tmp_path, *loop) == ["b", "c"]


def test_a_tools_own_model_call_is_kept(tmp_path):
    tool = span("tool", {"gen_ai.operation.name": "execute_tool"}, "a")
    assert call_ids(tmp_path, span("a", genai(*PLAIN)), tool, span("b", genai(*PLAIN), "tool")) == ["a", "b"]


def test_two_tracers_side_by_side_are_one_call(tmp_path):
    same = {"gen_ai.response.id": "m1"}
    outer = span("a", genai(*PLAIN) | same, start=1)
    assert call_ids(tmp_path, outer, span("b", NO_CONTENT | same, start=1.5)) == ["a"]
    assert call_ids(tmp_path, outer, span("b", NO_CONTENT | same, start=3)) == ["a", "b"]
    assert call_ids(tmp_path, outer, outer | {"span_id": "b"}) == ["a", "b"]


def test_parents_that_go_round_in_a_circle(tmp_path):
    assert call_ids(tmp_path, span("a", {}, "b"), span("b", {}, "a"), span("c", genai(*PLAIN), "c")) == ["c"]


def test_a_tool_that_failed_gives_no_result(tmp_path):
    assert read(tmp_path, spans(genai)[1] | {"status": {"code": "STATUS_CODE_ERROR"}})[0].tools == []


@pytest.mark.parametrize(
    ("written", "given"),
    [
        ("123", "123"),
        ("[draft] Hi", "[draft] Hi"),
        (json.dumps(json.dumps({"a": 1})), {"a": 1}),
        (json.dumps([SYSTEM, USER]), "Oslo?"),
        (json.dumps([SYSTEM, USER, SAYS, USER]), [USER, SAYS, USER]),
        ("__REDACTED__", "Oslo?"),
    ],
)
def test_the_roots_input(tmp_path, written, given):
    [trace] = read(tmp_path, span("root", {"input.value": written}, None), span("a", genai(*PLAIN)))
    assert trace.input == given


def test_a_root_with_no_input_takes_the_outermost_earliest(tmp_path):
    inner = [("deep", "late", 2), ("late", "root", 4), ("early", "root", 3)]
    records = [span(name, {"input.value": name}, parent, start) for name, parent, start in inner]
    [trace] = read(tmp_path, span("root", {}, None, 1), *records)
    assert (trace.input, trace.calls) == ("early", [])


def test_a_root_that_is_the_model_call_has_no_output_of_the_apps(tmp_path):
    copied = {"id": "t1", "input": body([SYSTEM, USER]), "output": completion(SAYS)}
    [trace] = read(tmp_path, copied | {"observations": [generation(copied["input"], copied["output"])]})
    assert (trace.input, trace.output) == ("Oslo?", None)
    [trace] = read(tmp_path, copied | {"observations": observations()})
    assert trace.output == "It is sunny."


def test_a_log_line_joins_the_line_whose_tool_calls_it_answers(tmp_path):
    first, second = log()
    del first["trace_id"]
    other = {"request": body([USER]), "response": completion(SAYS)}
    next_turn = {"request": body([*STEPS[1][0], SAYS, USER]), "response": completion(SAYS)}
    traces = read(tmp_path, first, other, second, next_turn)
    assert [(trace.line, len(trace.calls)) for trace in traces] == [(1, 2), (2, 1), (4, 1)]
    assert [trace.id for trace in read(tmp_path, other, first, second)] == [traces[1].id, traces[0].id]


def test_a_logs_headers_are_handed_over_and_not_kept(tmp_path):
    heard = []
    request = {"url": CHAT, "headers": {"Authorization": "Bearer k3y"}, "body": body([USER])}
    response = {"status": 200, "headers": {"set-cookie": "k3y"}, "body": completion(SAYS)}
    [trace] = read(tmp_path, {"request": request, "response": response}, on_request=heard.append)
    assert [(each.url, each.headers) for each in heard] == [(CHAT, {"authorization": "Bearer k3y"})]
    assert "k3y" not in trace.model_dump_json()


REAL_CALLS = {
    "agentevals-dev__tempo": 2,
    "langfuse__google": 1,
    "langfuse__langgraph": 2,
    "langfuse__microsoft": 2,
    "langfuse__openai": 2,
    "langfuse__pydantic": 1,
    "langfuse__vercel": 1,  # one of its two generations wraps the other
    "strands-agents__openai_agents_genai": 8,
    "strands-agents__openai_agents_openinference": 5,
}


@pytest.mark.parametrize("name", REAL_CALLS)
def test_real_exports(corpus, name):
    [trace] = read_traces(list((corpus / "traces").glob(f"{name}*")), print)
    assert trace.input
    assert [bool(call.answer) for call in trace.calls] == [True] * REAL_CALLS[name]
