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


def peer(name, path, count, most_seconds):
    """Calls are drawn evenly from the cassette until the time is up. Loading it is not counted."""
    import vcr
    from vcr.serializers import yamlserializer

    interactions = [
        {
            "request": {
                "method": "POST",
                "uri": URL,
                "headers": {"content-type": ["application/json"]},
                "body": httpx.Request("POST", URL, json=payload(number)).content.decode(),
            },
            "response": {
                "status": {"code": 200, "message": "OK"},
                "headers": {"content-type": ["application/json"]},
                "body": {"string": REPLY.decode()},
            },
        }
        for number in range(count)
    ]
    path.write_text(yamlserializer.serialize({"version": 1, "interactions": interactions}))
    if name == "vcrpy":
        cassette = vcr.use_cassette(str(path), record_mode="none", match_on=["method", "uri", "body"])
    else:
        import cassetter

        cassette = cassetter.use_cassette(
            str(path), record_mode="none", match_on=["method", "uri", "json_body"]
        )
    with cassette:
        send, spent, calls = through_httpx(False), 0.0, 0
        while calls < count and spent < most_seconds:
            spent += _cpu(send, [payload(calls * 617 % count)])
            calls += 1
    print("\nRESULT", json.dumps({name: spent / calls}))
