"""The app that `realistic` tests: a chat of one to six turns through openai, and what its provider says."""

import json
import os

import httpx2
import openai

from benchmarks.traffic import SYSTEM, payload

_WORDS_A_REPLY = 60  # a stream has an event for each
_MODEL = "gpt-4o-mini"
_REPLY_HEAD = {"id": "chatcmpl-1", "created": 1, "model": _MODEL, "system_fingerprint": "fp_1"}
_USAGE = {"prompt_tokens": 700, "completion_tokens": _WORDS_A_REPLY, "total_tokens": 700 + _WORDS_A_REPLY}
_WORDS = [f"{word} " for word in SYSTEM.split()[:_WORDS_A_REPLY]]
ANSWER = "".join(_WORDS)
HEADERS = {
    "access-control-expose-headers": "X-Request-ID",
    "openai-processing-ms": "812",
    "openai-version": "2020-10-01",
    "strict-transport-security": "max-age=31536000; includeSubDomains; preload",
    "x-content-type-options": "nosniff",
    "x-ratelimit-limit-requests": "10000",
    "x-ratelimit-limit-tokens": "200000",
    "x-ratelimit-remaining-requests": "9999",
    "x-ratelimit-remaining-tokens": "199300",
    "x-request-id": "req_1",
}


def _event(delta, finish=None):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    chunk = _REPLY_HEAD | {"object": "chat.completion.chunk", "choices": [choice]}
    return f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n".encode()


EVENTS = [*(_event({"content": word}) for word in _WORDS), _event({}, "stop"), b"data: [DONE]\n\n"]
_CHOICE = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
_COMPLETION = _REPLY_HEAD | {"object": "chat.completion", "choices": [_CHOICE], "usage": _USAGE}
WHOLE = json.dumps(_COMPLETION, indent=2).encode()


def is_streamed(body):
    return b'"stream":true' in body


def _from_memory(request):
    if is_streamed(request.content):
        headers, content = HEADERS | {"content-type": "text/event-stream"}, iter(EVENTS)
    else:
        headers, content = HEADERS | {"content-type": "application/json"}, WHOLE
    return httpx2.Response(200, headers=headers, content=content)


def _client():
    # Made on every side, since loading its certificates is no recorder's cost.
    transport = httpx2.HTTPTransport()
    if os.environ.get("BENCH_MOCK"):
        transport = httpx2.MockTransport(_from_memory)
    return openai.OpenAI(api_key="sk-bench-12345", http_client=httpx2.Client(transport=transport))


client = _client()


def chat(number, turns, *, streamed):
    """Return the model's answers. Each turn sends the whole conversation, 2.5 to 7 KB of it."""
    messages, answers = [{"role": "system", "content": SYSTEM}], []
    for turn in range(turns):
        question = payload(10 * number + turn)["messages"][-1]["content"][:500]
        messages.append({"role": "user", "content": question})
        if streamed:
            chunks = client.chat.completions.create(model=_MODEL, messages=messages, stream=True)
            answer = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        else:
            answer = (
                client.chat.completions.create(model=_MODEL, messages=messages).choices[0].message.content
            )
        messages.append({"role": "assistant", "content": answer})
        answers.append(answer)
    return answers
