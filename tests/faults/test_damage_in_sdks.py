"""Each provider's own client reads a damaged reply as we do. The transports are in memory."""

import io
import json
from functools import cache

import anthropic
import boto3
import httpx
import httpx2
import ollama
import openai
import pytest
import urllib3
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import ClientError
from google import genai
from google.genai._interactions import APIStatusError as InteractionsError

from harness.faults.damage import KINDS
from harness.providers.decode import decode
from tests.support import replies
from tests.support.damage import damaged
from tests.support.replies import ASKED

TEXT = '{"scores": [{"id": "a1", "score": 1}, {"id": "a2", "score": 2}]}'
OUTAGES = ("rate_limit", "server_error", "credits")
served = []


def transport(library):
    def answer(_):
        sample = served[-1]
        return library.Response(sample.status, headers=sample.headers, content=iter(sample.chunks))

    return library.MockTransport(answer)


@cache
def client(name):
    if name == "ollama":
        return ollama.Client(transport=transport(httpx))
    http = httpx2.Client(transport=transport(httpx2))
    if name == "gemini":
        return genai.Client(
            api_key="k", vertexai=False, http_options={"httpx_client": http, "retry_options": {"attempts": 1}}
        )
    return {"openai": openai.OpenAI, "anthropic": anthropic.Anthropic}[name](
        api_key="k", http_client=http, max_retries=0
    )


@cache
def bedrock():
    def answer(request, **_):
        sample = served[-1]
        raw = urllib3.HTTPResponse(io.BytesIO(sample.body), preload_content=False)
        return AWSResponse(request.url, sample.status, sample.headers, raw)

    session = boto3.Session("id", "secret", region_name="us-east-1")
    made = session.client("bedrock-runtime", config=Config(retries={"total_max_attempts": 1}))
    made.meta.events.register("before-send", answer)
    return made


# Each gives the text, and the number of tool calls, that an app would see.


def openai_chat(stream):
    completions = client("openai").chat.completions
    if not stream:
        said = completions.create(model="m", messages=ASKED).choices[0].message
    else:
        with completions.stream(model="m", messages=ASKED) as events:
            said = events.until_done().current_completion_snapshot.choices[0].message
    return said.content or "", len(said.tool_calls or ())


def openai_completions(stream):
    reply = client("openai").completions.create(model="m", prompt="Hi", stream=stream)
    return "".join(chunk.choices[0].text for chunk in (reply if stream else [reply])), 0


def openai_responses(stream):
    if not stream:
        response = client("openai").responses.create(model="m", input="Hi")
    else:
        with client("openai").responses.stream(model="m", input="Hi") as reply:
            events = list(reply)
        response = events[-1].response
        assert events[-1].type == f"response.{response.status}"
        assert (
            "".join(e.delta for e in events if e.type == "response.output_text.delta") == response.output_text
        )
        assert (
            "".join(e.text for e in events if e.type == "response.output_text.done") == response.output_text
        )
    return response.output_text, sum(item.type == "function_call" for item in response.output)


def anthropic_messages(stream):
    request = {"model": "m", "max_tokens": 9, "messages": ASKED}
    if not stream:
        blocks = client("anthropic").messages.create(**request).content
    else:
        with client("anthropic").messages.stream(**request) as events:
            blocks = events.get_final_message().content
    return "".join(b.text for b in blocks if b.type == "text"), sum(b.type == "tool_use" for b in blocks)


def gemini(stream):
    models, request = client("gemini").models, {"model": "m", "contents": "Hi"}
    chunks = (
        list(models.generate_content_stream(**request)) if stream else [models.generate_content(**request)]
    )
    return "".join(chunk.text or "" for chunk in chunks), sum(len(c.function_calls or ()) for c in chunks)


def interactions(stream):
    reply = client("gemini").interactions.create(model="m", input="Hi", stream=stream)
    if not stream:
        return reply.output_text, sum(step.type == "function_call" for step in reply.steps)
    events = list(reply)
    deltas = [event.delta for event in events if event.event_type == "step.delta"]
    steps = [event.step for event in events if event.event_type == "step.start"]
    return "".join(d.text for d in deltas if d.type == "text"), sum(s.type == "function_call" for s in steps)


def ollama_chat(stream):
    reply = client("ollama").chat("m", ASKED, stream=stream)
    said = [chunk.message for chunk in (reply if stream else [reply])]
    return "".join(each.content for each in said), sum(len(each.tool_calls or ()) for each in said)


def ollama_generate(stream):
    reply = client("ollama").generate("m", "Hi", stream=stream)
    return "".join(chunk.response for chunk in (reply if stream else [reply])), 0


def converse(stream):
    if not stream:
        blocks = bedrock().converse(modelId="m")["output"]["message"]["content"]
        return "".join(block.get("text", "") for block in blocks), sum("toolUse" in block for block in blocks)
    events = list(bedrock().converse_stream(modelId="m")["stream"])
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    return "".join(delta.get("text", "") for delta in deltas), sum("contentBlockStart" in e for e in events)


def invoke(stream):
    if not stream:
        blocks = json.load(bedrock().invoke_model(modelId="m", body="{}")["body"])["content"]
    else:
        frames = bedrock().invoke_model_with_response_stream(modelId="m", body="{}")["body"]
        events = [json.loads(frame["chunk"]["bytes"]) for frame in frames]
        blocks = [event.get("content_block") or event.get("delta", {}) for event in events]
    return "".join(block.get("text", "") for block in blocks), sum(
        b.get("type") == "tool_use" for b in blocks
    )


CLIENTS = [
    (replies.openai_chat, openai_chat, openai.APIStatusError),
    (replies.openai_completions, openai_completions, openai.APIStatusError),
    (replies.openai_responses, openai_responses, openai.APIStatusError),
    (replies.anthropic, anthropic_messages, anthropic.APIStatusError),
    (replies.gemini, gemini, genai.errors.APIError),
    (replies.interactions, interactions, InteractionsError),
    (replies.ollama_chat, ollama_chat, ollama.ResponseError),
    (replies.ollama_generate, ollama_generate, ollama.ResponseError),
    (replies.bedrock_converse, converse, ClientError),
    (replies.bedrock_invoke, invoke, ClientError),
]


@pytest.mark.filterwarnings("ignore:deprecated")  # legacy completions
@pytest.mark.parametrize("arguments", [None, {"city": "Oslo", "days": 3}])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("build", "ask", "error"), CLIENTS)
def test_the_sdk_sees_the_damage(build, ask, error, stream, arguments):
    # A cut and a timeout are raised by the transport, and hold no new bytes.
    for kind in [kind for kind in KINDS if kind not in ("cut_stream", "timeout")]:
        served[:] = [damaged(build(TEXT, arguments, stream), kind)]
        call = decode(*served[0])
        if kind in OUTAGES:
            with pytest.raises(error) as raised:
                ask(stream)
            assert call.error in str(raised.value)
        else:
            assert ask(stream) == (call.text, len(call.tool_calls)), kind
