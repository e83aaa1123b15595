"""A parsed reply, and where the answer stands in its events.

A reader notes places and not values, so that one reader serves both decoding and faults.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.models import Call
from harness.providers.framing import Body
from harness.providers.values import Json

Place = tuple[Json, str]  # an object, and one of its keys
UNFINISHED = ("queued", "in_progress")  # the statuses of a job


@dataclass(slots=True)
class ValuePlaces:
    """Where one value stands in the events: in pieces of text to join, and in copies of the whole."""

    pieces: list[Place] = field(default_factory=list)
    copies: list[Place] = field(default_factory=list)

    def add_piece(self, node: Json, key: str) -> None:
        """Note a place, if it holds any text."""
        if type(node.get(key)) is str and node[key]:
            self.pieces.append((node, key))

    def add_copy(self, node: Json, key: str) -> None:
        """Note a place, if it holds any value."""
        if node.get(key) not in (None, ""):
            self.copies.append((node, key))

    def get(self) -> Any:
        """Return the joined pieces, or else the last copy, or else an empty text."""
        if self.pieces:
            return "".join([node[key] for node, key in self.pieces])
        return self.copies[-1][0][self.copies[-1][1]] if self.copies else ""

    def set(self, value: Any) -> None:
        """Write a new value to every place."""
        if self.pieces:
            shares = split_text(value, [len(node[key]) for node, key in self.pieces])
            for (node, key), share in zip(self.pieces, shares, strict=True):
                node[key] = share
        for node, key in self.copies:
            node[key] = value


@dataclass(slots=True)
class ToolPlaces:
    """Where one tool call stands in the events."""

    name: str = ""
    id: str = ""
    arguments: ValuePlaces = field(default_factory=ValuePlaces)
    nodes: list[Json] = field(default_factory=list)  # the objects that exist only for this call


@dataclass(slots=True)
class ParsedReply:
    """A call's reply as events, and where the answer stands in them. The route's reader fills it in."""

    call: Call
    body: Body
    recognised: bool = False  # some event had this API's shape
    ended: bool = False  # a stream's terminal event came
    unfinished: bool = False  # its last status is one of UNFINISHED
    foreground: bool = False  # it says that it is no background job
    texts: list[ValuePlaces] = field(default_factory=list)
    tools: list[ToolPlaces] = field(default_factory=list)
    vectors: list[Any] | None = None  # embeddings, a ranking, or decisions
    error: Any = None  # an error that the API keeps in a place of its own

    def add_text(self) -> ValuePlaces:
        """Add a text that has no places yet, and return it."""
        self.texts.append(text := ValuePlaces())
        return text

    def note_provider_tool(self, name: str) -> None:
        """Note a tool that the provider ran, for APIs that tell of one run in several places."""
        if name and name not in self.call.provider_tools:
            self.call.provider_tools.append(name)


def split_text(text: str, lengths: Sequence[int]) -> list[str]:
    """Return a text in pieces of these lengths. The last takes what remains."""
    pieces, start = [], 0
    for length in lengths[:-1]:
        pieces.append(text[start : start + length])
        start += length
    return [*pieces, text[start:]]


def choice_index(choice: Json, position: int) -> int:
    """Return which of a request's answers this is. Protobuf, and some servers, leave out the index."""
    index = choice.get("index")
    return index if type(index) is int else position
