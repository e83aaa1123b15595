"""The recording file: one request and its takes."""

import base64
import hashlib
import json
from itertools import accumulate, pairwise
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from harness.errors import DamagedFile
from harness.models import ClientError, Ending, HeadEncoding, Headers, Packing, Request, Response, Timeouts
from harness.rewrite.secrets.stand_ins import StandIn
from harness.store import layout
from harness.store.bodies import Body, plain_fields
from harness.store.bodies import Stored as Stored
from harness.wire.json_body import parse_json, parse_nested
from harness.wire.packing import body_digest

FORMAT = 2
# The request comes last in a file, so that replay can stop before it.
_REQUEST = b',\n "request": '
_START, _END_OF_TAKES = b'{\n "harness_recording": 2,\n', b"\n ]"


class StoredRequest(Stored):
    """A request as a file holds it."""

    method: str
    url: str
    headers: dict[str, str] = Field(default_factory=dict)
    data: Any = None  # the body, when it is a JSON object or array
    body: Body | None = None

    @classmethod
    def of(cls, request: Request) -> Self:
        """Return the stored form of a request."""
        data = parse_nested(request.body)
        body = Body(**plain_fields(request.body)) if request.body and data is None else None
        return cls(method=request.method, url=request.url, headers=request.headers, data=data, body=body)

    def request(self) -> Request:
        """Return the request."""
        if self.data is not None:
            content = json.dumps(self.data, ensure_ascii=False).encode()
        else:
            content = self.body.content if self.body else b""
        return Request(self.method, self.url, self.headers, content)


class Step(Stored):
    """Where an effect stood among its case's effects when it was recorded."""

    lane: int  # its thread or task
    sent: int  # this and `ended` are on one count of the case's events
    ended: int = 0
    after: str = ""  # a digest of the writes that had ended when it was sent, with their replies
    # What later steps know a write by, once a secret has been swept out of its request or its reply.
    swept_key: str | None = None
    swept_digest: str | None = None


class Credential(Stored):
    """One that a request carried."""

    place: str  # a header, a parameter or a cookie. `prompt` in a model call's body, and else `text`
    user: str = ""  # a digest of the name that went with it
    variables: list[str] = Field(default_factory=list)  # those that held it, or that it was given for
    tag: str = ""  # a digest of its stand-in, if no variable held it
    exchange: str = ""  # the token exchange that handed it out, and its place in the reply


class Masked(Stored):
    """What the masks matched in a take's request."""

    origin: str  # the same for the takes that one run of one case recorded
    values: dict[str, list[str]]  # by mask, in the order of the key


class Packed(Stored):
    """How a take's body was compressed, and the bytes that came, if they are kept."""

    codings: list[str]
    asked_for: bool = False
    digest: str = ""  # of the body that the bytes hold
    chunks: list[int] | None = None
    base64: str = ""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        _check_sizes(self.chunks, base64.b64decode(self.base64, validate=True))
        return self

    def packing(self) -> Packing:
        """Return it as a response holds it."""
        pieces = _split(base64.b64decode(self.base64), self.chunks)
        return Packing(self.codings, self.asked_for, pieces, self.digest)


class Take(Body):
    """A response as a file holds it."""

    sample: int = 0  # which of a case's samples it serves, from 0
    n: int = 0  # it answers a case's nth identical request, from 0
    asked_again_by: str | None = None  # the case that asked for a further take which others may get
    recorded_at: str
    seconds: float = 0.0  # how long it took live
    silence: float = 0.0  # the longest that the client waited for a piece of it
    timeouts: Timeouts | None = None  # the client's limits then
    cost: float | None = None  # USD; None is unknown
    status: int | None = None  # None when no reply began
    reason: str | None = None
    headers: list[str] | dict[str, str] = Field(default_factory=list)  # a line each, or else by name
    head_encoding: HeadEncoding = "utf-8"
    http_version: str = "HTTP/1.1"
    packed: Packed | None = None
    chunks: list[int] | None = None  # sizes in bytes, when the body came in several
    ending: Ending = "complete"
    error: ClientError | None = None
    step: Step | None = None  # set on an effect
    ask_again: bool = False  # it left a question unanswered, so the next `record` replaces it
    token: bool = False  # it is a token exchange, which `record` always makes afresh
    issued: bool = False  # the live reply held a cookie, a key or a signed link
    stand_ins: list[StandIn] = Field(default_factory=list)  # made-up values, which a scanner may flag
    credentials: list[Credential] | None = None  # those of its request, if they are known
    own_server: bool = False  # it is no reply, and nothing reads it
    # It holds markers in place of folders. odd: their names had a space or the like, as the model could see.
    paths: Literal["plain", "odd"] | None = None
    masked: Masked | None = None
    # The cassettes that it was imported from, each with the number of its calls. Where they had different
    # replies, several takes have one `n`.
    files: dict[str, int] = Field(default_factory=dict)
    trace: str | None = None  # the ids of the trace and the span that it was rebuilt from
    says: list[str] | None = None  # the model's answer, for people only, where the body hides it

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        _check_sizes(self.chunks, self.content)
        return self

    def response(self) -> Response:
        """Return the response."""
        return Response(
            self.status,
            self._headers(),
            _split(self.content, self.chunks),
            self.ending,
            self.error,
            self.seconds,
            self.http_version,
            self.reason,
            self.head_encoding,
            self.packed.packing() if self.packed else None,
            self.silence,
            self.timeouts,
        )

    def _headers(self) -> Headers:
        if isinstance(self.headers, dict):
            return Headers(self.headers.items())
        return Headers((name, value) for name, _, value in (line.partition(": ") for line in self.headers))

    def digest(self) -> str:
        """Return a digest that changes with whatever of the reply an app acts on."""
        return hashlib.sha256(f"{self.status} {self.ending} ".encode() + self.content).hexdigest()[:12]

    def without_body(self) -> "Take":
        """Return all else of the take."""
        return Take(**self.model_dump(exclude={*Body.model_fields, "chunks", "packed"}))


