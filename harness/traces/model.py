"""The one type that every format of trace is read onto."""

from typing import Any, Literal

from pydantic import Field

from harness.models import Finish, Message
from harness.store.format import Stored

# The APIs whose replies a trace may hold whole.
Api = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "ollama", "embeddings"]


class RequestedTool(Stored):
    """A tool call in a model's answer."""

    name: str
    arguments: str  # as the model wrote them, which may be no JSON. If the trace has data, that as JSON
    id: str | None = None


class Answer(Stored):
    """What a model replied, in no provider's terms."""

    text: str = ""
    tool_calls: list[RequestedTool] = Field(default_factory=list)
    finish: Finish | None = None  # None: the trace does not say
    refusal: str | None = None  # its words, where the provider gives them apart from the text
    id: str | None = None
    model: str | None = None  # as the reply names it
    input_tokens: int | None = None  # cached tokens included
    output_tokens: int | None = None
    # The provider's own reply, if the trace has it in the shape that the wire has with no stream.
    api: Api | None = None
    whole: dict[str, Any] | None = None
    has_more: bool = False  # it has what only `whole` can give back: other choices, media or vectors


class TracedCall(Stored):
    """One call to a model."""

    id: str  # its span's. No other call or tool of its trace has it
    started: float | None = None  # Unix time
    seconds: float = 0.0
    operation: Literal["chat", "embeddings"] = "chat"
    model: str | None = None  # as the request named it. None if the trace has only the reply's name for it
    messages: list[Message] = Field(default_factory=list)  # as a provider's reader gives a request's
    is_verbatim: bool = False  # they are read from the request's own body, so no tracer has respelled them
    tools: dict[str, Any] | None = None  # from `asked.read_tools`. None: the trace does not say
    options: dict[str, Any] = Field(default_factory=dict)  # from `asked.read_options`
    answer: Answer | None = None  # None if it failed, or has a gap
    error: str | None = None  # why it failed
    # What the trace lacks, so that no request can be held to it, and the setting that captures that.
    gap: str | None = None


class TracedTool(Stored):
    """One run of a tool that gave a result."""

    id: str
    started: float | None = None
    name: str
    arguments: Any = None  # parsed, if they are JSON
    result: Any = None  # a text is left as one, though it may hold JSON
    read_from: str | None = None  # if it has no span, the call in which the app told the model its result


class Trace(Stored):
    """One run of an app in production."""

    id: str
    file: str  # the export, as the user named it
    line: int | None = None  # where the trace begins, in a file that has a value on each line
    input: Any = None  # None: the trace holds none
    output: Any = None  # the app's own. None: the trace holds none
    calls: list[TracedCall] = Field(default_factory=list)  # in the order in which they began
    tools: list[TracedTool] = Field(default_factory=list)  # likewise

    @property
    def final_output(self) -> Any:
        """The app's output or, if the trace has none, the text of its last reply. None: it has neither."""
        if self.output is not None:
            return self.output
        texts = [call.answer.text for call in self.calls if call.answer and call.operation == "chat"]
        if texts and texts[-1]:
            return texts[-1]
        return None

    def name_of(self, step: TracedCall | TracedTool) -> str:
        """Return the name by which a take knows the step that it was made from."""
        return f"{self.id}/{step.id}"
