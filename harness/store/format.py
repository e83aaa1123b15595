"""The recording file: one request and its takes."""

import base64
import hashlib
import json
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from harness.errors import DamagedFile
from harness.models import ClientError, Ending, Request, Response
from harness.store.json_body import parse_json
from harness.store.losses import Loss

FORMAT = 1


class Stored(BaseModel):
    """Models made for each call or case use `default_factory`: pydantic deep-copies a literal default."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


def _decodable(text: str) -> str:
    base64.b64decode(text, validate=True)
    return text


class Body(Stored):
    """Bytes as a file holds them."""

    text: list[str] | None = None  # a line an item, so that a diff of the file is readable
    base64: Annotated[str, AfterValidator(_decodable)] | None = None

    @staticmethod
    def fields(content: bytes) -> dict[str, Any]:
        """Return the fields that hold these bytes."""
        try:
            return {"text": content.decode().splitlines(keepends=True) or None}
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(content).decode()}

    def content(self) -> bytes:
        """Return the bytes."""
        if self.base64 is not None:
            return base64.b64decode(self.base64)
        return "".join(self.text or ()).encode()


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
        # The padding proves that the parser will still take the data once it is nested in a file.
        padded = (
            parse_json(b"[[[[" + request.body + b"]]]]") if parse_json(request.body) is not None else None
        )
        data = padded[0][0][0][0] if padded else None
        body = Body(**Body.fields(request.body)) if request.body and data is None else None
        return cls(method=request.method, url=request.url, headers=request.headers, data=data, body=body)

    def request(self) -> Request:
        """Return the request."""
        if self.data is not None:
            content = json.dumps(self.data, ensure_ascii=False).encode()
        else:
            content = self.body.content() if self.body else b""
        return Request(self.method, self.url, self.headers, content)


class Take(Body):
    """A response as a file holds it."""

    sample: int = 0
    n: int = 0  # it answers a case's nth identical request, from 0
    recorded_at: str
    seconds: float = 0.0
    cost: float | None = None
    status: int | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    http_version: str = "HTTP/1.1"
    chunks: list[int] | None = None  # sizes in bytes, when the body came in several
    ending: Ending = "complete"
    error: ClientError | None = None
    ask_again: bool = False  # it left a question unanswered, so the next `record` replaces it
    token: bool = False  # the reply issued a credential, so `record` always asks afresh

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.chunks and (min(self.chunks) < 1 or sum(self.chunks) != len(self.content())):
            raise ValueError("the chunk sizes do not add up to the body")
        return self

    @staticmethod
    def chunk_fields(chunks: Sequence[bytes]) -> dict[str, Any]:
        """Return the fields that hold a body and the sizes of its chunks."""
        sizes = [len(chunk) for chunk in chunks if chunk]
        return Body.fields(b"".join(chunks)) | {"chunks": sizes if len(sizes) > 1 else None}

    def response(self) -> Response:
        """Return the response."""
        body = self.content()
        ends = accumulate(self.chunks, initial=0) if self.chunks else (0, len(body))
        chunks = [body[start:end] for start, end in pairwise(ends) if start < end]
        return Response(
            self.status, self.headers, chunks, self.ending, self.error, self.seconds, self.http_version
        )

    def digest(self) -> str:
        """Return a digest that changes with whatever of the reply an app acts on."""
        return hashlib.sha256(f"{self.status} {self.ending} ".encode() + self.content()).hexdigest()[:12]


class Recording(Stored):
    """One request and its takes."""

    harness_recording: Literal[1]
    request: StoredRequest
    credentials: list[str] = Field(
        default_factory=list
    )  # the names of the credential variables that were set
    lost: list[Loss] = Field(
        default_factory=list
    )  # what the cassette that it was imported from did not keep of the request
    takes: list[Take] = Field(min_length=1)

    def take(self, sample: int, n: int) -> Take | None:
        """Return the take for a sample's nth identical request, if there is one."""
        return next((take for take in self.takes if take.n == n and take.sample == sample), None)

    def last(self, sample: int) -> Take | None:
        """Return a sample's last take, if it has any."""
        return max((take for take in self.takes if take.sample == sample), key=lambda t: t.n, default=None)

    def dump(self) -> str:
        """Return the file's text."""
        fields = self.model_dump(exclude_defaults=True)
        fields["takes"] = [_reply_last(take) for take in fields["takes"]]
        return json.dumps(fields, ensure_ascii=False, indent=1) + "\n"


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
    return DamagedFile(
        f"{shown} {describe_damage(content, 'harness_recording', FORMAT, error)}. It was left as it is: "
        "restore a whole version from git, or delete it to record the request again."
    )
