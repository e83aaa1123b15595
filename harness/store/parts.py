"""Keeps the long values of requests in files of their own, so that a conversation is stored once.

It is `harness.history` on disk: a part is a long text or a run of items, and is named by its content.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from harness.files import write_whole
from harness.history import Run, fold, unfold
from harness.store import layout

FOLDER = "parts"
_LONG = 1000  # characters
_MOST_KNOWN = 2**23  # bytes of parts that are remembered once read
_REFERENCE = re.compile(r"@part:([0-9a-f]{20})")
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _name(value: Any) -> str:
    return hashlib.sha256(_encode(value).encode()).hexdigest()[:20]


def _may_end_run(item: Any) -> bool:
    return _name(item) < "8"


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
            return self._write("text", value.splitlines(keepends=True))
        if isinstance(value, dict):
            return {name: self.pack(item) for name, item in value.items()}
        if not isinstance(value, list):
            return value
        items = [self.pack(item) for item in value]
        if not all(isinstance(item, dict) for item in value):
            return items
        for place, item in enumerate(items):
            if len(_encode(item)) >= _LONG:
                items[place] = self._write("items", [item])
        return fold(items, _may_end_run, lambda run: self._write("items", list(run.names)))

    def _write(self, kind: str, content: list[Any]) -> str:
        name = _name([kind, content])
        if name not in self._written and not self.file(name).exists():
            write_whole(self.file(name), layout.dumps({kind: content}))
        self._written.add(name)
        return f"@part:{name}"

    def unpack(self, value: Any) -> Any:
        """Return what `pack` was given. Raises `OSError` or `ValueError` for a part that cannot be read."""
        if isinstance(value, dict) and value.keys() == {"@inline"}:
            return value["@inline"]
        return self._whole(value)

    def _whole(self, value: Any) -> Any:
        found = self._look_up(value)
        if isinstance(found, Run):
            raise ValueError(f"{value} is a run of items, and stands outside a list")
        return found

    def _look_up(self, value: Any) -> Any:
        """Return the run that a value names, or else the value with all of its parts put back."""
        if isinstance(value, dict):
            return {name: self._whole(item) for name, item in value.items()}
        if isinstance(value, list):
            return unfold(value, self._look_up)
        reference = isinstance(value, str) and _REFERENCE.fullmatch(value)
        if not reference:
            return value
        kind, content = self._read(reference[1])
        if kind == "text":
            return "".join(content)
        return Run(tuple(content))

    def _read(self, name: str) -> tuple[str, list[Any]]:
        known = self._known.get(name)
        if known:  # each turn of a conversation leads to the parts of those before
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
