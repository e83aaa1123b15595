"""A change to the client's timeout is seen, though replay does not wait."""

import asyncio
import contextlib
import http.client
import json
import time
import urllib.request

import aiohttp
import anthropic
import boto3
import httplib2
import httpx
import httpx2
import lm15.transports as lm15
import openai
import pytest
import requests
import urllib3
from botocore.config import Config

from harness.models import Request, Timeouts
from harness.recording.sources.timeouts import misfit
from harness.store.format import Take
from tests.support import replies
from tests.support.clients import Deck, outcome
from tests.support.provider import Reply, stream

SLOW = 0.15  # seconds
QUESTION = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


def by_aiohttp(url, timeout):
    async def send():
        async with aiohttp.ClientSession() as session:
            await session.get(url, timeout=timeout)

    asyncio.run(send())


def by_httpx_async(url, seconds):
    async def send():
        async with httpx2.AsyncClient(verify=False, timeout=seconds) as client:
            await client.get(url)

    asyncio.run(send())


def by_http_client(url, seconds):
    with contextlib.closing(http.client.HTTPConnection(url[7:], timeout=seconds)) as connection:
        connection.request("GET", "/")
        connection.getresponse().read()


def by_lm15(url, seconds):
    with lm15.StdlibTransport(read_timeout=seconds) as transport:
        list(transport.stream(lm15.TransportRequest("GET", url)))


def by_boto3(url, seconds):
    config = Config(retries={"total_max_attempts": 1}, read_timeout=seconds)
    session = boto3.Session("AKIAFAKEFAKEFAKE0001", "fake-secret-0123456789", region_name="us-east-1")
    session.client("s3", endpoint_url=url, config=config).get_object(Bucket="bucket", Key="a")


def by_openai(url, seconds):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="x", max_retries=0)
    return client.chat.completions.create(**QUESTION, timeout=seconds).choices[0].message.content


def by_anthropic(url, seconds):
    client = anthropic.Anthropic(base_url=url, api_key="x", max_retries=0, timeout=seconds)
    client.messages.create(**QUESTION, max_tokens=9)


CLIENTS = {
    "httpx": lambda url, seconds: httpx.get(url, timeout=seconds, verify=False),
    "httpx2 async": by_httpx_async,
    "requests": lambda url, seconds: requests.get(url, timeout=seconds),
    "requests, to read": lambda url, seconds: requests.get(url, timeout=(30, seconds)),
    "urllib3, in all": lambda url, seconds: urllib3.request(
        "GET", url, timeout=urllib3.Timeout(total=seconds), retries=False
    ),
    "urllib": lambda url, seconds: urllib.request.urlopen(url, timeout=seconds).close(),
    "http.client": by_http_client,
    "httplib2": lambda url, seconds: httplib2.Http(timeout=seconds, proxy_info=None).request(url),
    "boto3": by_boto3,
    "aiohttp, to read": lambda url, seconds: by_aiohttp(url, aiohttp.ClientTimeout(sock_read=seconds)),
    "aiohttp, in all": lambda url, seconds: by_aiohttp(url, aiohttp.ClientTimeout(total=seconds)),
    "lm15": by_lm15,
    "openai": by_openai,
    "anthropic": by_anthropic,
}


@pytest.fixture
def deck(tmp_path, provider):
    def slowly(heard):
        time.sleep(SLOW)
        if "/messages" in heard.path:
            return Reply(replies.anthropic("HI").body)
        return "HI" if "/chat" in heard.path else Reply(b"hello")

    provider.answer = slowly
    return Deck(tmp_path)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_timeout_that_the_reply_would_not_have_met_is_a_miss(deck, provider, client):
    send = CLIENTS[client]
    with deck.recording():
        send(provider.url, 30)
    for seconds in (30, 20, 60):
        with deck.replaying():
            send(provider.url, seconds)
    with deck.replaying(["miss"]) as ledger:
        outcome(lambda: send(provider.url, 0.03))
    assert "would now time out: the client's timeout is 0.03 s" in ledger.problems[0].message


