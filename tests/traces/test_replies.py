"""A traced answer, written as each provider's reply, is read back by the real SDKs and by our own readers."""

import asyncio
import base64
import io
import json
import struct
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import httpx
import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from harness.models import Request
from harness.providers import framing
from harness.providers.decode import decode
from harness.providers.prices import price
from harness.traces.model import Answer, RequestedTool
from harness.traces.replies import CannotWrite, reply_to
from tests.support.corpus import exchanges
from tests.support.properties import json_values, quick

AT = 1_700_000_000.5
HI = [{"role": "user", "content": "Hi"}]
OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash"
VERTEX = "https://aiplatform.googleapis.com/v1/projects/p/locations/l/publishers/anthropic/models/claude"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.claude-3-haiku-20240307-v1%3A0"
OLLAMA = "http://localhost:11434/api"
CHAT = {"model": "gpt-4o-mini", "messages": HI}
CLAUDE = {"model": "claude-haiku-4-5", "max_tokens": 50, "messages": HI}
HOSTED_CLAUDE = {"anthropic_version": "v", "messages": HI}
CONTENTS = {"contents": [{"parts": [{"text": "Hi"}]}]}
CONVERSE = {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
# By name: the address, the address of its stream, and the body.
ROUTES = {
    "chat": (f"{OPENAI}/chat/completions", None, CHAT),
    "azure": (
        "https://x.openai.azure.com/openai/deployments/gpt-4o/chat/completions?v=1",
        None,
        {"messages": HI},
    ),
    "responses": (f"{OPENAI}/responses", None, {"model": "gpt-4o-mini", "input": "Hi"}),
    "anthropic": ("https://api.anthropic.com/v1/messages", None, CLAUDE),
    "vertex": (f"{VERTEX}:rawPredict", f"{VERTEX}:streamRawPredict", HOSTED_CLAUDE),
    "invoke": (f"{BEDROCK}/invoke", f"{BEDROCK}/invoke-with-response-stream", HOSTED_CLAUDE),
    "gemini": (f"{GEMINI}:generateContent", f"{GEMINI}:streamGenerateContent?alt=sse", CONTENTS),
    "gemini array": (f"{GEMINI}:generateContent", f"{GEMINI}:streamGenerateContent", CONTENTS),
    "ollama": (f"{OLLAMA}/chat", None, CHAT),
    "converse": (f"{BEDROCK}/converse", f"{BEDROCK}/converse-stream", CONVERSE),
}
CALLS = [
    RequestedTool(name="weather", arguments='{"city":  "Zürich", "day_of": null}', id="call_1"),
    RequestedTool(name="weather", arguments='{"city": "Oslo"}'),
    RequestedTool(name="now", arguments="{}"),
]
ANSWERS = {
    "text": Answer(text="It is\n\nsunny \u2028☀", input_tokens=7, output_tokens=3),
    "empty": Answer(),
    "tools": Answer(text="Let me look.", tool_calls=CALLS, input_tokens=7),
    "cut": Answer(text="It is", finish="length"),
    "refusal": Answer(finish="refusal"),
}
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def post(url, body):
    return Request("POST", url, {}, json.dumps(body).encode())


def request_for(route, stream=False, **fields):
    url, stream_url, body = ROUTES[route]
    if not stream_url:
        return post(url, body | {"stream": stream} | fields)
    return post(stream_url if stream else url, body | fields)


def write(request, answer, call_id="span"):
    return reply_to(request, answer, call_id=call_id, at=AT)


def read(request, answer):
    return decode(request, write(request, answer))


def written(request, answer):
    return json.loads(write(request, answer).body)


def events(response):
    return framing.read(response.headers["content-type"], response.body).events


def transport(answer, library=httpx2):
    def handle(sent):
        response = write(Request(sent.method, str(sent.url), {}, sent.content), answer)
        return library.Response(response.status, headers=dict(response.headers), content=response.body)

    return library.MockTransport(handle)


def openai_client(answer, strict=True):
    import openai

    http = httpx2.Client(transport=transport(answer))
    return openai.OpenAI(api_key="k", base_url=OPENAI, http_client=http, _strict_response_validation=strict)


def anthropic_client(answer):
    import anthropic

    http = httpx2.Client(transport=transport(answer))
    return anthropic.Anthropic(api_key="k", http_client=http, _strict_response_validation=True)


def gemini_client(answer):
    from google import genai

    options = {"httpx_client": httpx2.Client(transport=transport(answer))}
    return genai.Client(vertexai=False, api_key="k", http_options=options)


def ollama_client(answer):
    import ollama

    return ollama.Client("http://localhost:11434", transport=transport(answer, httpx))


def bedrock_client(answer):
    import boto3
    from botocore.awsrequest import AWSResponse
    from urllib3 import HTTPResponse

    def send(request, **_):
        response = write(Request(request.method, request.url, {}, request.body), answer)
        raw = HTTPResponse(io.BytesIO(response.body), preload_content=False)
        return AWSResponse(request.url, response.status, response.headers, raw)

    client = boto3.client("bedrock-runtime", "us-east-1", aws_access_key_id="k", aws_secret_access_key="s")
    client.meta.events.register("before-send", send)
    return client


class Seen(NamedTuple):
    text: str
    calls: list
    reason: str


def ask_chat(answer, stream):
    completions = openai_client(answer).chat.completions
    if stream:
        with completions.stream(**CHAT, stream_options={"include_usage": True}) as chunks:
            choice = chunks.until_done().current_completion_snapshot.choices[0]
    else:
        choice = completions.create(**CHAT).choices[0]
    calls = [
        (call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls or []
    ]
    return Seen(choice.message.content or "", calls, choice.finish_reason)


def ask_responses(answer, stream):
    responses = openai_client(answer).responses
    if stream:
        with responses.stream(model="gpt-4o-mini", input="Hi") as chunks:
            seen = list(chunks)
        response = seen[-1].response
        assert (
            "".join(each.delta for each in seen if each.type == "response.output_text.delta") == answer.text
        )
    else:
        response = responses.create(model="gpt-4o-mini", input="Hi")
    calls = [
        (item.name, json.loads(item.arguments)) for item in response.output if item.type == "function_call"
    ]
    return Seen(response.output_text, calls, getattr(response.incomplete_details, "reason", response.status))


def claude_message(client, stream):
    if not stream:
        return client.messages.create(**CLAUDE)
    with client.messages.stream(**CLAUDE) as chunks:
        return chunks.get_final_message()


def ask_anthropic(answer, stream):
    message = claude_message(anthropic_client(answer), stream)
    text = "".join(block.text for block in message.content if block.type == "text")
    calls = [(block.name, block.input) for block in message.content if block.type == "tool_use"]
    return Seen(text, calls, message.stop_reason)


def ask_gemini(answer, stream):
    with gemini_client(answer) as client:
        if stream:
            [reply] = client.models.generate_content_stream(model="gemini-2.5-flash", contents="Hi")
        else:
            reply = client.models.generate_content(model="gemini-2.5-flash", contents="Hi")
    calls = [(call.name, call.args) for call in reply.function_calls or []]
    return Seen(reply.text or "", calls, reply.candidates[0].finish_reason.value)


def ask_ollama(answer, stream):
    reply = ollama_client(answer).chat("smollm2", HI, stream=stream)
    parts = list(reply) if stream else [reply]
    calls = [call.function for part in parts for call in part.message.tool_calls or []]
    text = "".join(part.message.content for part in parts)
    return Seen(text, [(call.name, call.arguments) for call in calls], parts[-1].done_reason)


def ask_converse(answer, stream):
    client = bedrock_client(answer)
    if not stream:
        reply = client.converse(modelId="nova", **CONVERSE)
        blocks = reply["output"]["message"]["content"]
        calls = [
            (block["toolUse"]["name"], block["toolUse"]["input"]) for block in blocks if "toolUse" in block
        ]
        return Seen("".join(block.get("text", "") for block in blocks), calls, reply["stopReason"])
    seen = list(client.converse_stream(modelId="nova", **CONVERSE)["stream"])
    names = [
        each["contentBlockStart"]["start"]["toolUse"]["name"] for each in seen if "contentBlockStart" in each
    ]
    deltas = [each["contentBlockDelta"]["delta"] for each in seen if "contentBlockDelta" in each]
    arguments = [json.loads(delta["toolUse"]["input"]) for delta in deltas if "toolUse" in delta]
    text = "".join(delta.get("text", "") for delta in deltas)
    return Seen(text, list(zip(names, arguments, strict=True)), seen[-2]["messageStop"]["stopReason"])


# Each SDK's word for how each of ANSWERS ended.
REASONS = {
    ask_chat: ["stop", "stop", "tool_calls", "length", "content_filter"],
    ask_responses: ["completed", "completed", "completed", "max_output_tokens", "content_filter"],
    ask_anthropic: ["end_turn", "end_turn", "tool_use", "max_tokens", "refusal"],
    ask_gemini: ["STOP", "STOP", "STOP", "MAX_TOKENS", "SAFETY"],
    ask_ollama: ["stop", "stop", "stop", "length"],
    ask_converse: ["end_turn", "end_turn", "tool_use", "max_tokens", "content_filtered"],
}


def calls_of(answer):
    return [(call.name, json.loads(call.arguments)) for call in answer.tool_calls]


@both_ways
@pytest.mark.parametrize("ask", REASONS)
def test_each_sdk_reads_each_kind_of_answer(ask, stream):
    for answer, reason in zip(ANSWERS.values(), REASONS[ask], strict=False):
        assert ask(answer, stream) == (answer.text, calls_of(answer), reason)


@both_ways
@pytest.mark.parametrize("responses", [False, True], ids=["chat", "responses"])
def test_langchain_reads_each_kind_of_answer(responses, stream):
    from langchain_openai import ChatOpenAI

    for answer in ANSWERS.values():
        model = ChatOpenAI(
            model="gpt-4o-mini",
            api_key="k",
            http_client=httpx2.Client(transport=transport(answer)),
            use_responses_api=responses,
            streaming=stream,
            stream_usage=True,
        )
        message = model.invoke("Hi")
        assert message.text == answer.text
        assert [(call["name"], call["args"]) for call in message.tool_calls] == calls_of(answer)
        if answer.output_tokens:
            assert message.usage_metadata["total_tokens"] == 10


def pydantic_ai_model(name, answer):
    from pydantic_ai.models import infer_model
    from pydantic_ai.providers import infer_provider_class

    http = httpx2.AsyncClient(transport=transport(answer), timeout=600)
    return infer_model(name, lambda provider: infer_provider_class(provider)(api_key="k", http_client=http))


@both_ways
@pytest.mark.parametrize(
    "name",
    [
        "openai-chat:gpt-test",
        "openai-responses:gpt-test",
        "anthropic:claude-test",
        "google:gemini-test",
    ],
)
def test_pydantic_ai_reads_each_kind_of_answer(name, stream):
    from pydantic_ai import ModelRequest, direct

    async def ask(model):
        messages = [ModelRequest.user_text_prompt("Hi")]
        if not stream:
            return await direct.model_request(model, messages, model_settings={"max_tokens": 50})
        async with direct.model_request_stream(model, messages) as chunks:
            async for _ in chunks:
                pass
            return chunks.get()

    for answer in ANSWERS.values():
        reply = asyncio.run(ask(pydantic_ai_model(name, answer)))
        assert (reply.text or "") == answer.text
        assert [(call.tool_name, call.args_as_dict()) for call in reply.tool_calls] == calls_of(answer)
        if answer.finish:
            assert reply.finish_reason == {"length": "length", "refusal": "content_filter"}[answer.finish]
        if answer.output_tokens:
            assert (reply.usage.input_tokens, reply.usage.output_tokens) == (7, 3)


class City(BaseModel):
    name: str


def test_openais_helpers_parse_an_answer_and_show_a_refusal():
    client = openai_client(Answer(text='{"name": "Oslo"}'))
    assert (
        client.chat.completions.parse(**CHAT, response_format=City).choices[0].message.parsed.name == "Oslo"
    )
    with client.responses.stream(model="m", input="Hi", text_format=City) as chunks:
        assert chunks.get_final_response().output_parsed.name == "Oslo"

    client = openai_client(Answer(refusal="I cannot."))
    with client.chat.completions.stream(**CHAT, response_format=City) as chunks:
        message = chunks.get_final_completion().choices[0].message
    assert (message.refusal, message.content) == ("I cannot.", None)
    with client.responses.stream(model="m", input="Hi", text_format=City) as chunks:
        assert chunks.get_final_response().output[0].content[0].refusal == "I cannot."


@both_ways
def test_anthropics_sdk_reads_it_from_bedrock_and_vertex(stream):
    import anthropic

    http = httpx2.Client(transport=transport(ANSWERS["tools"]))
    for client in (
        anthropic.AnthropicBedrock(aws_access_key="k", aws_secret_key="s", aws_region="r", http_client=http),
        anthropic.AnthropicVertex(access_token="k", project_id="p", region="r", http_client=http),
    ):
        text, *calls = claude_message(client, stream).content
        assert text.text == "Let me look."
        assert [(call.name, call.input) for call in calls] == calls_of(ANSWERS["tools"])


def test_ollama_generates_and_streams_unless_told_not_to():
    client = ollama_client(ANSWERS["cut"])
    assert client.generate("m", "Hi").response == "It is"
    assert [part.response for part in client.generate("m", "Hi", stream=True)] == ["It is", ""]
    assert read(post(f"{OLLAMA}/chat", CHAT), ANSWERS["text"]).streamed


def test_gemini_streams_a_json_array_without_alt_sse():
    [chunk] = written(request_for("gemini array", stream=True), ANSWERS["cut"])
    assert chunk["candidates"][0]["content"]["parts"] == [{"text": "It is"}]


answers = st.builds(
    Answer,
    text=st.text(),
    tool_calls=st.lists(
        st.builds(
            RequestedTool,
            name=st.sampled_from(["a", "b"]),
            arguments=st.dictionaries(st.text(max_size=4), json_values, max_size=2).map(json.dumps),
        ),
        max_size=3,
    ),
    finish=st.sampled_from([None, "stop", "length"]),
    id=st.just("traced"),
    input_tokens=st.integers(1, 999),
    output_tokens=st.integers(0, 999),
)


@quick
@given(answers, st.booleans())
def test_any_answer_reads_back_the_same_on_every_route(answer, stream):
    for route in ROUTES:
        request = request_for(route, stream, stream_options={"include_usage": True})
        call = read(request, answer)
        assert (call.text, call.streamed, call.failure) == (answer.text, stream, None)
        assert [(made.name, made.arguments) for made in call.tool_calls] == calls_of(answer)
        assert (call.finish == "length") == (answer.finish == "length")
        assert (call.input_tokens, call.output_tokens) == (answer.input_tokens, answer.output_tokens)
        assert call.id == "traced" or route in ("ollama", "converse")


@pytest.mark.parametrize("route", ["chat", "responses", "anthropic", "converse"])
def test_traced_ids_are_kept_and_missing_ones_come_from_the_calls_id(route):
    request, answer = request_for(route), ANSWERS["tools"]
    assert write(request, answer).body == write(request, answer).body
    ids = [call.id for span in "ab" for call in decode(request, write(request, answer, span)).tool_calls]
    assert ids[0] == ids[3] == "call_1"
    assert len(set(ids)) == 5


@both_ways
@pytest.mark.parametrize("route", ["chat", "responses", "anthropic", "gemini", "converse"])
def test_missing_token_counts_give_an_unknown_cost(route, stream):
    request = request_for(route, stream, stream_options={"include_usage": True})
    assert price(read(request, Answer(text="a", input_tokens=7, output_tokens=3))) > 0
    for counts in ({}, {"input_tokens": 7}, {"output_tokens": 3}):
        assert price(read(request, Answer(text="a", **counts))) is None


def test_a_chat_stream_has_a_chunk_for_usage_only_when_asked():
    *chunks, _ = events(write(request_for("chat", stream=True), ANSWERS["text"]))
    assert all(chunk.value["choices"] and "usage" not in chunk.value for chunk in chunks)


@both_ways
@pytest.mark.parametrize("route", ROUTES)
def test_cut_arguments_are_given_as_text_or_not_at_all(route, stream):
    answer = Answer(tool_calls=[RequestedTool(name="find", arguments='{"q":  "Os')], finish="length")
    request = request_for(route, stream)
    if route in ("chat", "azure", "responses") or (stream and not route.startswith(("gemini", "ollama"))):
        assert read(request, answer).tool_calls[0].arguments == '{"q":  "Os'
    else:
        with pytest.raises(CannotWrite, match="calls find with arguments that are no JSON object"):
            write(request, answer)


def test_a_call_takes_the_form_in_which_the_request_declares_its_tool():
    answer = Answer(tool_calls=[RequestedTool(name="sql", arguments="select 1")])
    [choice] = written(request_for("chat", functions=[{"name": "sql"}]), answer)["choices"]
    assert choice["message"]["function_call"] == {"name": "sql", "arguments": "select 1"}
    assert choice["finish_reason"] == "function_call"
    [choice] = written(request_for("chat", tools=[{"custom": {"name": "sql"}}]), answer)["choices"]
    assert choice["message"]["tool_calls"][0]["custom"] == {"name": "sql", "input": "select 1"}
    group = {"type": "namespace", "name": "db", "tools": [{"type": "custom", "name": "sql"}]}
    [item] = written(request_for("responses", tools=[group]), answer)["output"]
    assert (item["type"], item["namespace"], item["input"]) == ("custom_tool_call", "db", "select 1")


def test_a_traced_stop_after_tool_calls_is_kept():
    assert ask_chat(Answer(tool_calls=CALLS, finish="stop"), stream=False).reason == "stop"


SHELL = Answer(tool_calls=[RequestedTool(name="shell", arguments="{}")])
OTHER_TEXT = {"choices": [{"message": {"content": "b"}, "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    ("request_", "answer", "words"),
    [
        (post("https://example.com/orders", {}), Answer(), "no model call"),
        (post(f"{OPENAI}/completions", {"model": "m", "prompt": "Hi"}), Answer(), "/v1/completions"),
        (post(f"{BEDROCK}/invoke", {"prompt": "Hi"}), Answer(), "traces do not answer"),
        (request_for("chat"), Answer(has_more=True), "more than text"),
        (request_for("chat"), Answer(has_more=True, api="openai-chat", whole={"a": 1}), "more than text"),
        (request_for("gemini"), Answer(has_more=True, api="openai-chat", whole=OTHER_TEXT), "more than text"),
        (request_for("chat"), Answer(text="a", api="openai-chat", whole=OTHER_TEXT), "another text"),
        (
            request_for("chat"),
            Answer(text="b", finish="length", api="openai-chat", whole=OTHER_TEXT),
            "`length`",
        ),
        (request_for("chat"), Answer(finish="error"), "an error"),
        (request_for("chat"), Answer(finish="tool_calls"), "does not hold"),
        (request_for("chat", n=2), Answer(), "asks for 2"),
        (request_for("gemini", generation_config={"candidate_count": 3}), Answer(), "asks for 3"),
        (request_for("chat", logprobs=True), Answer(), "log probabilities"),
        (request_for("responses", tools=[{"type": "shell"}]), SHELL, "built-in tool shell"),
        (request_for("ollama"), Answer(finish="refusal"), "a refusal"),
        (request_for("converse"), Answer(refusal="No."), "a refusal"),
        (post(f"{OLLAMA}/generate", {"model": "m", "prompt": "Hi"}), SHELL, "other tool calls"),
    ],
)
def test_what_cannot_be_said_faithfully_is_refused(request_, answer, words):
    with pytest.raises(CannotWrite, match=words):
        write(request_, answer)


@both_ways
def test_an_anthropic_dump_keeps_its_thinking_and_citations(stream):
    from anthropic.types import Message

    cited = {"type": "web_search_result_location", "cited_text": "c", "encrypted_index": "e", "url": "u"}
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": "signed"},
        {"type": "redacted_thinking", "data": "hidden"},
        {"type": "text", "text": "Oslo", "citations": [cited | {"title": "t"}]},
        {"type": "tool_use", "id": "toolu_1", "name": "find", "input": {"q": None}},
    ]
    usage = {"input_tokens": 7, "output_tokens": 3, "cache_read_input_tokens": 5}
    real = Message(id="msg_1", type="message", role="assistant", model="m", content=content, usage=usage)
    real.stop_reason = "tool_use"
    calls = [RequestedTool(name="find", arguments='{"q": null}')]
    answer = Answer(text="Oslo", tool_calls=calls, api="anthropic", whole=real.model_dump())
    message = claude_message(anthropic_client(answer), stream)
    assert message.model_dump(exclude_none=True, warnings=False) == real.model_dump(exclude_none=True)
    assert answer.whole == real.model_dump()


@both_ways
def test_a_gemini_dump_keeps_its_signature_and_the_keys_of_its_arguments(stream):
    from google.genai import types

    call = {"function_call": {"name": "find", "args": {"day_of": None}}, "thought_signature": b"\xfb\xff\x00"}
    content = {"role": "model", "parts": [{"text": "Hm.", "thought": True}, call]}
    real = types.GenerateContentResponse(candidates=[{"content": content, "finish_reason": "STOP"}])
    calls = [RequestedTool(name="find", arguments='{"day_of": null}')]
    with gemini_client(Answer(tool_calls=calls, api="gemini", whole=real.model_dump(mode="json"))) as client:
        if stream:
            [reply] = client.models.generate_content_stream(model="m", contents="Hi")
        else:
            reply = client.models.generate_content(model="m", contents="Hi")
    assert reply.candidates == real.candidates


def test_a_chat_dump_streams_all_of_its_choices_and_loses_what_the_sdk_added():
    first = {"content": "a", "reasoning_content": "Hm.", "parsed": {"a": 1}, "audio": None}
    whole = {"choices": [{"message": first}, {"message": {"content": "b"}, "finish_reason": "length"}]}
    answer = Answer(text="a", api="openai-chat", whole=whole, has_more=True)
    with openai_client(answer).chat.completions.stream(**CHAT, n=2) as chunks:
        choices = chunks.until_done().current_completion_snapshot.choices
    assert [(each.message.content, each.finish_reason) for each in choices] == [
        ("a", "stop"),
        ("b", "length"),
    ]
    assert choices[0].message.reasoning_content == "Hm."
    assert not {"parsed", "audio"} & written(request_for("chat"), answer)["choices"][0]["message"].keys()


def test_a_responses_dump_streams_its_reasoning_and_annotations():
    note = {"type": "file_path", "file_id": "f", "index": 0}
    thought = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm."}]}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    message["content"] = [{"type": "output_text", "text": "a", "annotations": [note]}]
    answer = Answer(text="a", api="openai-responses", whole={"output": [thought | {"status": None}, message]})
    seen = list(openai_client(answer).responses.create(model="m", input="Hi", stream=True))
    assert [each.delta for each in seen if each.type.endswith(".delta")] == ["Hm.", "a"]
    assert "response.output_text.annotation.added" in [each.type for each in seen]
    assert [item.to_dict() for item in seen[-1].response.output] == [thought, message]


def embedded(*vectors):
    return Answer(api="embeddings", whole={"data": [{"embedding": each} for each in vectors]}, has_more=True)


def embedding_request(**fields):
    return post(f"{OPENAI}/embeddings", {"model": "m", "input": "Hi"} | fields)


PACKED = base64.b64encode(struct.pack("<2f", 0.5, -2.0)).decode()


@pytest.mark.parametrize("traced", [PACKED, [0.5, -2.0]])
def test_vectors_come_in_the_encoding_that_is_asked_for(traced):
    for fields, wanted in (({}, [0.5, -2.0]), ({"encoding_format": "base64"}, PACKED)):
        assert written(embedding_request(**fields), embedded(traced))["data"][0]["embedding"] == wanted


@pytest.mark.parametrize("vector", [[0.5, -2.0], [0.1, 0.2]])
def test_openais_sdk_gets_the_traced_numbers_exactly(vector):
    client = openai_client(embedded(vector), strict=False)
    assert client.embeddings.create(model="m", input="Hi").data[0].embedding == vector


def test_ollamas_and_geminis_sdks_read_their_vectors():
    answer = Answer(api="embeddings", whole={"embeddings": [[0.1]]}, has_more=True)
    assert ollama_client(answer).embed("m", "Hi").embeddings == [[0.1]]
    with gemini_client(Answer(api="embeddings", whole={"embeddings": [{"values": [0.1]}]})) as client:
        assert client.models.embed_content(model="m", contents="Hi").embeddings[0].values == [0.1]


@pytest.mark.parametrize(
    ("fields", "answer", "words"),
    [
        ({}, Answer(has_more=True), "lacks its vectors"),
        ({}, Answer(api="embeddings", whole={"embeddings": [[0.1]]}), "another API's form"),
        ({}, embedded("__REDACTED__"), "cut or hid"),
        ({}, embedded([0.5, "..."]), "cut or hid"),
        ({"input": ["a", "b"]}, embedded([0.5]), "1 of the request's 2"),
        ({"dimensions": 2}, embedded([0.5]), "asks for 2"),
    ],
)
def test_vectors_that_do_not_fit_the_request_are_refused(fields, answer, words):
    with pytest.raises(CannotWrite, match=words):
        write(embedding_request(**fields), answer)


APIS = {
    "chat": ("openai-chat", "/chat/completions"),
    "responses": ("openai-responses", "/responses"),
    "anthropic": ("anthropic", "/messages"),
    "gemini": ("gemini", ":generateContent"),
    "ollama": ("ollama", "/api/chat"),
}
FIELDS = "choices message output content candidates parts tool_calls function type usage status summary"
odd_replies = st.recursive(
    st.sampled_from([None, 1, "", "message", "text", "tool_use", "output_text"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=4)
    ),
    max_leaves=10,
)


@quick
@given(odd_replies, st.booleans())
def test_a_whole_reply_of_any_shape_is_written_faithfully_or_refused(value, stream):
    whole = dict.fromkeys(["output", "content", "candidates", "message", "usage"], value)
    whole["choices"] = [{"message": value}]
    for route, (api, _) in APIS.items():
        with suppress(CannotWrite):
            assert read(request_for(route, stream), Answer(api=api, whole=whole)).text == ""


def outcome(call):
    return call.text, call.tool_calls, call.finish, call.other_choices, call.input_tokens, call.output_tokens


def answer_of(call, **fields):
    calls = [RequestedTool(name=each.name, arguments=json.dumps(each.arguments)) for each in call.tool_calls]
    return Answer(text=call.text, tool_calls=calls, finish=call.finish, **fields)


def test_real_replies_read_the_same_when_made_into_streams(corpus):
    routes = set()
    for path in sorted(corpus.glob("wire*/*.yaml")):
        for sample in exchanges(path):
            real = decode(*sample)
            if not real.is_turn or real.streamed or real.failure or real.status != 200:
                continue
            for route, (api, ending) in APIS.items():
                if sample.url.partition("?")[0].endswith(ending):
                    routes.add(route)
                    answer = answer_of(real, api=api, whole=json.loads(sample.body), has_more=True)
                    for stream in (False, True):
                        request = request_for(route, stream, stream_options={"include_usage": True})
                        assert outcome(read(request, answer)) == outcome(real), path.name
    assert routes == APIS.keys()


def kinds_of_event(response):
    """The names of a stream's events, with each run of one name given once."""
    names = [event.name or event.head for event in events(response) if event.name != "ping"]
    return [name for name, _ in groupby(names)]


@pytest.mark.parametrize(
    "name",
    [
        "llm__test_responses_basic_streaming",
        "pydantic-ai__test_openai_responses_stream",
        "otel__test_converse_stream_with_content",
        "llm-anthropic__test_tools",
    ],
)
def test_streams_have_the_events_that_real_ones_have(corpus, name):
    for sample in exchanges(corpus / "wire" / f"{name}.yaml"):
        request, real = sample
        assert kinds_of_event(write(request, answer_of(decode(*sample)))) == kinds_of_event(real)
