"""Exports as a person, or a tracer that is set up by hand, writes them."""

import json

import pytest

from harness.traces.formats.content import gaps
from tests.support.exports import SAYS, SYSTEM, USER, body, completion, read, span, with_parts

TEXT = SAYS["content"]
LLM = {"openinference.span.kind": "LLM"}
FLAT_PROMPT = {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": "Oslo?"}


def chat(asked="Oslo?", said=TEXT):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": [with_parts(USER | {"content": asked})],
        "gen_ai.output.messages": [with_parts(SAYS | {"content": said})],
    }


CALL = chat()


def only_call(tmp_path, *values):
    [trace] = read(tmp_path, *values)
    [call] = trace.calls
    return call


def logged(response, **fields):
    return {"request": body([USER]), "response": response} | fields


def generation(output, given=(USER,)):
    return {"id": "g", "traceId": "t1", "type": "GENERATION", "input": given, "output": output}


def run(outputs):
    return {"id": "t1", "run_type": "llm", "inputs": {"messages": [USER]}, "outputs": outputs}


def with_root(tmp_path, attributes, asked="Oslo?", said=TEXT):
    [trace] = read(tmp_path, span("root", attributes, None), span("a", chat(asked, said)))
    return trace


STREAMS = {
    "openai": [
        {"choices": [{"delta": {"content": "It is "}}]},
        {"choices": [{"delta": {"content": "sunny."}, "finish_reason": "stop"}]},
    ],
    "anthropic": [
        {"type": "message_start", "message": {"type": "message", "role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": TEXT}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ],
    "responses": [
        {"type": "response.created", "response": {"object": "response", "status": "in_progress"}},
        {"type": "response.in_progress", "response": {"object": "response", "status": "in_progress"}},
        {
            "type": "response.completed",
            "response": {
                "object": "response",
                "status": "completed",
                "output": [{"type": "message", "content": [{"type": "output_text", "text": TEXT}]}],
            },
        },
    ],
    "gemini": [
        {"candidates": [{"content": {"parts": [{"text": "It is "}]}}]},
        {"candidates": [{"content": {"parts": [{"text": "sunny."}]}, "finishReason": "STOP"}]},
    ],
    "ollama": [
        {"model": "m", "message": {"role": "assistant", "content": "It is "}, "done": False},
        {"model": "m", "message": {"role": "assistant", "content": "sunny."}, "done": True},
    ],
}
SPELLINGS = {
    "events": lambda events: events,
    "text": lambda events: "".join(f"data: {json.dumps(event)}\n\n" for event in events),
    "lines": lambda events: [f"data: {json.dumps(event)}" for event in events],
    "json lines": lambda events: "".join(f"{json.dumps(event)}\n" for event in events),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("api", STREAMS)
def test_a_logged_stream_with_no_url_is_read_by_its_own_api(tmp_path, api, spelling):
    spell, events = SPELLINGS[spelling], STREAMS[api]
    answer = only_call(tmp_path, logged(spell(events))).answer
    assert (answer.text, answer.finish, answer.has_more) == (TEXT, "stop", False)


@pytest.mark.parametrize("api", ["openai", "anthropic", "responses", "gemini"])
def test_a_logged_stream_that_broke_off_has_no_answer(tmp_path, api):
    assert only_call(tmp_path, logged(SPELLINGS["text"](STREAMS[api][:1] * 2))).answer is None


NO_REPLIES = {
    "a stream of no known API": logged([{"token": "It"}, {"token": "is"}]),
    "the last chunk alone": logged(STREAMS["openai"][-1]),
    "a repr": logged("ChatCompletion(id='c1', choices=[])"),
    "a gateway's text": logged("upstream connect error", url="https://api.openai.com/v1/chat/completions"),
    "an error with no status": span("a", CALL | {"error.type": "timeout"}),
}


@pytest.mark.parametrize("name", NO_REPLIES)
def test_what_the_model_did_not_say_is_no_answer(tmp_path, name):
    call = only_call(tmp_path, NO_REPLIES[name])
    assert call.answer is None
    assert call.gap or call.error


@pytest.mark.parametrize(
    ("gap", "record"),
    [
        (gaps.LENGTH_LIMIT, generation(json.dumps(SAYS)[:-5])),
        (gaps.LENGTH_LIMIT, generation(TEXT, json.dumps([USER])[:-5])),
        (
            gaps.LENGTH_LIMIT,
            span("a", LLM | {"input.value": json.dumps(body([USER]))[:60], "output.value": TEXT}),
        ),
        (
            gaps.LENGTH_LIMIT,
            span("a", LLM | FLAT_PROMPT | {"output.value": json.dumps(completion(SAYS))[:60]}),
        ),
        (gaps.LANGFUSE_CUT, generation("<truncated due to size exceeding limit>")),
        (gaps.LANGFUSE_CUT, generation("It is[TRUNCATED: Field exceeded size limit]")),
        (gaps.LANGFUSE_CUT, generation(TEXT, "<fully masked due to failed mask function>")),
    ],
)
def test_a_body_that_is_cut_is_not_taken_for_a_text(tmp_path, gap, record):
    call = only_call(tmp_path, record)
    assert (call.answer, call.gap) == (None, gap)


@pytest.mark.parametrize(
    "text", ['"Quoted"', '{"a":  1}', '{"id": 7, "name": "Cut by max_tok', json.dumps(SAYS)]
)
def test_a_text_of_the_models_is_kept_to_the_letter(tmp_path, text):
    value = LLM | FLAT_PROMPT | {"output.value": text}
    records = [
        value | {"output.mime_type": "text/plain"},
        value | {"llm.output_messages.0.message.content": text},
    ]
    if "role" not in text:
        records.append(value)
    assert {only_call(tmp_path, span("a", record)).answer.text for record in records} == {text}


def test_a_logged_text_keeps_its_quotes(tmp_path):
    assert only_call(tmp_path, logged('"Quoted"')).answer.text == '"Quoted"'


def test_langfuse_gives_a_number_as_data(tmp_path):
    assert only_call(tmp_path, generation(42)).answer.text == "42"


def test_choices_are_not_run_together(tmp_path):
    choices = {
        "gen_ai.output.messages": [with_parts(SAYS)] * 2,
        "gen_ai.response.finish_reasons": ["stop"] * 2,
    }
    assert only_call(tmp_path, span("a", CALL | choices)).answer.has_more


def test_a_reply_with_no_role_keeps_its_tool_calls(tmp_path):
    function = {"tool_calls": [{"id": "c", "function": {"name": "weather", "arguments": "{}"}}]}
    blocks = [{"type": "tool_use", "id": "c", "name": "weather", "input": {}}]
    for output in (function, blocks):
        answer = only_call(tmp_path, generation(json.dumps(output))).answer
        assert (answer.text, [made.name for made in answer.tool_calls]) == ("", ["weather"])


IDS = {"trace_id": "t1", "span_id": "a"}
TYPED = {name: {"type": "string", "value": value} for name, value in CALL.items()}
ORDINARY = {
    "each message as JSON": [span("a", CALL | {"gen_ai.input.messages": [json.dumps(with_parts(USER))]})],
    "only the reply's model": [
        span("a", {name: CALL[name] for name in CALL if "messages" in name} | {"gen_ai.response.model": "m"})
    ],
    "Traceloop's thoughts": [
        span(
            "a",
            {"gen_ai.prompt.0.content": "Oslo?", "gen_ai.completion.1.content": TEXT}
            | {"gen_ai.completion.0.role": "thinking", "gen_ai.completion.0.content": "Hm."},
        )
    ],
    "a span's id as id": [{"traceId": "t1", "id": "a", "attributes": CALL}],
    "OpenInference with no kind": [span("a", FLAT_PROMPT | {"output.value": TEXT})],
    "OpenInference's prompts": [span("a", LLM | {"llm.prompts": ["Oslo?"], "output.value": TEXT})],
    "Sentry's data": [IDS | {"data": CALL, "status": "OK"}],
    "Sentry's types": [IDS | {"attributes": TYPED}],
    "Sentry's rows": [{"data": [{"id": "a", "trace": "t1", "span.op": "gen_ai.chat"} | CALL]}],
    "Langfuse's bare trace": [{"id": "t1", "name": "chat", "timestamp": "2026-01-01"}, generation(TEXT)],
    "Langfuse's text encoded": [generation(json.dumps(TEXT), json.dumps(json.dumps([USER])))],
    "Langfuse's blocks": [generation([{"type": "text", "text": TEXT}])],
    "a run as a text": [[json.dumps(run(completion(SAYS)))]],
    "a run's message": [run({"message": SAYS})],
    "a run's messages": [run({"messages": [SAYS]})],
    "a run's pair": [run({"output": ["assistant", TEXT]})],
    "a run's completion": [run({"choices": [{"text": TEXT}]})],
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_export_gives_its_call(tmp_path, name):
    call = only_call(tmp_path, *ORDINARY[name])
    assert ([turn.text for turn in call.messages], call.answer.text) == (["Oslo?"], TEXT)


def test_a_model_that_is_named_outside_the_usual_field(tmp_path):
    for line in (
        {"request": {"contents": "Oslo?"}, "model": "m"},
        {"request": {"modelId": "m", "messages": [USER]}},
    ):
        assert only_call(tmp_path, line | {"response": TEXT}).model == "m"


@pytest.mark.parametrize(
    ("reply_id", "texts"), [("c1", ["Be brief.", "Then."]), ("resp_1", ["Then.", "Be brief."])]
)
def test_pydantic_ais_instructions_stand_where_it_sends_them(tmp_path, reply_id, texts):
    attributes = CALL | {
        "gen_ai.input.messages": [with_parts(SYSTEM), with_parts(USER)],
        "gen_ai.system_instructions": [{"type": "text", "content": "Then."}],
        "gen_ai.response.id": reply_id,
        "model_request_parameters": "{}",
    }
    assert [turn.text for turn in only_call(tmp_path, span("a", attributes)).messages] == [*texts, "Oslo?"]


@pytest.mark.parametrize(
    ("attributes", "asked", "given"),
    [
        ({"input.value": '{"a":  1}'}, 'Mend {"a":  1}', '{"a":  1}'),
        ({"input.value": '"Oslo?"'}, '"Oslo?"', '"Oslo?"'),
        ({"input.value": '"Oslo?"'}, 'Answer "Oslo?"', "Oslo?"),
        ({"input.value": json.dumps('{"a": 1}'), "input.mime_type": "application/json"}, "Hi", '{"a": 1}'),
        ({"input.value": "42", "input.mime_type": "application/json"}, "Hi", 42),
        ({"traceloop.entity.input": '{"args": ["Oslo?"], "kwargs": {}}'}, "Hi", "Oslo?"),
        ({"traceloop.entity.input": '{"args": [], "kwargs": {"city": "Oslo"}}'}, "Hi", {"city": "Oslo"}),
        ({"traceloop.entity.input": '{"args": [], "kwargs": {}}'}, "Hi", "Hi"),
        ({"gen_ai.input.messages": '[{"parts": [{"ty'}, "Hi", "Hi"),
        ({"gen_ai.request.messages": "[Filtered]"}, "Hi", "Hi"),
    ],
)
def test_the_roots_input_is_what_the_app_got(tmp_path, attributes, asked, given):
    assert with_root(tmp_path, attributes, asked=asked).input == given


@pytest.mark.parametrize(
    ("attributes", "said", "returned"),
    [
        ({"final_result": '"Quoted"'}, '"Quoted"', '"Quoted"'),
        ({"final_result": '"sunny"'}, '{"sky": "sunny"}', "sunny"),
        ({"output.value": json.dumps(SAYS | {"sources": [1]})}, TEXT, SAYS | {"sources": [1]}),
        ({"output.value": json.dumps([USER, SAYS])}, TEXT, [USER, SAYS]),
        ({"output.value": json.dumps(completion(SAYS))}, TEXT, TEXT),
        ({"gen_ai.output.messages": json.dumps([with_parts(SAYS)])}, TEXT, TEXT),
        ({"gen_ai.response.text": "[Filtered]"}, TEXT, None),
    ],
)
def test_the_roots_output_is_what_the_app_returned(tmp_path, attributes, said, returned):
    assert with_root(tmp_path, attributes, said=said).output == returned


def test_a_runs_text_is_not_decoded(tmp_path):
    [trace] = read(tmp_path, run({"output": '"Quoted"'}) | {"run_type": "chain"})
    assert trace.output == '"Quoted"'


@pytest.mark.parametrize(("listed", "arguments"), [(["Oslo"], "Oslo"), (["Oslo", 2], None), ([], {})])
def test_a_decorated_tools_arguments(tmp_path, listed, arguments):
    tool = generation("sunny", {"args": listed, "kwargs": {}}) | {"type": "TOOL", "name": "weather"}
    assert read(tmp_path, tool)[0].tools[0].arguments == arguments


def test_a_step_beside_the_call_is_not_the_root(tmp_path):
    search = generation(["A page."], "Oslo?") | {"id": "s", "type": "SPAN"}
    [trace] = read(tmp_path, search, generation(TEXT))
    assert (trace.input, trace.output) == ("Oslo?", None)


def test_a_traces_own_output_does_not_make_the_request_its_input(tmp_path):
    own = {"id": "t1", "input": body([USER]), "output": "Sunny."}
    [trace] = read(tmp_path, own | {"observations": [generation(TEXT, body([USER]))]})
    assert (trace.input, trace.output) == ("Oslo?", "Sunny.")
