"""Keeps each call's whole request in a history, for `show` and `report`, and reads it back."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from harness.history import History, cut
from harness.models import Request
from harness.suites.request_parts import RequestPart, parts_of, without_files
from harness.suites.results.evidence import CallNote, Evidence, Piece

# Characters. Some agents keep their whole history in one message, so a long one is several pieces.
_SHORTEST_PIECE = 2000
_LONGEST_PIECE = 3000


def note_requests(
    notes: Sequence[CallNote],
    requests: Sequence[Request],
    clean: Callable[[str], str],
    history: History[Piece],
) -> None:
    """Add each call's request to the history, and name it in the call's note."""

    @cache  # a message is cleaned once, however many requests repeat it
    def pieces_of(part: RequestPart) -> list[Piece]:
        texts = cut(clean(without_files(part.text)), "\n", _SHORTEST_PIECE, _LONGEST_PIECE)
        first = (clean(part.label) or "?", next(texts, ""))
        return [first, *(("", text) for text in texts)]

    latest: dict[int | str, int] = {}  # the last call's place, by conversation and by address
    for place, (note, request) in enumerate(zip(notes, requests, strict=True)):
        note.request = history.add(piece for part in parts_of(request) for piece in pieces_of(part))
        note.prompt = None
        conversation = note.conversation or note.url
        note.follows = latest.get(conversation, latest.get(note.url))
        latest[conversation] = latest[note.url] = place


def join_histories(cases: Iterable[Evidence]) -> History[Piece]:
    """Move the cases' requests into one history, since cases share their prompts."""
    history: History[Piece] = History()
    for evidence in cases:
        if evidence.pieces:
            new_names = history.take_in(evidence.pieces)
            evidence.pieces = []
            for note in evidence.calls:
                note.request = [new_names[name] for name in note.request]
    return history


def requests_of(notes: Sequence[CallNote], history: History[Piece]) -> list[list[RequestPart]]:
    """Return each call's request. It is empty where the run did not keep it."""

    @cache  # a message that many requests repeat is one object
    def joined(label: str, *texts: str) -> RequestPart:
        return RequestPart(label, "".join(texts))

    return [[joined(*group) for group in _by_part(history.read(note.request))] for note in notes]


def _by_part(pieces: Iterable[Piece]) -> list[list[str]]:
    """Return each part's label, followed by the texts of its pieces."""
    groups: list[list[str]] = []
    for label, text in pieces:
        if label:
            groups.append([label])
        groups[-1].append(text)
    return groups
