"""What every dialect's writer is given, and what it declares."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from harness.models import Finish
from harness.providers.framing import Body
from harness.providers.routes import Endpoint
from harness.providers.values import Json
from harness.traces.model import Answer, Api, RequestedTool


class CannotWrite(Exception):
    """Says why an answer cannot be given to a request, in words that follow "Its traced reply"."""


@dataclass(frozen=True, slots=True)
class Draft:
    """An answer, and the request that it is to be written for."""

    answer: Answer
    endpoint: Endpoint
    path: str
    query: str
    call_id: str
    at: float

    @property
    def asked(self) -> Json:
        """The request's body."""
        return self.endpoint.request

    @property
    def model(self) -> str:
        return self.answer.model or self.endpoint.model or ""

    @property
    def finish(self) -> Finish:
        """How the answer ended, as a provider's reader would give it."""
        if self.answer.refusal:
            return "refusal"
        if self.answer.finish not in (None, "stop"):
            return self.answer.finish
        if self.answer.tool_calls:
            return "tool_calls"
        return "stop"

    @property
    def tokens(self) -> tuple[int, int] | None:
        """The tokens in and out. None unless the trace has both, since one alone gives too low a cost."""
        if self.answer.input_tokens is None or self.answer.output_tokens is None:
            return None
        return self.answer.input_tokens, self.answer.output_tokens

    def make_id(self, prefix: str, number: int = 0) -> str:
        """Return an id that is always the same for this call, prefix and number."""
        seed = json.dumps([self.call_id, prefix, number])
        return prefix + hashlib.sha256(seed.encode()).hexdigest()[:24]


class Dialect(NamedTuple):
    """The functions that write one API's replies."""

    api: Api | None  # what an answer calls it. None if no trace holds its replies whole
    # The reply with no stream, from the answer's neutral fields.
    build: Callable[[Draft], Json]
    is_streamed: Callable[[Draft], bool] = lambda draft: False
    # The events that add up to a reply.
    stream: Callable[[Draft, Json], Body] | None = None
    # The reply with no stream, from a copy of `Answer.whole`. None if that has another shape.
    restore: Callable[[Draft, Json], Json | None] = lambda draft, whole: None


def asks_for_stream(draft: Draft) -> bool:
    """Return whether the request's body asks for a stream."""
    return bool(draft.asked.get("stream"))


def require_plain_request(*, choices: Any = None, logprobs: Any = None) -> None:
    """Raise `CannotWrite` if the request asks for what an answer's neutral fields never hold."""
    if choices not in (None, 1):
        raise CannotWrite(f"has one answer, and the request asks for {choices}")
    if logprobs:
        raise CannotWrite("lacks the log probabilities that the request asks for")


def arguments_object(tool: RequestedTool) -> Json:
    """Return a call's arguments for an API that carries them as an object."""
    with suppress(ValueError, RecursionError):
        arguments = json.loads(tool.arguments or "{}")
        json.dumps(arguments, allow_nan=False)  # Python reads numbers that JSON does not have
        if isinstance(arguments, dict):
            return arguments
    raise CannotWrite(f"calls {tool.name} with arguments that are no JSON object, and this API needs one")


def without_nulls(node: Json, *dropped: str) -> Json:
    """Return an object without the nulls that an SDK's dump adds, and without the named fields.

    An app sends parts of a reply back in its next request, where a provider may refuse such fields.
    """
    return {key: value for key, value in node.items() if value is not None and key not in dropped}
