"""Packed replies: what is stored of them, and which client gets which bytes."""

import base64
import contextlib
import gzip
import hashlib
import json
import urllib.request
import zlib

import httpx
import pytest
import requests
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import CallRefused
from harness.intercept.proxy.relay import _asking_for_readable
from harness.recording.live import LiveCall
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.wire import packing
from harness.wire.on_wire import Head
from tests.support.clients import Deck
from tests.support.properties import quick
from tests.support.provider import completion
from tests.support.raw_server import RawReply, RawServer
from tests.support.views import by_aiohttp

SECRET = "sk-canary-0123456789abcdef"
GZIP = (b"Content-Encoding", b"gzip")


@pytest.fixture
def server():
    with contextlib.closing(RawServer()) as server:
        yield server


@pytest.fixture
def deck(tmp_path):
    return Deck(tmp_path)


def raw(url, data=None, **headers):
    request = urllib.request.Request(
        url, data, {name.replace("_", "-"): each for name, each in headers.items()}
    )
    with urllib.request.urlopen(request) as response:
        return response.headers, response.read()


def stored_bytes(deck):
    """All that the takes hold in base64."""
    fields = [field for take in deck.takes() for field in (take.base64, take.packed and take.packed.base64)]
    return [base64.b64decode(field) for field in fields if field]


@quick
@given(
    st.lists(st.sampled_from(["gzip", "deflate", "raw deflate", "zstd", "br"]), min_size=1, max_size=2),
    st.lists(st.binary(min_size=1).map(lambda chunk: b"\0\xff" + chunk), min_size=1),
    st.booleans(),
)
def test_what_is_packed_unpacks_to_the_same_chunks(codings, chunks, is_complete):
    codings = [coding for coding in codings if packing.is_available(coding)]
    pieces = packing.pack(codings, chunks, is_complete=is_complete)
    header = ", ".join(coding.removeprefix("raw ") for coding in codings)
    assert packing.unpack(header, pieces, 2**20) == (codings, chunks)


def test_an_effect_is_stored_readable_and_served_in_the_server_s_own_bytes(deck, server):
    packed = gzip.compress(b'{"b": 1, ', 1, mtime=77) + gzip.compress(b'"a": 2}', 9)
    server.replies["/a"] = RawReply([packed], lines=[GZIP])
    assert deck.twice(lambda: raw(f"{server.url}/a")[1]) == packed
    assert [take.data for take in deck.takes()] == [{"b": 1, "a": 2}]


@pytest.mark.parametrize(
    ("encoding", "pack", "unpack"),
    [
        (b"gzip", gzip.compress, gzip.decompress),
        (b"deflate", zlib.compress, zlib.decompress),
        (b"deflate", lambda body: zlib.compress(body, wbits=-15), lambda body: zlib.decompress(body, -15)),
        (b"zstd", zstandard.compress, zstandard.decompress),
    ],
)
def test_a_body_that_held_a_secret_is_packed_anew(deck, server, monkeypatch, encoding, pack, unpack):
    monkeypatch.setenv("SHOP_API_KEY", SECRET)
    packed = pack(f"You sent {SECRET}. ".encode() * 3)
    checksum = (b"Content-MD5", base64.b64encode(hashlib.md5(packed).digest()))
    server.replies["/a"] = RawReply([packed], lines=[(b"Content-Encoding", encoding), checksum])
    with deck.recording():
        assert raw(f"{server.url}/a")[1] == packed
    with deck.replaying():
        headers, body = raw(f"{server.url}/a")
    [take] = deck.takes()
    assert (stored_bytes(deck), SECRET.encode() in take.content) == ([], False)
    assert unpack(body) == take.content
    assert (headers["content-length"], headers["content-md5"]) == (str(len(body)), None)


@pytest.mark.parametrize(
    "hide",
    [
        lambda secret: gzip.compress(secret)[:-8] + b"bad sums",
        lambda secret: gzip.compress(secret + b" and more")[:-9],
        lambda secret: gzip.compress(b"hello") + secret,
        lambda secret: b"\x1f\x8b\x08\x08\0\0\0\0\0\3" + secret + b"\0" + gzip.compress(b"hello")[10:],
        lambda secret: secret,
    ],
    ids=["damaged", "cut short", "after its end", "as its name", "not packed at all"],
)
def test_no_secret_is_kept_in_an_odd_body(deck, server, monkeypatch, hide):
    monkeypatch.setenv("SHOP_API_KEY", SECRET)
    server.replies["/a"] = RawReply([hide(SECRET.encode())], lines=[GZIP])
    with deck.recording():
        raw(f"{server.url}/a")
    assert stored_bytes(deck) == []
    assert SECRET.encode() not in deck.takes()[0].content


