"""Real SDKs through the real command: record, then replay with no key and a server that hears nothing."""

import json
from collections import Counter

import pytest

from tests.support import replies
from tests.support.project import KEY
from tests.support.provider import Reply

SDKS = """
import asyncio, functools, json, os, urllib.request

URL = os.environ["PROVIDER"]
GPT, CLAUDE = {"model": "gpt-4o-mini"}, {"model": "claude-haiku-4-5", "max_tokens": 50}


def asked(text):
    return [{"role": "user", "content": text}]


def openai_sync(text):
    import openai
    return openai.OpenAI().chat.completions.create(messages=asked(text), **GPT).choices[0].message.content


async def openai_async(text):
    import openai
    async with openai.AsyncOpenAI() as client:
        return (await client.responses.create(input=text, **GPT)).output_text


def openai_stream(text):
    import openai
    chunks = openai.OpenAI().chat.completions.create(messages=asked(text), stream=True, **GPT)
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


async def openai_async_stream(text):
    import openai
    async with openai.AsyncOpenAI() as client, client.responses.stream(input=text, **GPT) as stream:
        return (await stream.get_final_response()).output_text


def anthropic_sync(text):
    import anthropic
    return anthropic.Anthropic(base_url=URL).messages.create(messages=asked(text), **CLAUDE).content[0].text


async def anthropic_async(text):
    import anthropic
    async with anthropic.AsyncAnthropic(base_url=URL) as client:
        return (await client.messages.create(messages=asked(text), **CLAUDE)).content[0].text


def anthropic_stream(text):
    import anthropic
    with anthropic.Anthropic(base_url=URL).messages.stream(messages=asked(text), **CLAUDE) as stream:
        return "".join(stream.text_stream)


async def anthropic_async_stream(text):
    import anthropic
    async with anthropic.AsyncAnthropic(base_url=URL) as client:
        async with client.messages.stream(messages=asked(text), **CLAUDE) as stream:
            return await stream.get_final_text()


def ollama_sync(text):
    import ollama
    return ollama.Client(URL).chat("smollm2", asked(text)).message.content


def ollama_stream(text):
    import ollama
    parts = ollama.Client(URL).chat("smollm2", asked(text), stream=True)
    return "".join(part.message.content for part in parts)


@functools.cache
def gemini():
    from google import genai
    return genai.Client(vertexai=False, api_key=os.environ["GEMINI_API_KEY"], http_options={"base_url": URL})


def genai_sync(text):
    return gemini().models.generate_content(model="gemini-2.5-flash", contents=text).text


async def genai_async_stream(text):
    async with gemini().aio as client:
        chunks = await client.models.generate_content_stream(model="gemini-2.5-flash", contents=text)
        return "".join([chunk.text async for chunk in chunks])


def bedrock(operation, text):
    import boto3
    client = boto3.client("bedrock-runtime", region_name="us-east-1", endpoint_url=URL)
    messages = [{"role": "user", "content": [{"text": text}]}]
    return getattr(client, operation)(modelId="amazon.nova-micro-v1:0", messages=messages)


def boto3_sync(text):
    return bedrock("converse", text)["output"]["message"]["content"][0]["text"]


def boto3_stream(text):
    events = bedrock("converse_stream", text)["stream"]
    return "".join(e["contentBlockDelta"]["delta"]["text"] for e in events if "contentBlockDelta" in e)


def langchain(text):
    from langchain_openai import ChatOpenAI
    return ChatOpenAI(**GPT).invoke(text).text


async def pydantic_ai_tool(text):
    from pydantic_ai import Agent
    looked = []

    def look(word: str) -> str:
        looked.append(word)
        return text

    result = await Agent("openai-chat:gpt-4o-mini", tools=[look]).run(text)
    assert looked == ["up"]
    return result.output


def by_hand(text):
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    return URL + "/v1/chat/completions", json.dumps({"messages": asked(text), **GPT}).encode(), headers


def plain_requests(text):
    import requests
    url, body, headers = by_hand(text)
    return requests.post(url, body, headers=headers).json()["choices"][0]["message"]["content"]


def plain_urllib(text):
    with urllib.request.urlopen(urllib.request.Request(*by_hand(text))) as response:
        return json.load(response)["choices"][0]["message"]["content"]


async def plain_aiohttp(text):
    import aiohttp
    url, body, headers = by_hand(text)
    async with aiohttp.ClientSession() as session, session.post(url, data=body, headers=headers) as response:
        return (await response.json())["choices"][0]["message"]["content"]


def ask(client, text):
    answer = globals()[client](text)
    return asyncio.run(answer) if asyncio.iscoroutine(answer) else answer
"""

