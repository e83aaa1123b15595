"""An app sees the same reply with no recorder, in `record` and in replay, whichever client it uses.

What cannot be the same, and so is not drawn or not compared:

- A secret, which has a stand-in in replay. A body that held one is packed anew, and loses its checksums.
- The packed bytes of a model's reply, and so their length. They are not stored, but made again.
- How long a call took, and the client's socket: httpx's `elapsed` and `network_stream`.
- Where a body is split into pieces, unless the server sent it in chunks. That is an accident of the network.
- What a client has read of a body before it fails on its damage, for the same reason.
- A cookie whose date has passed since it was recorded. It loses the date, so that a jar still takes it.
- Trailers and 1xx replies, which are not recorded.
- For a child, `alt-svc` and, where it was pointed at the proxy, `location`: both would lead it around us.
  A model's failure also gets `retry-after-ms: 1` in replay, since a child's back-off cannot be skipped.
"""

import asyncio
import base64
import contextlib
import gzip
import random
import zlib
from datetime import UTC, datetime

import httpx
import pytest
import time_machine
import zstandard

from tests.support import views
from tests.support.clients import Deck, outcome
from tests.support.in_process import hooks_in_place
from tests.support.raw_server import RawReply, RawServer

STATUSES = [200] * 6 + [201, 204, 206, 299, 304, 400, 404, 418, 422, 503]
REASONS = [b"OK", b"", b"All Good", b"Quota used: 7 of 7", "Tr\xe8s bien".encode("latin-1"), "好".encode()]
LINES = [
    (b"Link", b'</a?page=2>; rel="next"'),
    (b"link", b'</a?page=9>; rel="last"'),
    (b"X-Trail", b"one"),
    (b"x-trail", b"two, three"),
    (b"X-TRAIL", b"one"),
    (b"X-Empty", b""),
    (b"X-Colon", b"a: b"),
    (b"Content-Disposition", 'attachment; filename="résumé.txt"'.encode()),
    (b"X-Place", "Zürich".encode("latin-1")),
    (b"Date", b"Tue, 05 Mar 2024 10:00:00 GMT"),
    (b"Keep-Alive", b"max=99"),
    (b"Vary", b"Accept-Encoding"),
]
COOKIES = [
    (b"Set-Cookie", b"theme=dark; Path=/"),
    (b"set-cookie", b"lang=en; Expires=Thu, 31 Dec 2099 23:59:59 GMT; Path=/; HttpOnly"),
    (b"Set-Cookie", b'note="a b"; Path=/bucket; SameSite=Lax'),
    (b"SET-COOKIE", b"theme=; Max-Age=0; Path=/"),
]
TYPES = [b"application/json", b"text/plain; charset=latin-1", b"text/event-stream", b"application/x-ndjson"]
TEXTS = [
    b'{"b": 1.0, "a": [2]}',
    b"data: one\n\n",
    "caf\xe9\n".encode(),
    b"\x00\xff\xfe",
    b"many words " * 99,
]


def deflated(pieces, bits, level):
    packer = zlib.compressobj(level, wbits=bits)
    return [*(packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH) for piece in pieces), packer.flush()]


ENCODINGS = [
    *[(None, lambda pieces: pieces)] * 5,
    (b"gzip", lambda pieces: deflated(pieces, 31, 9)),
    (b"GZIP", lambda pieces: [gzip.compress(b"".join(pieces), 1, mtime=1234567)]),
    (b"deflate", lambda pieces: deflated(pieces, 15, 6)),
    (b"deflate", lambda pieces: deflated(pieces, -15, 3)),
    (b"zstd", lambda pieces: [zstandard.compress(b"".join(pieces), 19)]),
    (b"deflate, gzip", lambda pieces: deflated(deflated(pieces, 15, 6), 31, 6)),
    (b"identity", lambda pieces: pieces),
    (b"x-reversed", lambda pieces: [piece[::-1] for piece in pieces]),
    (b"gzip", lambda pieces: [b"It is not what its header says."]),
]


