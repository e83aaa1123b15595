"""Finding credentials and private text in any text."""

import functools
import json
import os
import re
import threading
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote_plus

from harness.data import map_strings
from harness.store.credentials import PLACEHOLDER, holds_secret, is_credential_variable, is_secret

REDACTED = "[redacted]"

_MOST_LEARNED = 512  # an app that signs a new token for each call must not slow every later one
_is_credential_variable = functools.cache(is_credential_variable)


class PrivateText:
    """Knows the values of credential variables, those that it is told of, and the `redact` rules."""

    def __init__(self, redact: Sequence[str] = ()) -> None:
        self._redact = [re.compile(pattern) for pattern in redact]
        self._lock = threading.Lock()
        self._standing: set[str] = set()
        self._learned: dict[str, None] = {}
        self._spellings: list[tuple[str, bytes]] = []
        self.variables: list[str] = []
        self.read_environment()

    def read_environment(self) -> None:
        """Learn the credentials in the environment.

        Apps load `.env` files and fixtures set variables at any time, so call this often.
        """
        found = {
            name: os.environ.get(name, "").strip()
            for name in list(os.environ)
            if _is_credential_variable(name)
        }
        self.variables = sorted(name for name, value in found.items() if value)
        new = {v for name, v in found.items() if v not in self._standing and holds_secret(name, v)}
        if new:
            with self._lock:
                self._standing |= new
                self._respell()

    def knows(self, value: str) -> bool:
        """Return whether a value is a known credential."""
        return value == PLACEHOLDER or value in self._standing or value in self._learned

    def learn(self, value: str) -> None:
        """Treat a value as a credential from now on."""
        if not self.knows(value) and is_secret(value):
            with self._lock:
                self._learned[value] = None
                if len(self._learned) > _MOST_LEARNED:
                    del self._learned[next(iter(self._learned))]
                self._respell()

    def _respell(self) -> None:
        spellings = {spelling for value in (*self._standing, *self._learned) for spelling in _spell(value)}
        self._spellings = [
            (s, s.encode(errors="replace")) for s in sorted(spellings, key=lambda s: (-len(s), s))
        ]

    def spans(self, text: str) -> list[tuple[int, int, str]]:
        """Return where `text` must change, sorted and without overlaps."""
        found = [
            (*match.span(), PLACEHOLDER)
            for spelling, _ in self._spellings
            if spelling in text
            for match in re.finditer(re.escape(spelling), text)
        ]
        if self._redact:
            # Our own markers stay whole, so that scrubbing twice gives what scrubbing once gave.
            for marker in (PLACEHOLDER, REDACTED):
                found += [(*match.span(), marker) for match in re.finditer(re.escape(marker), text)]
            for pattern in self._redact:
                found += [(*match.span(), REDACTED) for match in pattern.finditer(text) if match[0]]
        merged: list[tuple[int, int, str]] = []
        for start, end, marker in sorted(found, key=lambda span: (span[0], -span[1])):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
            else:
                merged.append((start, end, marker))
        return [span for span in merged if text[span[0] : span[1]] != span[2]]

    def text(self, text: str) -> str:
        """Return text without its credentials and private parts."""
        if not (self._spellings or self._redact):
            return text
        parts, done = [], 0
        for start, end, marker in self.spans(text):
            parts += [text[done:start], marker]
            done = end
        return "".join([*parts, text[done:]]) if parts else text

    def data(self, value: Any) -> Any:
        """Return JSON-like data without its credentials and private parts."""
        return map_strings(value, self.text) if self._spellings or self._redact else value


@functools.lru_cache(4 * _MOST_LEARNED)
def _spell(value: str) -> set[str]:
    """A secret as it stands in text, in JSON and in a URL."""
    escaped = [json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)]
    return {value, *escaped, *(e.replace("/", "\\/") for e in escaped), quote_plus(value, errors="replace")}
