"""Taking secrets and private text out of a trace."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from harness.data import map_strings
from harness.models import Message, ToolCall
from harness.providers.values import dump, load
from harness.rewrite.secrets.handed import Reader
from harness.rewrite.secrets.known import Secrets
from harness.rewrite.secrets.private import digest
from harness.rewrite.secrets.scrub import Scrubber
from harness.rewrite.secrets.scrub_reply import without_private_numbers
from harness.rewrite.secrets.shapes import is_random
from harness.rewrite.strings import Span, edit_document
from harness.rewrite.substitution import edit_text, merged
from harness.store.format import Stored
from harness.traces.model import Trace, TracedCall

Part = TypeVar("Part", bound=Stored)


class Hider:
    """Hides what the project's scrubber does, and the secrets that some values show by name or by shape.

    No run has seen production send its credentials, so a trace is searched as an effect's reply is.
    """

    def __init__(self, scrubber: Scrubber, values: Iterable[Any]) -> None:
        self._scrubber, self._found = scrubber, Secrets()
        texts: set[str] = set()  # each turn repeats those before it
        for value in values:
            if isinstance(value, str):
                if value in texts:
                    continue
                texts.add(value)
            for secret in Reader().in_data(value, "", None):
                if secret.name.lower() not in scrubber.not_secret and not scrubber.knows(secret.value):
                    self._found.add_handed(secret.value, secret.name, digest(secret.value))
        self.has_work = scrubber.has_secrets or bool(self._found.version)

    def teach_scrubber(self) -> None:
        """Have the scrubber hide, wherever they stand, the secrets that no text holds by chance."""
        for secret in self._found:
            if is_random(secret.value):
                self._scrubber.secrets.take_over(secret)

    def text(self, text: str) -> str:
        """Return a text without its secrets and private parts. One that is JSON stays so, where it can."""
        if not self.has_work:
            return text
        if text.lstrip().startswith(("{", "[", '"')):
            text = edit_document(text, self._spans)
            if self._scrubber.redacts and load(text) is not None:
                text = without_private_numbers(self._scrubber, text.encode(errors="replace")).decode()
        return edit_text(text, self._spans)

    def data(self, value: Any) -> Any:
        """Return JSON-like data without its secrets and private parts."""
        if not self.has_work:
            return value
        return map_strings(value, self.text, self._scrubber.number)

    def message(self, message: Message) -> Message:
        """Return a message without its secrets and private parts."""
        calls = [
            ToolCall(self.text(call.name), self.data(call.arguments), self.data(call.id))
            for call in message.tool_calls
        ]
        names = {name: self.data(getattr(message, name)) for name in ("tool_call_id", "tool_name")}
        return replace(message, text=self.text(message.text), tool_calls=calls, **names)

    def _spans(self, text: str) -> list[Span]:
        secrets = merged([*self._scrubber.secrets.spans(text), *self._found.spans(text)])
        return self._scrubber.with_redactions(text, secrets)


def hidden(trace: Trace, scrubber: Scrubber, *, teaches: bool = False) -> Trace:
    """Return a trace as a project's files may hold it. With `teaches`, the scrubber learns its secrets."""
    hider = Hider(scrubber, _contents(trace))
    if teaches:
        hider.teach_scrubber()
    if not hider.has_work:
        return trace
    clean = _with_hidden(hider, trace, "id", "file", "input", "output")
    clean.calls = [_hidden_call(hider, call) for call in trace.calls]
    clean.tools = [_with_hidden(hider, tool, "id", "name", "arguments", "result") for tool in trace.tools]
    return clean


def contents_of(messages: list[Message]) -> Iterator[Any]:
    """Yield all that some messages say."""
    for message in messages:
        yield message.text
        for call in message.tool_calls:
            yield call.arguments


def _contents(trace: Trace) -> Iterator[Any]:
    yield trace.input
    yield trace.output
    for tool in trace.tools:
        yield tool.arguments
        yield {tool.name: tool.result}  # as of `get_password`, the name may say what the result is
    for call in trace.calls:
        yield from contents_of(call.messages)
        yield from (call.error, call.options, call.tools)
        if call.answer:
            yield from (call.answer.text, call.answer.refusal, call.answer.whole)
            yield from (requested.arguments for requested in call.answer.tool_calls)


def _hidden_call(hider: Hider, call: TracedCall) -> TracedCall:
    clean = _with_hidden(hider, call, "id", "model", "tools", "options", "error")
    clean.messages = [hider.message(message) for message in call.messages]
    if call.answer:
        answer = _with_hidden(hider, call.answer, "id", "model", "text", "refusal", "whole")
        answer.tool_calls = [
            _with_hidden(hider, each, "id", "name", "arguments") for each in answer.tool_calls
        ]
        if answer.whole != call.answer.whole and '"token":' in dump(answer.whole):
            answer.api, answer.whole = None, None  # its log probabilities spell the text out in pieces
        clean.answer = answer
    return clean


def _with_hidden(hider: Hider, part: Part, *fields: str) -> Part:
    return part.model_copy(update={name: hider.data(getattr(part, name)) for name in fields})
