"""What a recording keeps of a call, and what it never does."""

import datetime
import gc
import json
import os
import re
import time
import tracemalloc

import httpx
import pytest

from harness.rewrite.secrets.credentials import noted_variables
from tests.support.in_process import running
from tests.support.provider import Reply

SECRET = "canary-0123456789"


def on_disk(root):
    return b"".join(path.read_bytes() for path in (root / "cassettes").rglob("*") if path.is_file())


@pytest.fixture
def twice(tmp_path, monkeypatch):
    """Record with the variables, replay with their placeholders, and give what the app got in replay."""

    def twice(app, **variables):
        for live in (True, False):
            given = variables if live else noted_variables(tmp_path / "cassettes")
            with monkeypatch.context() as patch, httpx.Client(verify=False) as client:
                for name, value in given.items():
                    patch.setenv(name, value)
                with running(tmp_path, live=live) as run:
                    got = app(client)
                assert run.ledger.problems == []
        return got

    return twice


@pytest.mark.parametrize("from_variable", [True, False], ids=["variable", "in the code"])
@pytest.mark.parametrize(
    "send",
    [
        lambda client, url, key: client.get(url, params={"appid": key}),
        lambda client, url, key: client.get(url, params={"access_key": key}),
        lambda client, url, key: client.get(url, params={"api_token": key}),
        lambda client, url, key: client.post(url, json={"secret_key": key}),
        lambda client, url, key: client.post(url, data={"api_key": key}, files={"file": b"sound"}),
        lambda client, url, key: client.post(f"{url}/bot{key}/sendMessage"),
    ],
    ids=["appid", "access_key", "api_token", "secret_key", "multipart", "bot"],
)
def test_a_credential_is_kept_nowhere(tmp_path, provider, twice, send, from_variable):
    provider.answer, key = lambda heard: Reply({"ok": True}), f"123456:{SECRET}"
    variables = {"TOOL_TOKEN": key} if from_variable else {}
    reply = twice(lambda client: send(client, provider.url, os.environ.get("TOOL_TOKEN", key)), **variables)
    assert reply.json() == {"ok": True}
    assert b"canary" not in on_disk(tmp_path)


def test_a_webhooks_path_is_kept_nowhere(tmp_path, provider, twice):
    provider.answer = lambda heard: Reply(b"ok")
    address = f"{provider.url}/services/T01/B01/{SECRET}"
    reply = twice(lambda client: client.post(os.environ["SLACK_WEBHOOK_URL"]), SLACK_WEBHOOK_URL=address)
    assert reply.text == "ok"
    assert b"canary" not in on_disk(tmp_path)


def test_a_key_and_a_signed_link_in_a_reply_are_kept_nowhere_and_still_work(tmp_path, provider, twice):
    def answer(heard):
        if heard.path == "/report":
            return Reply({"api_key": SECRET, "link": f"{provider.url}/file?sv=2&sig=canary%2Bsigned%3D"})
        return Reply(b"the file")

    def app(client):
        report = client.get(f"{provider.url}/report").json()
        return client.get(report["link"], headers={"x-api-key": report["api_key"]}).text

    provider.answer = answer
    assert twice(app) == "the file"
    assert b"canary" not in on_disk(tmp_path)


def test_a_replys_headers_are_replayed_but_for_the_secret_ones(provider, twice):
    headers = {"x-next-page-token": "page-2-of-9", "x-total": "9", "set-cookie": f"session={SECRET}"}
    provider.answer = lambda heard: Reply([], headers=headers)
    got = twice(lambda client: client.get(provider.url)).headers
    assert (got["x-next-page-token"], got["x-total"]) == ("page-2-of-9", "9")
    assert re.fullmatch(r"session=(?!canary)\w{6}-\w{10}", got["set-cookie"])


def test_a_take_has_the_real_time_under_a_frozen_clock(tmp_path, provider):
    freezegun = pytest.importorskip("freezegun")
    provider.answer = lambda heard: time.sleep(0.01) or Reply({})
    before = datetime.datetime.now(datetime.UTC).isoformat()
    with running(tmp_path, live=True) as run, freezegun.freeze_time("2012-01-14"):
        httpx.get(provider.url, verify=False)
    [entry] = run.ledger.entries
    assert entry.take.recorded_at[:10] >= before[:10]
    assert entry.take.seconds > 0


