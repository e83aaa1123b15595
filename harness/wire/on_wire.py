"""A reply as HTTP carries it: a head, and a body that may be packed. Every hook serves a recording so."""

from collections.abc import Iterable, Sequence
from http.client import responses
from typing import NamedTuple

from harness.models import Request, Response, header_lines
from harness.wire import packing
from harness.wire.headers import is_checksum

Lines = list[tuple[bytes, bytes]]

_FRAMING = ("connection", "keep-alive", "transfer-encoding", "content-encoding", "content-length")
_NO_BODY = (101, 204, 304)


class Head(NamedTuple):
    """A reply's status line and headers."""

    version: str
    status: int
    reason: bytes
    lines: Lines

    def get(self, name: bytes) -> bytes:
        """Return a header's values in lower case, given its name in lower case."""
        return b", ".join(value for each, value in self.lines if each.lower() == name).lower()

    def has_body(self, method: str) -> bool:
        """Return whether a body follows."""
        return method != "HEAD" and self.status not in _NO_BODY

    @property
    def is_chunked(self) -> bool:
        return self.get(b"transfer-encoding").endswith(b"chunked")

    @property
    def length(self) -> int | None:
        """The body's size in bytes, if the head tells it."""
        length = self.get(b"content-length").partition(b",")[0].strip()
        return int(length) if length.isdigit() and not self.is_chunked else None

    def with_line(self, name: bytes, value: bytes) -> "Head":
        """Return the head with one more header."""
        return self._replace(lines=[*self.lines, (name, value)])

    def without(self, *names: bytes) -> "Head":
        """Return the head without the headers that have these names in lower case."""
        return self._replace(lines=[line for line in self.lines if line[0].lower() not in names])

    def as_http_1(self, method: str) -> "Head":
        """Return the head for a client of HTTP/1. In later versions no header says where a body ends."""
        if self.version.startswith("HTTP/1"):
            return self
        head = self._replace(version="HTTP/1.1")
        if head.has_body(method) and head.length is None and not head.is_chunked:
            return head.with_line(b"transfer-encoding", b"chunked")
        return head

    def written(self) -> bytes:
        """Return the bytes that a client of HTTP/1 reads."""
        status_line = b"%b %d %b" % (self.version.encode(), self.status, self.reason)
        return b"\r\n".join([status_line, *(b"%b: %b" % line for line in self.lines), b"", b""])


def encoded(lines: Iterable[tuple[str, str]], encoding: str) -> Lines:
    """Return headers as bytes."""
    return [(name.encode(encoding, "replace"), value.encode(encoding, "replace")) for name, value in lines]


def decoded(lines: Lines, encoding: str) -> list[tuple[str, str]]:
    """Return headers as text."""
    return [(name.decode(encoding), value.decode(encoding)) for name, value in lines]


def chunk(data: bytes) -> bytes:
    """Return a piece of a chunked body as it is written. No bytes end the body."""
    return b"%x\r\n%b\r\n" % (len(data), data)


def usual_reason(status: int) -> bytes:
    """Return the phrase for a reply that has none of its own."""
    return responses.get(status, "").encode()


def served(request: Request, reply: Response, *, unpacked: bool = False) -> tuple[Head, Sequence[bytes]]:
    """Return the head of a recorded reply, and the pieces of its body.

    `unpacked` is for a hook above the client's own unpacking, where the app never sees packed bytes.
    """
    if reply.reason is None:
        return _made_up(request.method, reply), reply.chunks
    lines, pieces = header_lines(reply.headers), reply.chunks
    if reply.packing:
        packed_lines, packed = _packed(request, reply)
        if packed is not None and unpacked:
            return _head(reply, lines), pieces  # the head tells of bytes that the app never sees
        lines, pieces = packed_lines, packed or pieces
    length = reply.headers.get("content-length")
    if length is not None and request.method != "HEAD" and reply.status not in _NO_BODY:
        size = sum(map(len, pieces))
        if reply.ending != "complete" or length != str(size):
            lines = [(name, _fitted(name, value, size, reply)) for name, value in lines]
    return _head(reply, lines), pieces


def _head(reply: Response, lines: list[tuple[str, str]]) -> Head:
    assert reply.status is not None and reply.reason is not None
    reason = reply.reason.encode(reply.head_encoding, "replace")
    return Head(reply.http_version, reply.status, reason, encoded(lines, reply.head_encoding))


def _made_up(method: str, reply: Response) -> Head:
    """Return a head for a reply whose own is not known. It is for the hook to say where the body ends."""
    assert reply.status is not None
    kept = ("content-length",) if method == "HEAD" else ()
    lines = [
        line for line in header_lines(reply.headers) if line[0] in kept or line[0].lower() not in _FRAMING
    ]
    return Head(reply.http_version, reply.status, usual_reason(reply.status), encoded(lines, "utf-8"))


def _packed(request: Request, reply: Response) -> tuple[list[tuple[str, str]], Sequence[bytes] | None]:
    """Return a packed reply's headers and pieces. With no pieces, this client gets the body unpacked."""
    assert reply.packing
    lines, codings = header_lines(reply.headers), reply.packing.codings
    # A server that packed it because the client asked would not have done so for one that does not ask.
    is_wanted = not reply.packing.was_asked_for or packing.are_accepted(
        codings, request.headers.get("accept-encoding", "")
    )
    if is_wanted and reply.packing.pieces and reply.packing.digest == packing.body_digest(reply.body):
        return lines, reply.packing.pieces
    lines = [line for line in lines if not is_checksum(line[0].lower())]  # it is of the server's own bytes
    if is_wanted and all(map(packing.is_available, codings)):
        return lines, packing.pack(codings, reply.chunks, is_complete=reply.ending == "complete")
    return [line for line in lines if line[0].lower() != "content-encoding"], None


def _fitted(name: str, value: str, size: int, reply: Response) -> str:
    """Return a header's value for a body that may have been scrubbed, edited or packed again."""
    if name.lower() != "content-length":
        return value
    if reply.ending == "complete":
        return str(size)
    if value.isdecimal() and int(value) > size:
        return value
    return str(size + 1)  # the client must still see that it broke off
