"""What a run saw of one case beyond its row. It goes in the receipt, never in a baseline."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from harness.errors import Layer
from harness.history import Run
from harness.models import TOOL_SCHEME, Finding, ToolCall
from harness.store.format import Stored

Piece = tuple[str, str]  # of a request: a label and a text. With no label, it continues the piece before


class CallNote(Stored):
    """A call as a receipt holds it: scrubbed, cut, and without its bytes."""

    key: str
    method: str
    url: str
    status: int | None = None
    provider: str | None = None  # None: not a model call
    operation: str | None = None
    model: str | None = None
    reply_model: str | None = None  # as the reply names it
    finish: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int = 0  # both are part of `input_tokens`
    cache_write_tokens: int = 0
    cost: float | None = None
    seconds: float | None = None
    layer: Layer | None = None
    cause: str | None = None
    error: str | None = None
    text: str = ""  # the model's answer, cut to a limit
    text_length: int = 0
    tools: list[ToolCall] = Field(default_factory=list)
    conversation: int | None = None  # calls that continue one history share a number
    turn: int | None = None  # from 1
    sample: int = 0
    by_metric: bool = False  # or set aside by the suite
    metric: str | None = None  # the name of the one that made it; empty if it is one of several
    repeat: bool = False
    prompt: str | None = None  # the last message; kept for a failure, where `request` is not
    raw: str | None = None  # the reply's body; kept for a failure, `show` and `report`
    request: Sequence[int] = ()  # for `show` and `report`: its names in the case's history, then the suite's
    follows: int | None = None  # the earlier call that its request is told against

    @property
    def is_tool(self) -> bool:
        """Whether it went to a recorded function or MCP server."""
        return self.url.startswith(TOOL_SCHEME)


class Earlier(Stored):
    """The calls that a case made for its baseline."""

    calls: list[CallNote] = Field(default_factory=list)
    missing: int = 0  # recordings that the baseline names and that are gone
    knows_judges: bool = False  # its calls say which were a metric's


class Evidence(Stored):
    """What explains a case's row."""

    input: Any = None  # kept for a failure, a changed row, `show` and `report`
    expected: Any = None
    output: Any = None  # set only where the row holds a digest
    reason: str | None = None  # why the case is unscored: the parser's symptom, the provider's message
    failed_text: str | None = None  # the text that could not be used
    failed_call: int | None = None
    traceback: str | None = None
    findings: list[Finding] = Field(default_factory=list)
    metric_notes: dict[str, str] = Field(default_factory=dict)  # a judge's reason, or a metric's error
    calls: list[CallNote] = Field(default_factory=list)
    replaced: list[CallNote] = Field(default_factory=list)  # failed takes that this run recorded again
    kept: dict[str, list[str]] = Field(
        default_factory=dict
    )  # stage to the items that passed it; for `show` and `report`
    samples: int = 1
    counted: Sequence[str] = ()  # metrics that gave an int, which is no share of anything
    pieces: Sequence[Piece | Run] = ()  # the history of its requests, until its suite takes them
    earlier: Earlier | None = None  # for `show` and `report`, where its recordings are not the baseline's
    started: float = 0.0  # Unix time
    seconds: float = 0.0
