"""The things that every part speaks of: a request, its response, the call that they make, and a finding."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

# abandoned: the app closed the reply before its end. cancelled: the app gave up while waiting.
# cut, timeout, connect: the client raised.
Ending = Literal["complete", "abandoned", "cancelled", "cut", "timeout", "connect"]
Finish = Literal["stop", "tool_calls", "length", "refusal", "error"]
Operation = Literal["chat", "embeddings", "rerank", "decisions"]
HeadEncoding = Literal["utf-8", "latin-1"]
Role = Literal["system", "user", "assistant", "tool"]

TOOL_SCHEME = "tool://"  # begins the URL of a call to a recorded function or MCP server
UNPRICED_HEADER = "harness-unpriced"  # on the reply of a recorded function that may have called a model
PATIENCE_MARGIN = 2.0  # seconds


@dataclass(frozen=True, slots=True)
class Timeouts:
    """How many seconds a client waits before it gives up. None is for ever."""

    read: float | None = None  # for the reply to begin, and then for each piece of it
    total: float | None = None


@dataclass(slots=True)
class Request:
    """An HTTP request, whichever client sent it."""

    method: str
    url: str
    headers: dict[str, str]  # names in lower case
    body: bytes
    timeouts: Timeouts | None = field(default=None, compare=False)  # None: not known, as of a child's


class Headers(dict[str, str]):
    """A reply's headers. `lines` has them as they were sent: in order, in their case, and repeated.

    As a dict, the names are in lower case, and the values of a repeated one are joined by commas.
    """

    def __init__(self, lines: Iterable[tuple[str, str]] = ()) -> None:
        self.lines = list(lines)
        for name, value in self.lines:
            name = name.lower()
            self[name] = f"{self[name]}, {value}" if name in self else value


def header_lines(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return a reply's headers as they were sent, or as they stand where we made the reply up."""
    return headers.lines if isinstance(headers, Headers) else list(headers.items())


@dataclass(frozen=True, slots=True)
class ClientError:
    """What a client raised in place of a reply's end."""

    type: str  # the class's name, without its module
    message: str


@dataclass(frozen=True, slots=True)
class Packing:
    """How a reply's body was compressed on its way."""

    codings: Sequence[str]  # in the order in which the server applied them
    was_asked_for: bool  # by the request's Accept-Encoding
    pieces: Sequence[bytes] = ()  # as they came. They count only while the body still has this `digest`
    digest: str = ""


@dataclass(slots=True)
class Response:
    """What came back, live or recorded: a status, headers and chunks if a reply began, then an ending.

    A hook that replays one ends it so. complete: the end of the body. cut, timeout, connect: the client's own
    exception, `error` where it can. cancelled: wait `patience` seconds, then `overrun`. abandoned: `overrun`.
    """

    status: int | None  # None when no reply began
    headers: Mapping[str, str] = field(default_factory=dict)  # names in lower case
    chunks: Sequence[bytes] = ()  # the body, decompressed
    ending: Ending = "complete"
    error: ClientError | None = None
    seconds: float = 0.0  # how long it took live
    http_version: str = "HTTP/1.1"
    reason: str | None = None  # None when the head is not known as it was sent, as in a reply of our making
    head_encoding: HeadEncoding = "utf-8"  # gives back the bytes of the reason and the headers
    packing: Packing | None = None
    silence: float = 0.0  # the longest that the client waited for the reply to begin, or for its next piece
    timeouts: Timeouts | None = None  # the client's, then
    on_overrun: Callable[[], NoReturn] | None = field(default=None, repr=False, compare=False)

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)

    @property
    def patience(self) -> float:
        """How long a replay waits for the app to give up, as it did live."""
        return self.seconds + PATIENCE_MARGIN

    def overrun(self) -> NoReturn:
        """Report a miss: the app wants more of this response than was recorded."""
        assert self.on_overrun is not None
        self.on_overrun()


@dataclass(slots=True)
class ToolCall:
    """A model's request for a tool and, once a later request has carried it, the result."""

    name: str
    arguments: Any = None  # parsed JSON; the raw text when it is not JSON
    id: str | None = None
    result: str | None = None
    is_error: bool = False


@dataclass(slots=True)
class Message:
    """One message of a request. Each tool result is a message of its own, with role `tool`."""

    role: Role
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_call_id: str | None = None
    tool_name: str | None = None  # for formats that match a result to its call by name
    is_error: bool = False
    attachments: str = ""  # a digest of parts that are not text, so that two images tell apart


@dataclass(slots=True)
class Choice:
    """One of several answers to a request, as with `n=2`."""

    text: str
    finish: Finish | None


@dataclass(slots=True)
class Usage:
    """What one model was billed for in a call, in the terms of genai-prices."""

    maker: str  # with `flavor`, names the extractor that reads `reply`
    flavor: str
    reply: dict[str, Any]  # a reply that holds nothing but its usage
    counts: dict[str, int] = field(default_factory=dict)  # what that extractor does not see
    tier: dict[str, str] = field(default_factory=dict)  # such as {"service_tier": "flex"}
    model: str | None = None  # when it is not the call's


@dataclass(slots=True)
class Call:
    """A request and its response, decoded. `provider` is None for traffic that is not a model call."""

    request: Request = field(repr=False)
    response: Response = field(repr=False)
    provider: str | None = None
    operation: Operation | None = None
    model: str | None = None

    messages: list[Message] = field(default_factory=list, repr=False)
    tools: dict[str, Any] = field(default_factory=dict, repr=False)  # name to JSON schema
    json_mode: bool = False  # the request's own fields ask for JSON
    reply_schema: Any = field(default=None, repr=False)
    previous_id: str | None = None  # the reply that this request continues on the server
    sources: str = ""  # a digest of what the model reads besides the messages, such as a cached document

    id: str | None = None
    streamed: bool = False
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    provider_tools: list[str] = field(default_factory=list)  # the names of those that the provider runs
    finish: Finish | None = None
    blocked: bool = False  # a refusal took the place of the answer, whatever text came before it
    other_choices: list[Choice] = field(default_factory=list)  # `text` and `finish` are the first's
    has_media: bool = False  # the answer holds an image, audio or another part that is not text
    pending: bool = False  # a background job that is not done: a later call fetches its answer
    input_tokens: int | None = None  # cached tokens included
    output_tokens: int | None = None  # reasoning tokens included
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usage: list[Usage] = field(default_factory=list, repr=False)
    error: str | None = None  # the provider's message, or the text of a refusal
    failure: str | None = None  # a `provider` or `transport` cause

    key: str = ""  # the recording that served it
    cost: float | None = None  # USD when it was recorded; None is unknown
    seconds: float | None = None  # latency when it was recorded
    reply_model: str | None = None  # as the reply names it; `model` is what the request asked for

    @property
    def status(self) -> int | None:
        return self.response.status

    @property
    def is_turn(self) -> bool:
        """Whether a chat model owed this call an answer."""
        return self.operation == "chat" and not self.pending


@dataclass(slots=True)
class Finding:
    """Something wrong that was seen in a case, whether or not the case is scored."""

    name: str
    evidence: str
    call: int | None = None  # an index into the case's calls
