"""Whether a reply quotes a masked value that is no id, or may mean something else by it."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from harness.capture.bindings import Swap, spellings
from harness.diagnose.jsontext import json_value, nodes
from harness.models import Call, Request, Response
from harness.providers.decode import decode
from harness.store.cassettes import Store
from harness.store.nearest import without_headers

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


def stands_unmasked(store: Store, requests: Iterable[Request], value: str) -> bool:
    """Return whether this run's requests hold a recorded value, which so has a meaning of its own there."""
    return any(
        holds(without_headers(store.leaves(each)).values(), value)
        for each in requests
        if any(form in each.url or form.encode() in each.body for form in spellings(value))
    )


class Quotes:
    """One recorded reply, decoded only if that is needed."""

    def __init__(self, request: Request, response: Response) -> None:
        self._request, self._response = request, response

    @cached_property
    def _call(self) -> Call:
        return decode(self._request, self._response)

    @cached_property
    def _said(self) -> list[str]:
        return said(self._call)

    def says(self, value: str) -> bool:
        """Return whether the value is a whole word of what the reply says."""
        return holds(self._said, value)

    def is_label(self, text: str) -> bool:
        """Return whether a string is the reply's own: its id, its model, a call's id or a header."""
        call = self._call
        labels = (call.id, call.reply_model, *(each.id for each in call.tool_calls))
        return text in labels or text in self._response.headers.values()

    def is_only_argument(self, number: str) -> bool:
        """Return whether JSON holds the number in a tool's arguments alone, and in no count or index."""
        data = json_value(self._response.body.decode(errors="replace")) if self._call.tool_calls else None
        objects = (node for node in nodes(data) if isinstance(node, dict))
        arguments = [node[name] for node in objects for name in _ARGUMENTS if name in node]
        return 0 < _count(arguments, number) == _count(data, number)


def _count(data: Any, number: str) -> int:
    return sum(type(node) is int and str(node) == number for node in nodes(data))
