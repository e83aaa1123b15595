"""Keeps the whole request of every call, in a size that grows with what each call adds.

A request is a list of pieces, each stored once under its digest. A call's note lists only its new pieces,
and for the rest gives stretches of the request that it `follows`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from harness.models import Request
from harness.suites.evidence import CallNote, Piece
from harness.suites.plain import digest
from harness.suites.request_parts import Part, parts_of, without_files

# Some agents keep their whole history in one message, so a long one is several pieces.
_PIECE = re.compile(r"(?s:.{1,2000}).{0,1000}")


def note_requests(
    notes: Sequence[CallNote], requests: Sequence[Request], clean: Callable[[str], str]
) -> dict[str, Piece]:
    """Put each call's request in its note, and return the pieces that the notes name."""
    pieces: dict[str, Piece] = {}
    known: dict[Part, list[str]] = {}
    last: dict[object, tuple[int, list[str]]] = {}  # by conversation, and by address

    def names_of(part: Part) -> list[str]:
        if part not in known:
            first, *rest = _PIECE.findall(clean(without_files(part.text))) or [""]
            cut = [(clean(part.label) or "?", first), *(("", text) for text in rest)]
            known[part] = [digest(piece) for piece in cut]
            pieces.update(zip(known[part], cut, strict=True))
        return known[part]

    for place, (note, request) in enumerate(zip(notes, requests, strict=True)):
        names = [name for part in parts_of(request) for name in names_of(part)]
        conversation, address = note.conversation or note.url, note.url
        note.follows, earlier = last.get(conversation) or last.get(address) or (None, [])
        note.request, note.prompt = _packed(names, earlier), None
        last[conversation] = last[address] = place, names
    return pieces


def _packed(names: Sequence[str], earlier: Sequence[str]) -> list[str | tuple[int, int]]:
    places = {name: place for place, name in reversed(list(enumerate(earlier)))}
    packed: list[str | tuple[int, int]] = []
    for name in names:
        run = packed[-1] if packed else None
        if isinstance(run, tuple) and run[1] < len(earlier) and earlier[run[1]] == name:
            packed[-1] = run[0], run[1] + 1
        else:
            packed.append((places[name], places[name] + 1) if name in places else name)
    return packed


def requests_of(notes: Sequence[CallNote], pieces: Mapping[str, Piece]) -> list[list[Part]]:
    """Return each call's request. It is empty where the run did not keep it."""
    lists: list[list[str]] = []
    for note in notes:
        earlier = [] if note.follows is None else lists[note.follows]
        stretches = ([each] if isinstance(each, str) else earlier[slice(*each)] for each in note.request)
        lists.append([name for stretch in stretches for name in stretch])
    # A message that many requests repeat is one object.
    part = cache(lambda *names: Part(pieces[names[0]][0], "".join(pieces[name][1] for name in names)))
    return [[part(*group) for group in _by_part(names, pieces)] for names in lists]


def _by_part(names: Sequence[str], pieces: Mapping[str, Piece]) -> list[list[str]]:
    groups: list[list[str]] = []
    for name in names:
        if pieces[name][0]:
            groups.append([])
        groups[-1].append(name)
    return groups
