"""Timing calls inside a pytest run. Each function prints CPU seconds a call, as JSON."""

import json
import time

import httpx

from benchmarks.traffic import REPLY, URL, payload

_BLOCK = 100
_HEADERS = {"content-type": "application/json"}


def _mock(library):
    return library.MockTransport(lambda _: library.Response(200, headers=_HEADERS, content=REPLY))


def through_httpx(mock):
    client = httpx.Client(
        transport=_mock(httpx) if mock else None, headers={"authorization": "Bearer sk-bench-12345"}
    )
    return lambda body: client.post(URL, json=body).json()["choices"]


def through_openai(mock):
    import httpx2
    import openai

    transport = httpx2.Client(transport=_mock(httpx2)) if mock else None
    client = openai.OpenAI(
        base_url=URL.removesuffix("/chat/completions"), api_key="sk-bench-12345", http_client=transport
    )
    return lambda body: client.chat.completions.create(**body).choices


def _cpu(send, bodies):
    started = time.process_time()
    for body in bodies:
        assert send(body)
    return time.process_time() - started


def against_mock(make, count):
    """In alternating blocks, so that both see the same machine. Every recording is replayed once."""
    senders = {"mock": make(True), "harness": make(False)}
    for send in senders.values():
        send(payload(0))  # imports
    spent = dict.fromkeys(senders, 0.0)
    for start in range(0, count, _BLOCK):
        bodies = [payload(number) for number in range(start or 1, start + _BLOCK)]
        for name, send in senders.items():
            spent[name] += _cpu(send, bodies)
    print("\nRESULT", json.dumps({name: seconds / (count - 1) for name, seconds in spent.items()}))


def live(count):
    """Each call goes to the provider on loopback, over one connection."""
    send = through_httpx(False)
    send(payload(0))  # imports, and the price list
    bodies = [payload(number) for number in range(1, count + 1)]
    print("\nRESULT", json.dumps({"call": _cpu(send, bodies) / count}))
