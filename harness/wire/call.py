"""An HTTP exchange as it crossed the wire, and the same exchange decoded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

# abandoned: the app closed the reply before its end. cancelled: the app gave up while waiting.
# cut, timeout, connect: the client raised.
Ending = Literal["complete", "abandoned", "cancelled", "cut", "timeout", "connect"]
Finish = Literal["stop", "tool_calls", "length", "refusal", "error"]
Operation = Literal["chat", "embeddings", "rerank"]
Role = Literal["system", "user", "assistant", "tool"]


@dataclass(slots=True)
class Exchange:
    method: str
    url: str
    request_body: bytes
    status: int | None  # None when no reply began
    headers: Mapping[str, str] = field(default_factory=dict)  # the reply's, names in lower case
    chunks: Sequence[bytes] = ()  # the reply's body, decompressed
    ending: Ending = "complete"

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)


@dataclass(slots=True)
class ToolCall:
    name: str
    arguments: Any  # parsed JSON; the raw text when it is not JSON
    id: str | None = None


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
    """A decoded exchange. `provider` is None for traffic that is not a model call."""

    exchange: Exchange = field(repr=False)
    provider: str | None = None
    operation: Operation | None = None
    model: str | None = None

    messages: list[Message] = field(default_factory=list, repr=False)
    tools: dict[str, Any] = field(default_factory=dict, repr=False)  # name to JSON schema
    json_mode: bool = False  # the request's own fields ask for JSON
    reply_schema: Any = field(default=None, repr=False)
    previous_id: str | None = None  # the reply that this request continues on the server

    id: str | None = None
    streamed: bool = False
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    finish: Finish | None = None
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
        return self.exchange.status

    @property
    def is_turn(self) -> bool:
        """Whether a chat model owed this call an answer."""
        return self.operation == "chat" and not self.pending
