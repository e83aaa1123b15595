"""A span: the unit that every format is read onto, before the spans of a trace are put together."""

import ast
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from harness.providers.values import array, dump, obj, string
from harness.traces.formats.content.calls import Evidence, build_call
from harness.traces.formats.content.turns import as_message
from harness.traces.formats.content.values import BadValue, decoded, parse
from harness.traces.model import TracedCall, TracedTool

# `trace` is no span of the app's: it holds the input and output that a format keeps for the whole trace.
Kind = Literal["model", "embeddings", "tool", "agent", "trace", "other"]

FAILED = "The call failed, and the trace does not say why."
_LONGEST_REPR = 100_000  # characters


@dataclass(slots=True)
class Span:
    """One step of a trace."""

    trace_id: str
    id: str
    parent_id: str = ""
    name: str = ""
    started: float | None = None
    ended: float | None = None
    error: str | None = None
    kind: Kind = "other"
    input: Any = None  # data, a text, or a text that is `Undeclared`
    output: Any = None
    call: TracedCall | None = None
    tool: TracedTool | None = None
    reply_id: str = ""  # known even where the reply is not
    conversation_id: str = ""  # may be the id of the reply that its call continues
    may_lack_tool_calls: bool = False  # its tracer keeps only the text of a stream

    def __post_init__(self) -> None:
        if not self.trace_id or not self.id:
            raise BadValue("this span lacks its own id or its trace's. Export it with both.")

    def set_call(self, evidence: Evidence) -> None:
        """Make this a model call. One for embeddings counts only with its vectors."""
        call = build_call(evidence, self.id, self.error)
        if self.kind == "embeddings" and (call.operation != "embeddings" or call.gap):
            return
        call.started = self.started
        if self.started and self.ended:
            call.seconds = max(0.0, round(self.ended - self.started, 6))
        self.kind, self.call = "model", call
        self.may_lack_tool_calls = evidence.may_lack_tool_calls
        self.reply_id = (call.answer and call.answer.id) or string(evidence.reply_id)

    def set_tool(self, name: str, arguments: Any, result: Any) -> None:
        """Make this a run of a tool."""
        self.kind = "tool"
        said = tool_message(result)
        if said:
            result = None if said.get("status") == "error" else said.get("content")
        elif type(result) is str and result.startswith('"'):  # a text, which the tracer wrote as JSON
            with suppress(ValueError):
                result = parse(result)
        if name and result is not None and not self.error:
            arguments = _arguments(decoded(arguments))
            self.tool = TracedTool(
                id=self.id, started=self.started, name=name, arguments=arguments, result=result
            )


def tool_message(result: Any) -> dict[str, Any] | None:
    """Return the message in which LangChain wraps a tool's result, or None if the result is not one."""
    said = as_message(decoded(result))
    if said and said["role"] == "tool" and "tool_call_id" in said:
        return said
    return None


def call_arguments(value: Any) -> Any:
    """Return a function's keywords, or its only argument, where a decorator has `args` and `kwargs`."""
    if obj(value).keys() != {"args", "kwargs"}:
        return value
    if not value["args"]:
        return value["kwargs"]
    if len(array(value["args"])) == 1 and not value["kwargs"]:
        return value["args"][0]
    return value


def _arguments(arguments: Any) -> Any:
    if type(arguments) is str and arguments.startswith("{'") and len(arguments) < _LONGEST_REPR:
        # LangChain hands its callbacks the repr of a dict.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(dump(ast.literal_eval(arguments)))
    given = call_arguments(arguments)
    if given is arguments and obj(arguments).keys() == {"args", "kwargs"}:
        return None  # their names are lost, and only the model's call has them
    return given
