"""Keeps the long values of requests in files of their own, so that a conversation is stored once.

A part is named by its content. Runs of messages become parts too, and runs of those, each cut where an
item's own digest says. So the turns of a growing, trimmed or edited history share all but a few parts.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.files import write_whole
from harness.store import layout

FOLDER = "parts"
_LONG = 1000  # characters
_LONGEST_RUN = 12  # items; most have three or four
_MOST_KNOWN = 2**23  # bytes of parts that are remembered once read
_REFERENCE = re.compile(r"@part:([0-9a-f]{20})")
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _name(value: Any) -> str:
    return hashlib.sha256(_encode(value).encode()).hexdigest()[:20]


def _content(fields: Any) -> tuple[str, list[Any]]:
    match fields:
        case {"text": list(lines)}:
            return "text", lines
        case {"items": list(items)}:
            return "items", items
    return "", []


def inline(value: Any) -> dict[str, Any]:
    """Return a value in the form that `Parts.unpack` gives back as it is."""
    return {"@inline": value}


class Parts:
    """The parts of one folder of recordings."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FOLDER
        self._written: set[str] = set()
        self._known: dict[str, tuple[str, list[Any]]] = {}
        self._known_bytes = 0

    def file(self, name: str) -> Path:
        """Return a part's path."""
        return self.path / f"{name}.json"

    def pack(self, value: Any) -> Any:
        """Write a value's long parts, and return it with references in their place."""
        if isinstance(value, str) and (len(value) >= _LONG or _REFERENCE.fullmatch(value)):
            return self._part("text", value.splitlines(keepends=True))
        if isinstance(value, dict):
            return {name: self.pack(item) for name, item in value.items()}
        if not isinstance(value, list):
            return value
        items = [self.pack(item) for item in value]
        if not all(isinstance(item, dict) for item in value):
            return items
        return self._folded([self._part("items", [i]) if len(_encode(i)) >= _LONG else i for i in items])

    def _folded(self, items: list[Any]) -> list[Any]:
        runs: list[Any] = []
        start = 0
        for end, item in enumerate(items, 1):
            size = end - start
            if size >= _LONGEST_RUN or (size > 2 and _name(item) < "8"):
                runs.append(self._part("items", items[start:end]))
                start = end
        return (self._folded(runs) if runs else []) + items[start:]

    def _part(self, kind: str, content: list[Any]) -> str:
        name = _name([kind, content])
        if name not in self._written and not self.file(name).exists():
            write_whole(self.file(name), layout.dumps({kind: content}))
        self._written.add(name)
        return f"@part:{name}"

    def unpack(self, value: Any) -> Any:
        """Return what `pack` was given. Raises `OSError` or `ValueError` for a part that cannot be read."""
        if isinstance(value, dict) and value.keys() == {"@inline"}:
            return value["@inline"]
        [whole] = self._expanded(value)
        return whole

    def _expanded(self, value: Any) -> Iterator[Any]:
        """Yield a value or, for a run of items, each of them."""
        if isinstance(value, dict):
            yield {name: next(self._expanded(item)) for name, item in value.items()}
        elif isinstance(value, list):
            yield [each for item in value for each in self._expanded(item)]
        elif isinstance(value, str) and (reference := _REFERENCE.fullmatch(value)):
            kind, content = self._read(reference[1])
            if kind == "text":
                yield "".join(content)
            else:
                yield from next(self._expanded(content))
        else:
            yield value

    def _read(self, name: str) -> tuple[str, list[Any]]:
        if known := self._known.get(name):  # each turn of a conversation leads to the parts of those before
            return known
        written = self.file(name).read_bytes()
        fields = json.loads(written)
        kind, content = _content(fields)
        if _name([kind, content]) != name:
            kind, content = _content(layout.restored(fields) if kind else {})
            if _name([kind, content]) != name:
                raise layout.Rewritten(f"'s part {FOLDER}/{name}.json")
        self._known[name], self._known_bytes = (kind, content), self._known_bytes + len(written)
        if self._known_bytes > _MOST_KNOWN:
            self._known, self._known_bytes = {}, 0
        return kind, content

    def unused(self, recordings: list[Path]) -> list[Path]:
        """Return the parts to which none of these files leads."""
        used: set[str] = set()
        unread = list(recordings)
        while unread:
            names = set(_REFERENCE.findall(unread.pop().read_text("utf-8", "replace"))) - used
            used |= names
            unread += filter(Path.exists, map(self.file, names))
        ours = (path for path in self.path.glob("*.json") if _REFERENCE.fullmatch(f"@part:{path.stem}"))
        return sorted(path for path in ours if path.stem not in used)
