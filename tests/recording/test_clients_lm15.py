"""lm15's transports, which DSPy sends through. tests/guests/test_dspy_program.py runs DSPy itself."""

import asyncio
import gzip

import pytest

from tests.support.clients import Deck, outcome
from tests.support.provider import Reply, stream

lm15 = pytest.importorskip("lm15.transports")


def by_sync(request, seen, most):
    with lm15.StdlibTransport() as transport, transport.stream(request) as response:
        for chunk in response:
            seen.append(chunk)
            if len(seen) == most:
                break
        return response


def by_async(request, seen, most):
    async def send():
        async with lm15.StdlibAsyncTransport() as transport, transport.stream(request) as response:
            async for chunk in response:
                seen.append(chunk)
                if len(seen) == most:
                    break
            return response

    return asyncio.run(send())


@pytest.fixture
def deck(tmp_path):
    return Deck(tmp_path)


@pytest.fixture(params=[by_sync, by_async])
def post(request, provider):
    """Gives the chunks that were read, and then the status or the error."""

    def post(most=None, timeout=20):
        seen, asked = [], lm15.TransportRequest("POST", provider.url, body=b"{}", read_timeout=timeout)
        end = outcome(lambda: request.param(asked, seen, most).status)
        return seen, (type(end), str(end)) if isinstance(end, Exception) else end

    return post


def stalling(provider):
    yield b"first\n"
    provider.closing.wait()


def test_a_compressed_refusal_is_replayed(deck, provider, post):
    provider.answer = lambda heard: Reply(gzip.compress(b"slow down"), 429, {"content-encoding": "gzip"})
    assert deck.twice(post) == ([b"slow down"], 429)


def test_a_stream_keeps_its_chunks(deck, provider, post):
    provider.answer = lambda heard: stream([b"a\n", b"b\n"])
    assert deck.twice(post) == ([b"a\n", b"b\n"], 200)


@pytest.mark.parametrize(
    ("fault", "error", "ending"),
    [
        ("refused", "ConnectError", "connect"),
        ("hung up", "ReadError", "connect"),
        ("cut", "ProtocolError", "cut"),
        ("stalled", "ReadTimeout", "timeout"),
    ],
)
def test_a_failure_is_lm15_s_own(deck, provider, post, fault, error, ending):
    answers = {
        "hung up": Reply(cut=True),
        "cut": stream([b"a\n"], cut=True),
        "stalled": stream(stalling(provider)),
    }
    provider.answer = lambda heard: answers[fault]
    if fault == "refused":
        provider.close()
    _, (kind, _) = deck.twice(lambda: post(timeout=0.3 if fault == "stalled" else 20))
    assert (kind, [take.ending for take in deck.takes()]) == (getattr(lm15, error), [ending])


def test_reading_past_where_the_app_once_stopped_is_a_miss(deck, provider, post):
    provider.answer = lambda heard: stream(stalling(provider))
    assert deck.twice(lambda: post(most=1)) == ([b"first\n"], 200)
    with deck.replaying(problems=["miss"]):
        post()


def test_an_unmarked_test_is_left_alone(deck, provider, post):
    provider.answer = lambda heard: Reply(b"live")
    with deck.hooks(live=False):
        assert post() == ([b"live"], 200)
