"""One question through each real SDK, in each of its ways. Each is imported only when it is used."""

import asyncio
import json
import os
import urllib.request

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

    return (
        anthropic.Anthropic(base_url=os.environ["PROVIDER"])
        .messages.create(messages=asked(text), **CLAUDE)
        .content[0]
        .text
    )


async def anthropic_async(text):
    import anthropic

    async with anthropic.AsyncAnthropic(base_url=os.environ["PROVIDER"]) as client:
        return (await client.messages.create(messages=asked(text), **CLAUDE)).content[0].text


def anthropic_stream(text):
    import anthropic

    with anthropic.Anthropic(base_url=os.environ["PROVIDER"]).messages.stream(
        messages=asked(text), **CLAUDE
    ) as stream:
        return "".join(stream.text_stream)


async def anthropic_async_stream(text):
    import anthropic

    client = anthropic.AsyncAnthropic(base_url=os.environ["PROVIDER"])
    async with client, client.messages.stream(messages=asked(text), **CLAUDE) as stream:
        return await stream.get_final_text()


def ollama_sync(text):
    import ollama

    return ollama.Client(os.environ["PROVIDER"]).chat("smollm2", asked(text)).message.content


def ollama_stream(text):
    import ollama

    parts = ollama.Client(os.environ["PROVIDER"]).chat("smollm2", asked(text), stream=True)
    return "".join(part.message.content for part in parts)


def gemini():
    from google import genai

    return genai.Client(
        vertexai=False,
        api_key=os.environ["GEMINI_API_KEY"],
        http_options={"base_url": os.environ["PROVIDER"]},
    )


def genai_sync(text):
    with gemini() as client:
        return client.models.generate_content(model="gemini-2.5-flash", contents=text).text


async def genai_async_stream(text):
    owner = gemini()  # it closes its connections when it is collected
    async with owner.aio as client:
        chunks = await client.models.generate_content_stream(model="gemini-2.5-flash", contents=text)
        return "".join([chunk.text async for chunk in chunks])


def bedrock(operation, text):
    import boto3

    client = boto3.Session().client(
        "bedrock-runtime", region_name="us-east-1", endpoint_url=os.environ["PROVIDER"]
    )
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
    return (
        os.environ["PROVIDER"] + "/v1/chat/completions",
        json.dumps({"messages": asked(text), **GPT}).encode(),
        headers,
    )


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
