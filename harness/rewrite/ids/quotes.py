"""The masked values that a reply quotes: ids, and dates or numbers that can mean nothing else."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from harness.diagnose.jsontext import json_value, nodes
from harness.models import Call, Request, Response
from harness.providers.decode import decode
from harness.rewrite.ids.bindings import Bindings, Swap, spellings
from harness.rewrite.ids.volatile import is_short_id
from harness.rewrite.strings import Span

_ARGUMENTS = ("input", "args", "arguments")


def holds(texts: Iterable[str], value: str) -> bool:
    """Return whether a value stands in one of the texts as a whole word."""
    return any(map(Swap([(value, "")]).find, texts))


def said(call: Call) -> list[str]:
    """Return a model's texts and arguments, or all of any other reply."""
    if not call.provider:
        return [call.response.body.decode(errors="replace")]
    arguments = (node for each in call.tool_calls for node in nodes(each.arguments))
    texts = [call.text, *(choice.text for choice in call.other_choices)]
    return [*texts, *(str(node) for node in arguments if not isinstance(node, dict | list))]


class Quotes:
    """What one reply says. It is decoded only if that is needed.

    `answer` is the text that its take keeps beside the body, if any.
    """

    def __init__(self, request: Request, response: Response, answer: list[str] | None = None) -> None:
        self._request, self._response, self._answer = request, response, answer

    @cached_property
    def _call(self) -> Call:
        return decode(self._request, self._response)

    @cached_property
    def _said(self) -> list[str]:
        return said(self._call)

    def says(self, value: str) -> bool:
        """Return whether the value is a whole word of what the reply says."""
        return holds(self._said, value)

    def has_in_body(self, value: str) -> bool:
        """Return whether the body's bytes hold the value, even as a part of a word."""
        return value.encode() in self._response.body

    def has_anywhere(self, value: str) -> bool:
        """Return whether the body does, or the answer, which a stream may have split."""
        return self.has_in_body(value) or value in str(self._answer)

    def is_label(self, text: str) -> bool:
        """Return whether a string is the reply's own: its id, its model, a call's id or a header."""
        call = self._call
        labels = (call.id, call.reply_model, *(each.id for each in call.tool_calls))
        return text in labels or text in self._response.headers.values()

    def is_only_argument(self, number: str) -> bool:
        """Return whether JSON holds the number in a tool's arguments alone, and in no count or index."""
        if not self._call.tool_calls:
            return False
        data = json_value(self._response.body.decode(errors="replace"))
        objects = (node for node in nodes(data) if isinstance(node, dict))
        arguments = [node[name] for node in objects for name in _ARGUMENTS if name in node]
        return 0 < _count(arguments, number) == _count(data, number)


def _count(data: Any, number: str) -> int:
    return sum(type(node) is int and str(node) == number for node in nodes(data))


class ReplyIds:
    """The `Rewrite` of one reply's masked values.

    `has_other_meaning` tells whether this run's requests hold a recorded value where no mask matches it.
    """

    def __init__(self, bindings: Bindings, quotes: Quotes, has_other_meaning: Callable[[str], bool]) -> None:
        self._bindings, self._quotes, self._has_other_meaning = bindings, quotes, has_other_meaning
        self.back = bindings.back

    @cached_property
    def forward(self) -> Swap:
        """The recorded values that are replaced in this reply, each with the present one."""
        return self._bindings.forward(self._is_clear)

    @cached_property
    def _forward_in_labels(self) -> Swap:
        """The same without short numbers, which the reply's own id or a header may hold by chance."""
        pairs = {old: new for old, new in self.forward.pairs.items() if not is_short_id(old)}
        if pairs == self.forward.pairs:
            return self.forward
        return Swap(pairs.items())

    def _is_clear(self, old: str, new: str) -> bool:
        """Return whether the reply can only be quoting a date, a time or a short number."""
        quotes = self._quotes
        # Where the reply names today for a reason of its own, the two could not be told apart again.
        if is_short_id(old):
            if not quotes.says(old) or quotes.says(new):
                return False
        elif quotes.has_anywhere(new):
            return False
        elif not (quotes.has_in_body(old) or quotes.says(old)):
            return True  # at most in a stream's thoughts
        return not self._has_other_meaning(old)

    def to_stored(self, text: str) -> list[Span]:
        return self.back.find(text)

    def to_present(self, text: str) -> list[Span]:
        swap = self.forward
        if self._forward_in_labels is not swap and self._quotes.is_label(text):
            swap = self._forward_in_labels
        spans = swap.find(text)
        if spans:
            given = {spelled for _, _, spelled in spans}
            self._bindings.note_given(
                (old, new) for old, new in self.forward.pairs.items() if given.intersection(spellings(new))
            )
        return spans

    def numbers_to_present(self) -> dict[str, str]:
        """Return the values to replace where the reply's JSON holds them as numbers."""
        short = {
            old: new
            for old, new in self.forward.pairs.items()
            if is_short_id(old) and new[0] != "0" and self._quotes.is_only_argument(old)
        }
        self._bindings.note_given(short.items())
        return self.forward.numbers | short