# Notes each sleep that reaches the system, and takes none.
WATCH_SLEEPS = """
import anyio._backends._asyncio as backend
import sdks

asked_for, async_sleep, sleep = [], asyncio.sleep, time.sleep


def watched_sleep(seconds):
    if threading.current_thread().name == "app":
        return asked_for.append(seconds)
    sleep(seconds)


def watched_async_sleep(seconds, result=None):
    asked_for.append(seconds)
    return async_sleep(0, result)


time.sleep = watched_sleep
asyncio.sleep = backend.sleep = watched_async_sleep


def ask_on_a_thread(client):
    answers = []

    def app():
        try:
            answers.append(sdks.ask(client, f"<{client}>" + os.environ.get("EDIT", "")))
        except Exception:
            answers.append("Sorry, try later.")

    asked_for.clear()
    thread = threading.Thread(target=app, name="app")
    thread.start()
    thread.join()
    with open("sleeps.jsonl", "a") as file:
        print(json.dumps([client, asked_for]), file=file)
    return answers[0]
"""

CLIENTS = [
    *(
        f"{sdk}_{way}"
        for sdk in ("openai", "anthropic")
        for way in ("sync", "async", "stream", "async_stream")
    ),
    *("ollama_sync", "ollama_stream", "genai_sync", "genai_async_stream", "boto3_sync", "boto3_stream"),
    *("langchain", "pydantic_ai_tool", "plain_requests", "plain_urllib", "plain_aiohttp"),
]
RETRYING = ["openai_sync", "openai_async", "anthropic_sync", "anthropic_async", "boto3_sync"]
FORMATS = {
    "/chat/completions": replies.openai_chat,
    "/responses": replies.openai_responses,
    "/messages": replies.anthropic,
    "/api/chat": replies.ollama_chat,
    "enerateContent": replies.gemini,
    "/converse": replies.bedrock_converse,
}
KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


def sender(heard):
    return next(client for client in CLIENTS if f"<{client}>" in json.dumps(heard.json))


def names_the_sender(heard):
    build = next(build for path, build in FORMATS.items() if path in heard.path)
    streamed = "stream" in heard.path or bool(heard.json.get("stream"))
    if heard.json.get("tools") and heard.json["messages"][-1]["role"] != "tool":
        exchange = build(arguments={"word": "up"})
    else:
        exchange = build(sender(heard).upper(), stream=streamed)
    headers = {"content-type": exchange.headers["content-type"]}
    return (
        Reply(headers=headers, chunks=exchange.chunks) if streamed else Reply(exchange.body, headers=headers)
    )


@pytest.fixture
def sdks(project, provider):
    project.write("sdks.py", SDKS)
    project.env |= {"PROVIDER": provider.url, "HOME": str(project.root), "AWS_EC2_METADATA_DISABLED": "true"}
    project.keys = {name: f"{KEY}-{number}" for number, name in enumerate(KEYS)}
    return project


def test_every_client_records_and_then_replays_with_no_key(sdks, provider):
    provider.answer = names_the_sender
    sdks.cases(*CLIENTS)
    sdks.suite('return sdks.ask(case.input, f"<{case.input}>")', top="import sdks")
    sdks.record()
    assert Counter(map(sender, provider.heard)) == Counter([*CLIENTS, "pydantic_ai_tool"])

    suite = sdks.check(code=1).suite
    assert (suite["verdict"], suite["calls"], suite["misses"]) == ("new", len(CLIENTS) + 1, 0)
    assert {case["id"]: (case["scores"], case["findings"]) for case in suite["cases"]} == {
        client: ({"correct": 1.0}, []) for client in CLIENTS
    }
    assert [name for name, content in sdks.files().items() if KEY.encode() in content] == []


def test_no_back_off_is_slept_for_a_recorded_429_or_for_a_miss(sdks, provider):
    def busy_at_first(heard):
        if sum(sender(earlier) == sender(heard) for earlier in provider.heard) > 1:
            return names_the_sender(heard)
        error = {"message": "Slow down.", "error": {"type": "rate_limit_error", "message": "Slow down."}}
        return Reply(error, 429, {"retry-after": "7", "x-amzn-errortype": "ThrottlingException"})

    def sleeps(run):
        log = sdks.root / "sleeps.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()][run * len(RETRYING) :][
            : len(RETRYING)
        ]

    provider.answer = busy_at_first
    sdks.cases(*RETRYING)
    sdks.suite("return ask_on_a_thread(case.input)", top=WATCH_SLEEPS)
    sdks.record()
    assert {client: max(asked) > 0 for client, asked in sleeps(0)} == dict.fromkeys(RETRYING, True)
    assert {client: max(asked) for client, asked in sleeps(1)} == dict.fromkeys(RETRYING, 0)  # the proof
    assert sdks.outputs() == {client: client.upper() for client in RETRYING}

    suite = sdks.check(code=3, env={"EDIT": " Be brief."}).suite
    assert [case["status"] for case in suite["cases"]] == ["no_verdict"] * len(RETRYING)
    assert {client: sum(asked) for client, asked in sleeps(2)} == dict.fromkeys(RETRYING, 0)