def draw_reply(draw):
    pieces = draw.choices(TEXTS, k=draw.choice([0, 1, 1, 1, 3]))
    lines = [(b"Content-Type", draw.choice(TYPES)), *draw.sample(LINES, draw.randrange(6))]
    lines += draw.sample(COOKIES, draw.randrange(4))
    lines += draw.choice([[], [], [(b"Connection", b"close")], [(b"connection", b"keep-alive")]])
    encoding, pack = draw.choice(ENCODINGS)
    pieces = pack(pieces)
    if encoding:
        lines.append((b"Content-Encoding", encoding))
    if draw.random() < 0.3:  # boto3 checks it
        lines.append((b"x-amz-checksum-crc32", base64.b64encode(zlib.crc32(b"".join(pieces)).to_bytes(4))))
    draw.shuffle(lines)
    reply = RawReply(pieces, draw.choice(STATUSES), draw.choice(REASONS), lines)
    reply.framing = draw.choice(["length", "length", "chunked", "chunked", "close"])
    if reply.status in (204, 304):
        reply.framing = "close"
    if reply.framing != "chunked" and draw.random() < 0.2:
        reply.version = b"HTTP/1.0"
    reply.cut = reply.framing != "close" and draw.random() < 0.15
    return reply


def draw_call(draw, server, name):
    """Give the server a reply, perhaps behind redirects, and return the method, the URL and `raw`."""
    path = f"/bucket/{name}"
    server.replies[path] = draw_reply(draw)
    for hop in range(draw.choice([0, 0, 0, 1, 2])):
        redirect = draw_reply(draw)
        redirect.status, redirect.cut = draw.choice([301, 302, 303, 307, 308]), False
        redirect.version = b"HTTP/1.1"  # or curl goes on in 1.0, and must be sent no chunks
        redirect.lines.append((draw.choice([b"Location", b"location"]), path.encode()))
        path = f"/bucket/{name}-{hop}"
        server.replies[path] = redirect
    return draw.choice(["GET", "GET", "GET", "POST", "HEAD"]), server.url + path, draw.random() < 0.5


@pytest.fixture
def server():
    with contextlib.closing(RawServer()) as server:
        yield server


def seen_by(view, call):
    seen = outcome(lambda: view(*call))
    return (type(seen), str(seen)) if isinstance(seen, Exception) else seen


def cookies_sent(server):
    heard, server.heard = server.heard, []
    return [(path, headers["cookie"]) for path, headers in heard]


@pytest.mark.parametrize("client", [*views.IN_PROCESS, *views.CHILDREN])
def test_an_app_sees_the_same_with_no_recorder_in_record_and_in_replay(tmp_path, server, client):
    view, is_child = (views.IN_PROCESS | views.CHILDREN)[client], client in views.CHILDREN
    draw = random.Random(client)
    calls = [draw_call(draw, server, number) for number in range(10 if is_child else 25)]
    unrecorded = [seen_by(view, call) for call in calls]
    sent = cookies_sent(server)
    for live in (True, False):
        with hooks_in_place(tmp_path, live=live, sealed=is_child) as run:
            for call, expected in zip(calls, unrecorded, strict=True):
                with run.case(call[1]) as ledger:
                    seen = seen_by(view, call)
                assert seen == expected, (live, call)
                assert ledger.calls > 0
                assert ledger.problems == []
        assert cookies_sent(server) == (sent if live else [])


@pytest.mark.parametrize("client", ["httpx", "requests", "urllib", "aiohttp"])
def test_a_jar_takes_a_cookie_that_has_expired_since_it_was_recorded(tmp_path, server, client):
    cookies = [
        (b"Set-Cookie", b"kept=1; expires=Sun, 05-Mar-2090 10:30:00 GMT"),
        (b"Set-Cookie", b"deleted=1; Expires=Thu, 01 Jan 1970 00:00:01 GMT"),
    ]
    server.replies["/a"] = RawReply(status=302, lines=[(b"Location", b"/b"), *cookies])
    server.replies["/b"] = RawReply([b"welcome back"])
    deck = Deck(tmp_path)
    for run, year in ((deck.recording, 2090), (deck.replaying, 2091)):
        with time_machine.travel(datetime(year, 3, 5, 10, tzinfo=UTC)), run():
            assert "welcome back" in str(views.IN_PROCESS[client]("GET", f"{server.url}/a", False))
    assert cookies_sent(server) == [("/a", None), ("/b", "kept=1")]


def test_an_async_client_serves_one_event_loop_after_another(tmp_path, server):
    server.replies["/a"] = RawReply([b"hello"])
    client = httpx.AsyncClient(verify=False)
    with Deck(tmp_path).recording():
        assert [asyncio.run(client.get(f"{server.url}/a")).text for _ in range(3)] == ["hello"] * 3
    assert {headers["connection"] for _, headers in server.heard} == {"keep-alive"}
