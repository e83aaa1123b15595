import threading
import uuid
from http.server import HTTPServer

import httpx
import library
import pytest

import harness

CASES = [
    harness.Case(id="ada", input="Is Emma in?", expected="yes"),
    harness.Case(id="bo", input="Is Ulysses in?", expected="no"),
]


@pytest.fixture(scope="session")
def greeting():
    return library.ask("Greet a reader.")


@pytest.fixture(scope="session")
def gateway():
    with HTTPServer(("127.0.0.1", 0), library.Gateway) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def decided(case, output):
    return case.expected in output["answer"]


@harness.suite(cases=CASES, metrics=[decided], tools=["library:Shelf.copies"])
def desk(case, greeting, tmp_path):
    known = [library.loans(case.id), library.search(case.input), library.vocabulary()]
    copies = library.Shelf("north").copies(case.input)
    answer = library.ask(f"Loan {uuid.uuid4()}, filed in {tmp_path}. {known} {copies} copies. {case.input}")
    return {"greeting": greeting, "known": known, "answer": answer, "bye": library.ask_streaming("Sign off.")}


@harness.suite(cases=CASES, metrics=[harness.metrics.contains])
def relayed(case, gateway):
    request = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": case.input}]}
    with httpx.Client(verify=False, trust_env=False) as client:
        reply = client.post(f"{gateway}/v1/chat/completions", json=request).json()
    return reply["choices"][0]["message"]["content"].lower()


@pytest.mark.replay
def test_a_busy_model_is_asked_again():
    assert library.ask("Are you busy?") == "Not now."