def _check_sizes(sizes: list[int] | None, body: bytes) -> None:
    if sizes and (min(sizes) < 1 or sum(sizes) != len(body)):
        raise ValueError("the chunk sizes do not add up to the body")


def _split(body: bytes, sizes: list[int] | None) -> list[bytes]:
    if sizes:
        return [body[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
    return [body] if body else []


class Recording(Stored):
    """The takes of one request."""

    harness_recording: Literal[2]
    case: str | None = None  # the one that recorded it
    private: bool = False  # it answers no other case. Nor does one whose request a rule has masked
    signer: str = ""  # stands for the credentials that were sent
    lost: list[str] = Field(default_factory=list)  # what its cassette or trace did not keep of the request
    takes: list[Take] = Field(min_length=1)
    request: Any = None  # a `StoredRequest`, with its long values in parts. Not read in replay
    layout: str = Field(default="", exclude=True)  # `dump` writes it anew

    @classmethod
    def parse(cls, content: bytes, *, with_request: bool) -> Self:
        """Return the recording in a file's bytes, or raise `ValueError`."""
        head, _, rest = content.partition(_REQUEST)
        if not (head.startswith(_START) and head.endswith(_END_OF_TAKES)) or layout.is_reformatted(rest):
            content = as_written(content, with_request=with_request)
        elif not with_request and rest.endswith(b"\n}\n") and b"\n<<<<<<<" not in rest:
            content = head + b"}"
        # Not through `model_validate_json`, which we watch for the app's failures.
        return cls.__pydantic_validator__.validate_json(content)  # type: ignore[no-any-return]

    def take(self, sample: int, n: int) -> Take | None:
        """Return the take for a sample's nth identical request, if there is one."""
        for take in self.takes:
            if take.n == n and take.sample == sample:
                return take
        return None

    def last(self, sample: int) -> Take | None:
        """Return a sample's last take, if it has any."""
        return max((take for take in self.takes if take.sample == sample), key=lambda t: t.n, default=None)

    def dump(self) -> str:
        """Return the file's text."""
        fields = self.model_dump(exclude_defaults=True)
        fields["takes"] = [_reply_last(_without_stale_bytes(take)) for take in fields["takes"]]
        return layout.dumps(fields)


def as_written(content: bytes, *, with_request: bool) -> bytes:
    """Return a recording's JSON as it was before any formatter, or raise `layout.Rewritten`."""
    fields = parse_json(content)
    if not isinstance(fields, dict):
        return content
    if layout.FIELD in fields:
        return json.dumps(layout.restored(fields)).encode()
    # No version has written a take's or a request's own fields in alphabetical order.
    takes, request = fields.get("takes"), fields.get("request")
    for take in takes if isinstance(takes, list) else ():
        if layout.is_sorted(take) and layout.has_order(take.get("data")):
            raise layout.Rewritten
    # Of a request, only the order of a schema's properties is in the key.
    if with_request and layout.is_sorted(request) and '"properties"' in json.dumps(request.get("data")):
        raise layout.Rewritten
    return content


def _without_stale_bytes(take: dict[str, Any]) -> dict[str, Any]:
    """Drop the packed bytes of a body that has been changed: what was taken out of it is still in them."""
    packed = take.get("packed")
    if packed and "base64" in packed:
        body = Body(**{name: take[name] for name in Body.model_fields if name in take})
        if packed.get("digest") != body_digest(body.content):
            take["packed"] = {name: packed[name] for name in ("codings", "asked_for") if name in packed}
    return take


def _reply_last(take: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(take.items(), key=lambda item: item[0] in Body.model_fields))


def has_conflict(content: bytes) -> bool:
    """Return whether a file has git's conflict markers."""
    return b"\n=======" in content and b"<<<<<<<" in content


def describe_damage(content: bytes, marker: str, known: int, error: ValueError) -> str:
    """Return why a stored file cannot be read, in words that follow its name."""
    if has_conflict(content):
        return "has merge conflict markers"
    if content.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer (run `git lfs pull`)"
    data = parse_json(content)
    version = data.get(marker) if isinstance(data, dict) else None
    if isinstance(version, int) and version > known:
        return f"has format {version}, and this harness reads format {known} (upgrade replay-harness)"
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"])
        return f"is damaged ({place + ': ' if place else ''}{first['msg']})"
    return f"is damaged ({error})"


def damaged(shown: str, content: bytes, error: ValueError) -> DamagedFile:
    """Return the error for a recording that cannot be read."""
    if isinstance(error, layout.Rewritten):
        return DamagedFile(
            f"{shown}{error} has been rewritten, as by a formatter that sorts keys, and no longer holds what "
            "was recorded. Restore it from git, and have the formatter leave cassettes/ alone."
        )
    return DamagedFile(
        f"{shown} {describe_damage(content, 'harness_recording', FORMAT, error)}. It was left as it is: "
        "restore a whole version from git, or delete it to record the request again."
    )