@pytest.mark.parametrize("client", ["httpx", "requests", "aiohttp, to read", "aiohttp, in all", "openai"])
def test_a_longer_timeout_on_a_call_that_timed_out_is_a_miss_that_record_mends(deck, provider, client):
    send, answer = CLIENTS[client], provider.answer
    provider.answer = lambda heard: provider.closing.wait() and Reply()
    assert "Timeout" in type(deck.twice(lambda: send(provider.url, 0.2))).__name__
    with deck.replaying(["miss"]) as ledger:
        outcome(lambda: send(provider.url, 30))
    assert "is recorded as a timeout after 0.2 s" in ledger.problems[0].message
    provider.answer = answer
    for run in (deck.recording, deck.replaying):
        with run():
            send(provider.url, 30)


def test_a_read_timeout_bounds_the_longest_silence_and_not_the_app_s_own_work(deck, provider):
    provider.answer = lambda heard: stream([b"a\n", b"b\n"])

    def read(seconds, work):
        with httpx.stream("GET", provider.url, timeout=seconds, verify=False) as response:
            return [time.sleep(work) or line for line in response.iter_lines()]

    with deck.recording():
        read(30, work=0.3)
    with deck.replaying():
        assert read(0.29, work=0) == ["a", "b"]


def test_a_pause_in_a_stream_counts(deck, provider):
    provider.answer = lambda heard: stream(time.sleep(pause) or b"a\n" for pause in (0, SLOW))
    with deck.recording():
        requests.get(provider.url, timeout=30)
    with deck.replaying(["miss"]):
        outcome(lambda: requests.get(provider.url, timeout=0.05))


@pytest.mark.parametrize("order", [("patient", "hasty"), ("hasty", "patient")])
def test_cases_with_different_timeouts_each_keep_their_reply(deck, provider, order):
    def ask(seconds):
        url = f"{provider.url}/v1/chat/completions"
        return outcome(lambda: httpx.post(url, json=QUESTION, timeout=seconds, verify=False).status_code)

    for live in (True, False):
        with deck.hooks(live) as run:
            for name in order:
                with run.case(name) as ledger:
                    seen = ask(30 if name == "patient" else 0.03)
                assert seen == 200 if name == "patient" else isinstance(seen, httpx.ReadTimeout)
                assert ledger.problems == []
    assert len(deck.takes()) == 2


def test_recording_under_a_shorter_timeout_keeps_the_reply_that_was_paid_for(deck, provider):
    with deck.recording():
        by_openai(provider.url, 30)
    assert isinstance(deck.twice(lambda: by_openai(provider.url, 0.03)), openai.APITimeoutError)
    with deck.replaying():
        assert by_openai(provider.url, 30) == "HI"


@pytest.mark.parametrize(
    ("now", "take"),
    [
        (Timeouts(0.03), {"seconds": 1.5}),  # an older recording
        (None, {"silence": 1.5, "timeouts": Timeouts(30)}),  # a child's
        (Timeouts(1), {"silence": 1.5, "timeouts": Timeouts(1)}),  # it had waited for a connection too
        (Timeouts(0.99), {"silence": 1.5, "timeouts": Timeouts(1)}),
        (Timeouts(2), {"seconds": 60, "silence": 1.5, "timeouts": Timeouts(30)}),
        (Timeouts(1.01), {"seconds": 1, "ending": "timeout", "timeouts": Timeouts(1)}),
        (Timeouts(0.5), {"seconds": 1, "ending": "timeout", "timeouts": Timeouts(1)}),
        (Timeouts(1, 600), {"seconds": 1, "ending": "timeout", "timeouts": Timeouts(1, 300)}),
    ],
)
def test_what_is_no_misfit(now, take):
    assert misfit(Request("GET", "/", {}, b"", now), Take(recorded_at="", **take)) is None


def test_no_timeout_at_all_is_stored_as_json(deck, provider):
    with deck.recording():
        by_aiohttp(provider.url, aiohttp.ClientTimeout(total=None))
    [path] = deck.root.glob("cassettes/demo/*.json")
    assert json.loads(path.read_text())["takes"][0]["timeouts"] == {}
    with deck.replaying(["miss"]):
        outcome(lambda: by_aiohttp(provider.url, aiohttp.ClientTimeout(total=0.03)))
