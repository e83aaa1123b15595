"""The search for secrets by which older recordings were keyed: a few exact spellings, plain words included.

Their files are named by it, so it can never change.
"""

import json
import re
import threading
from urllib.parse import quote, quote_plus

from harness.rewrite.secrets.credentials import PLACEHOLDER, is_secret
from harness.rewrite.secrets.private import is_marker
from harness.rewrite.strings import Span
from harness.rewrite.substitution import merged

_MOST_LEARNED = 512


class ExactSecrets:
    """Secrets, each with its marker."""

    def __init__(self) -> None:
        self.version = 0
        self.standing: dict[str, str] = {}  # those of variables
        self.learned: dict[str, str] = {}
        self._lock = threading.Lock()
        self._spelled: tuple[int, list[tuple[str, str]]] = 0, []  # with the version that it is of

    def add(self, value: str, marker: str) -> None:
        """Hide a value from now on."""
        is_new = not self.knows(value) and self.learned.get(value) != marker
        if is_new and is_secret(value) and not is_marker(value):
            with self._lock:
                self.learned = dict(list((self.learned | {value: marker}).items())[-_MOST_LEARNED:])
                self.version += 1

    def add_variable(self, name: str, value: str, marker: str) -> None:
        """Do the same for the credential in a variable."""
        if value not in self.standing and is_secret(value):
            with self._lock:
                self.standing = self.standing | {value: marker}
                self.version += 1

    def knows(self, value: str) -> bool:
        """Return whether a value is a credential."""
        return value in self.standing or self.learned.get(value) == PLACEHOLDER

    def spans(self, text: str) -> list[Span]:
        """Return where a text holds one, with its marker."""
        found = merged(
            (*match.span(), marker)
            for spelling, marker in self._spellings()
            if spelling in text
            for match in re.finditer(re.escape(spelling), text)
        )
        return [(start, end, marker) for start, end, marker in found if text[start:end] != marker]

    def body(self, body: bytes) -> bytes:
        """Return bytes with markers in their place."""
        for spelling, marker in self._spellings():
            body = body.replace(spelling.encode(errors="replace"), marker.encode())
        return body

    def _spellings(self) -> list[tuple[str, str]]:
        """The longest first."""
        if self._spelled[0] != self.version:
            with self._lock:
                markers = self.learned | self.standing
                spelled = {each: marker for value, marker in markers.items() for each in _spellings_of(value)}
                self._spelled = self.version, sorted(spelled.items(), key=lambda s: (-len(s[0]), s[0]))
        return self._spelled[1]


def _spellings_of(value: str) -> set[str]:
    escaped = [json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)]
    quoted = [quote_plus(value, errors="replace"), quote(value, errors="replace")]
    return {value, *escaped, *(each.replace("/", "\\/") for each in escaped), *quoted}
