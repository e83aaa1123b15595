import io
import os
from datetime import UTC, datetime, timedelta

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ConnectionClosedError, EventStreamError, ReadTimeoutError

from harness.host.clock import fixed_at, real_time
from tests.support import replies
from tests.support.clients import Deck
from tests.support.provider import Reply

ACCESS_KEY, SECRET = "AKIAFAKEFAKEFAKE0001", "fake-secret-0123456789"
ASKED = {"modelId": "amazon.nova-micro-v1:0", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}


@pytest.fixture
def deck(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return Deck(tmp_path)


def client(provider, service="bedrock-runtime", keys=(ACCESS_KEY, SECRET), **config):
    config = Config(retries={"total_max_attempts": 1}, **config)
    session = boto3.Session(*keys, region_name="us-east-1")
    return session.client(service, endpoint_url=provider.url, config=config)


def converse(bedrock):
    return bedrock.converse(**ASKED)["output"]["message"]["content"][0]["text"]


def says_hello(heard):
    return Reply(replies.bedrock_converse("Hello").body)


@pytest.mark.parametrize("breaks", [False, True])
def test_an_event_stream_keeps_its_bytes(deck, provider, breaks):
    frames = replies.bedrock_converse("Hello there", stream=True).chunks
    if breaks:
        frames = [
            *frames[:2],
            replies.aws_frame("throttlingException", {"message": "Slow down"}, "exception"),
        ]
    provider.answer = lambda heard: Reply(headers={"content-type": replies.AWS}, chunks=frames)
    bedrock = client(provider)

    def app():
        events = []
        try:
            events.extend(bedrock.converse_stream(**ASKED)["stream"])
        except EventStreamError as error:
            events.append(error.response["Error"]["Code"])
        return events

    events = deck.twice(app)
    assert len(events) == len(frames)
    assert (events[-1] == "throttlingException") == breaks
    with deck.replaying() as ledger:
        app()
    assert ledger.entries[0].response.chunks == frames
    assert ledger.entries[0].call.failure == ("rate_limit" if breaks else None)


def test_an_event_stream_that_stays_open_can_be_closed(deck, provider):
    def frames():
        yield replies.aws_frame("messageStart", {"role": "assistant"})
        provider.closing.wait()

    provider.answer = lambda heard: Reply(headers={"content-type": replies.AWS}, chunks=frames())
    bedrock = client(provider)

    def app():
        stream = bedrock.converse_stream(**ASKED)["stream"]
        first = next(iter(stream))
        stream.close()
        return first

    assert deck.twice(app) == {"messageStart": {"role": "assistant"}}


@pytest.mark.parametrize("error", [ReadTimeoutError, ConnectionClosedError])
def test_a_failure_is_botocore_s_own(deck, provider, error):
    slow = error is ReadTimeoutError
    provider.answer = lambda heard: provider.closing.wait() and Reply() if slow else Reply(cut=True)
    bedrock = client(provider, read_timeout=0.1 if slow else 20)
    assert type(deck.twice(lambda: converse(bedrock))) is error


def test_s3_uploads_and_downloads(deck, provider, monkeypatch):
    def head(handler):
        handler.send_response(200)
        handler.send_header("content-length", "6")
        handler.end_headers()

    monkeypatch.setattr(provider._server.RequestHandlerClass, "do_HEAD", head, raising=False)
    provider.answer = lambda heard: Reply(b"\xffbytes" if heard.method == "GET" else b"")
    s3 = client(provider, "s3")

    def app():
        s3.put_object(Bucket="bucket", Key="a b", Body=io.BytesIO(b"upload"))
        body = s3.get_object(Bucket="bucket", Key="a b")["Body"]
        body.set_socket_timeout(20)
        s3.download_fileobj("bucket", "a b", file := io.BytesIO())
        return body.read(), file.getvalue()

    assert deck.twice(app) == (b"\xffbytes", b"\xffbytes")
    assert (provider.heard[0].headers["expect"], provider.heard[0].body) == ("100-continue", b"upload")


def test_a_live_request_is_signed_with_the_real_time(deck, provider):
    provider.answer = says_hello
    bedrock, before = client(provider), datetime.now(UTC).replace(microsecond=0)
    with deck.recording(), fixed_at(datetime(2020, 1, 1, tzinfo=UTC)):
        converse(bedrock)
    assert before <= datetime.fromisoformat(provider.heard[0].headers["x-amz-date"]) <= datetime.now(UTC)


def test_a_role_s_credentials_are_not_recorded_and_replay_needs_none(deck, provider, monkeypatch):
    expires = datetime.fromtimestamp(real_time(), UTC) + timedelta(hours=1)
    issued = {"AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET, "Token": "fake-session-token"}
    role = Reply(issued | {"Expiration": expires.isoformat()})
    provider.answer = lambda heard: role if heard.path == "/role" else says_hello(heard)
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{provider.url}/role")

    with deck.recording(), fixed_at(expires + timedelta(days=9)):
        assert converse(client(provider, keys=())) == "Hello"
    assert len(deck.takes()) == 1
    written = b"".join(path.read_bytes() for path in deck.root.rglob("*.json"))
    assert not any(value.encode() in written for value in issued.values())

    heard = len(provider.heard)
    with deck.hooks(live=False):
        with deck.case() as ledger:
            bedrock = client(provider, keys=())
            assert converse(bedrock) == "Hello"
        assert (len(provider.heard), ledger.problems) == (heard, [])
        converse(bedrock)  # an unmarked test, with the same client
    assert ACCESS_KEY in provider.heard[-1].headers["authorization"]

    monkeypatch.delenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
    with deck.replaying():
        assert converse(client(provider, keys=())) == "Hello"
