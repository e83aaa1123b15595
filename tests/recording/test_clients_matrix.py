"""Real SDKs record, and then replay with a server that hears nothing."""

import threading

import pytest

from harness.recording.control import sleeps
from tests.support import replies, sdks
from tests.support.in_process import running
from tests.support.project import KEY
from tests.support.provider import Reply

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


def answer(heard):
    build = next(build for path, build in FORMATS.items() if path in heard.path)
    streamed = "stream" in heard.path or bool(heard.json.get("stream"))
    if heard.json.get("tools") and heard.json["messages"][-1]["role"] != "tool":
        exchange = build(arguments={"word": "up"})
    else:
        exchange = build("PARIS", stream=streamed)
    headers = {"content-type": exchange.headers["content-type"]}
    return (
        Reply(headers=headers, chunks=exchange.chunks) if streamed else Reply(exchange.body, headers=headers)
    )


@pytest.fixture(autouse=True)
def environment(monkeypatch, provider, tmp_path):
    names = {name: f"{KEY}-{number}" for number, name in enumerate(KEYS)}
    names |= {"PROVIDER": provider.url, "OPENAI_BASE_URL": f"{provider.url}/v1", "HOME": str(tmp_path)}
    for name, value in (names | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_replays_what_it_recorded(tmp_path, provider, client):
    provider.answer = answer
    for live in (True, False):
        with running(tmp_path, live=live) as run:
            [sample] = run.samples(lambda case: sdks.ask(client, "Which capital?"))
        assert (sample.output, sample.findings, run.ledger.problems) == ("PARIS", [], [])
        assert len(provider.heard) == run.ledger.calls == (2 if client == "pydantic_ai_tool" else 1)
    assert not [path for path in tmp_path.rglob("*.json") if KEY in path.read_text()]


@pytest.fixture
def waits(monkeypatch, tmp_path):
    """Ask on a thread, as an app that hides errors. Give its answer and the seconds that it would sleep."""
    slept, sleep, async_sleep = [], sleeps._real_sleep, sleeps._real_async_sleep

    def watched_sleep(seconds):
        slept.append(seconds) if seconds > 0.05 else sleep(seconds)

    def watched_async_sleep(seconds, result=None):
        slept.append(seconds)
        return async_sleep(0, result)

    # botocore's back-off is a random part of a second, which could pass for one of the short sleeps above.
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0.5)
    monkeypatch.setattr(sleeps, "_real_sleep", watched_sleep)
    monkeypatch.setattr(sleeps, "_real_async_sleep", watched_async_sleep)

    def ask(client, question, *, live=False):
        def app():
            try:
                answers.append(sdks.ask(client, question))
            except Exception:
                answers.append("Sorry, try later.")

        slept.clear()
        answers, thread = [], threading.Thread(target=app, name="app")
        with running(tmp_path, live=live):
            thread.start()
            thread.join(3600)
        return answers[0], sum(slept)

    return ask


@pytest.mark.parametrize("client", RETRYING)
def test_no_back_off_is_slept_for_a_recorded_429(provider, waits, client):
    error = {"message": "Slow down.", "error": {"type": "rate_limit_error", "message": "Slow down."}}
    busy = Reply(error, 429, {"retry-after": "7", "x-amzn-errortype": "ThrottlingException"})
    provider.answer = lambda heard: answer(heard) if len(provider.heard) > 1 else busy
    assert waits(client, "Which capital?", live=True)[1] > 0
    assert waits(client, "Which capital?") == ("PARIS", 0)


@pytest.mark.parametrize("client", RETRYING)
def test_no_back_off_is_slept_for_a_miss(waits, client):
    assert waits(client, "Which capital?") == ("Sorry, try later.", 0)