def test_packed_bytes_go_when_a_stored_body_is_rewritten(deck, server):
    server.replies["/a"] = RawReply([gzip.compress(b"learned later")], lines=[GZIP])
    with deck.recording():
        raw(f"{server.url}/a")
    [found] = Cassettes(Project.at(deck.root)).store("demo")
    takes = [found.recording.takes[0].model_copy(update={"text": ["hidden"]})]
    found.folder.write(found.name, found.recording.model_copy(update={"takes": takes}), found.request())
    assert stored_bytes(deck) == []
    with deck.replaying():
        assert gzip.decompress(raw(f"{server.url}/a")[1]) == b"hidden"


def test_a_model_s_reply_is_packed_only_for_a_client_that_accepts_it(deck, server):
    body, url = json.dumps(completion("Hi").body).encode(), f"{server.url}/v1/chat/completions"
    question = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hi"}]}).encode()
    server.replies["/v1/chat/completions"] = RawReply([gzip.compress(body)], lines=[GZIP])
    assert deck.twice(lambda: requests.post(url, question).content) == body
    assert stored_bytes(deck) == []
    with deck.replaying():
        assert gzip.decompress(raw(url, question, accept_encoding="br, gzip;q=0.5")[1]) == body
    for refusal in ("identity", "gzip;q=0"):
        with deck.replaying():
            headers, plain = raw(url, question, accept_encoding=refusal)
        assert (plain, headers["content-encoding"], headers["content-length"]) == (body, None, str(len(body)))


def test_a_body_that_we_cannot_unpack_is_refused_by_name(deck, server, monkeypatch):
    monkeypatch.setattr(packing, "_module", lambda coding: None)
    server.replies["/a"] = RawReply([b"\x0b\x02\x80hello\x03"], lines=[(b"Content-Encoding", b"br")])
    with deck.hooks(live=True), deck.case(), pytest.raises(CallRefused, match="pip install brotli"):
        raw(f"{server.url}/a")
    assert deck.takes() == []


def test_a_child_asks_only_for_what_we_can_unpack(monkeypatch):
    monkeypatch.setattr(packing, "_module", lambda coding: None)
    for offered, sent in ((b"deflate, gzip, br, zstd", b"deflate, gzip"), (b"br", b"identity")):
        assert _asking_for_readable([(b"accept-encoding", offered)]) == [(b"accept-encoding", sent)]


def test_the_limit_is_on_the_unpacked_body():
    kept, said = [], []
    call = LiveCall(kept.append, said.append, most_bytes=1000)
    call.begin_http(Head("HTTP/1.1", 200, b"OK", [GZIP]))
    call.add(gzip.compress(b"0" * 1001))
    call.end()
    assert (kept, len(said)) == ([None], 1)


def test_aiohttp_still_unpacks_a_hop_that_is_not_recorded(deck, server):
    with contextlib.closing(RawServer()) as other:
        (deck.root / "pyproject.toml").write_text(f'[tool.harness]\npassthrough = ["{other.url[7:]}"]')
        server.replies["/a"] = RawReply(status=302, lines=[(b"Location", f"{other.url}/b".encode())])
        other.replies["/b"] = RawReply([gzip.compress(b"hello")], lines=[GZIP])
        with deck.recording():
            assert by_aiohttp("GET", f"{server.url}/a", raw=False)[-1] == b"hello"


def test_a_take_with_no_head_of_its_own_is_served_as_it_was(deck, server):
    server.replies["/a"] = RawReply([b"hello"], 404, b"Gone Fishing")
    with deck.recording():
        httpx.get(f"{server.url}/a", verify=False)
    [path] = deck.root.glob("cassettes/demo/*.json")
    fields = json.loads(path.read_text())
    del fields["layout"], fields["takes"][0]["reason"]
    fields["takes"][0]["headers"] = {"x-a": "é"}
    path.write_text(json.dumps(fields))
    shown = {"x-a": "é", "content-length": "5"}
    with deck.replaying():
        response = httpx.get(f"{server.url}/a", verify=False)
        assert (response.reason_phrase, dict(response.headers)) == ("Not Found", shown)
    with deck.replaying():
        response = requests.get(f"{server.url}/a")
        assert (response.reason, dict(response.headers)) == ("Not Found", shown | {"connection": "close"})
    with deck.replaying():
        [(*_, reason, _, headers)], *_ = by_aiohttp("GET", f"{server.url}/a", raw=False)
        assert (reason, dict(headers)) == ("Not Found", shown)