def test_a_case_holds_no_embeddings_that_the_app_has_let_go(tmp_path, provider):
    data = [{"object": "embedding", "index": n, "embedding": [n / 7] * 1536} for n in range(10)]
    provider.answer = lambda heard: Reply({"object": "list", "model": "m", "data": data})

    def embed(client):
        bodies = ({"model": "m", "input": [f"text {n}"] * 10} for n in range(30))
        return sum(len(client.post(f"{provider.url}/v1/embeddings", json=body).content) for body in bodies)

    with httpx.Client(verify=False) as client:
        with running(tmp_path, live=True):
            embed(client)
        with running(tmp_path):
            tracemalloc.start()
            try:
                replayed = embed(client)
                gc.collect()
                held, _ = tracemalloc.get_traced_memory()
            finally:
                tracemalloc.stop()
    assert held < replayed / 10


@pytest.mark.parametrize(
    "reply",
    [
        Reply({"private_key": f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----\n"}),
        Reply({"access_token": f"Bearer {SECRET}"}),
        Reply({"content": [{"type": "text", "text": json.dumps({"api_key": SECRET})}]}),
        Reply({"user": {"password": SECRET}}),
        Reply({}, headers={"x-session-token": SECRET}),
        Reply({}, 302, {"location": f"https://app.example/#access_token={SECRET}"}),
    ],
    ids=["pem", "scheme", "json in a string", "password", "header", "fragment"],
)
def test_a_secret_in_a_reply_is_kept_nowhere(tmp_path, provider, twice, reply):
    provider.answer = lambda heard: reply
    assert twice(lambda client: client.get(provider.url)).status_code == reply.status
    assert b"canary" not in on_disk(tmp_path)


def test_a_password_that_a_tool_echoes_is_kept_nowhere_and_can_be_sent_again(tmp_path, provider, twice):
    provider.answer = lambda heard: Reply(heard.json)
    body = {"variables": {"input": {"password": SECRET}}}
    twice(lambda client: [client.post(provider.url + path, json=body) for path in ("/join", "/enter")])
    assert b"canary" not in on_disk(tmp_path)


def test_text_that_only_looks_like_a_secret_is_left_whole(provider, twice):
    page = {"id": "com.example.app4", "api_key": "Developer key", "help": "Add ?api_key=YOUR_API_KEY"}
    page["errors"] = {"password": "too_short"}
    provider.answer = lambda heard: Reply(page)
    assert twice(lambda client: client.get(provider.url, params={"app_id": page["id"]})).json() == page


def test_a_scrubbed_reply_loses_its_checksum(provider, twice):
    provider.answer = lambda heard: Reply({"api_key": SECRET}, headers={"x-amz-crc32": "1"})
    assert "x-amz-crc32" not in twice(lambda client: client.get(provider.url)).headers


def test_a_reply_that_holds_a_token_is_a_call_unless_it_is_a_login(tmp_path, provider):
    provider.answer = lambda heard: Reply({"id": "pi_1", "client_secret": SECRET, "access_token": SECRET})
    with running(tmp_path, live=True) as run:
        for path in ("/payment_intents", "/oauth/token"):
            httpx.post(provider.url + path, verify=False)
    assert [entry.request.url for entry in run.ledger.answered()] == [f"{provider.url}/payment_intents"]


@pytest.mark.parametrize("cookie", ["prefs=en,US", 'c={"a":"b"}', "app:session=0123456789abcdef", "d = x1"])
def test_a_cookie_that_a_reply_set_is_in_no_key(provider, twice, cookie):
    provider.answer = lambda heard: Reply({}, headers={"set-cookie": f"{cookie}; Path=/"})
    twice(lambda client: [client.get(provider.url + path) for path in ("/in", "/on")])
    assert "cookie" in provider.heard[1].headers
