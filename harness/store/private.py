"""Finding credentials and private text in any text, and what stands in their place.

A known credential becomes the placeholder, so that replay needs none. What only may be secret becomes a
digest, so that it is neither readable nor merged with other text.
"""

import functools
import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from harness.data import map_strings
from harness.providers.strings import Span
from harness.store.credentials import PLACEHOLDER, credential_in, holds_secret, is_secret, marker_for
from harness.store.substitution import replaced

REDACTED = "[redacted]"
_REDACTION = r"\[redacted(?::[0-9a-f]{16})?\]"
_DIGEST = "harness-digest-[0-9a-f]{16}"
_MARKER = re.compile(f"{PLACEHOLDER}(?:-[A-Z0-9_]*WEBHOOK[A-Z0-9_]*)?|{_REDACTION}|{_DIGEST}")
IN_LINK = re.compile(r"""(?:[?&;#]|\\u0026)([\w-]{3,40})=((?:[^\s"'<>&#\\)]++|\\/)++)""")
_MOST_LEARNED = 512  # an app that signs a new token for each call must not slow every later one
_SHORTEST_FRAGMENT = 8


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def digest(text: str) -> str:
    """Return what stands for text that may be secret."""
    return text if not text or _MARKER.fullmatch(text) else f"harness-digest-{_hash(text)}"


def is_digest(text: str) -> bool:
    """Return whether a text is what `digest` makes."""
    return bool(re.fullmatch(_DIGEST, text))


def without_digests(text: str) -> str:
    """Return scrubbed text as a baseline holds it, where nothing needs telling apart."""
    if "[redacted:" in text or "harness-digest-" in text:
        return re.sub(_DIGEST, PLACEHOLDER, re.sub(_REDACTION, REDACTED, text))
    return text


class PrivateText:
    """Knows the credentials in the environment, the secrets that it is told of, and the `redact` rules."""

    def __init__(self, redact: Sequence[str] = ()) -> None:
        self._redact = [re.compile(pattern) for pattern in redact]
        self.redacts = bool(redact)
        self._lock = threading.Lock()
        self._standing: dict[str, str] = {}  # these three have each secret with what stands for it
        self._learned: dict[str, str] = {}
        self._in_links: dict[str, str] = {}  # looked for only in links, since a reply may hold thousands
        self._spellings: list[tuple[str, bytes, str]] = []
        self.variables: dict[str, tuple[str, str]] = {}  # by name: its value, and the credential in that
        self._environment: object = None  # when it was last read
        self.read_environment()

    def read_environment(self) -> bool:
        """Learn the credentials in the environment, and return whether any was new.

        Apps load `.env` files and fixtures set variables at any time, so call this often.
        """
        # As the system holds it, since decoding every variable costs as much as a replayed call.
        if (held := getattr(os.environ, "_data", os.environ).copy()) == self._environment:
            return False
        new = {}
        for name, value in os.environ.copy().items():
            if credential := self._credential_in(name, value.strip()):
                self.variables[name] = value.strip(), credential
                if credential not in self._standing and holds_secret(name, credential):
                    new[credential] = self._marker_for(name, value.strip())
        if new:
            with self._lock:
                self._standing |= new
                self._respell()
        self._environment = held
        return bool(new)

    @staticmethod
    def _credential_in(name: str, value: str) -> str | None:
        return credential_in(name, value)

    @staticmethod
    def _marker_for(name: str, value: str) -> str:
        return marker_for(name, value)

    def adopt_variable(self, value: str) -> bool:
        """Take each variable that holds a value, sent where keys go, for a credential. Return if any does."""
        for name, held in os.environ.copy().items():
            if held.strip() == value and (is_secret(value) or self._credential_in(name, value)):
                self.variables[name] = value, value
                self.learn(value)
        return any(credential == value for _, credential in list(self.variables.values()))

    @property
    def has_secrets(self) -> bool:
        """Whether any text could need changing."""
        return bool(self._spellings or self._redact or self._in_links)

    def knows(self, value: str) -> bool:
        """Return whether a value is a known credential."""
        return value == PLACEHOLDER or value in self._standing or self._learned.get(value) == PLACEHOLDER

    def learn(self, value: str) -> None:
        """Treat a value as a credential from now on."""
        self._learn(value, PLACEHOLDER)

    def learn_from(self, env: Mapping[str, str]) -> None:
        """Do the same for each credential in a child's environment."""
        for name, value in env.items():
            if credential := credential_in(name, value.strip()):
                self.learn(credential)

    def suspect(self, value: str) -> None:
        """Put a digest in a value's place from now on."""
        if value not in self._learned:
            self._learn(value, digest(value))

    def suspect_in_links(self, spelled: str) -> None:
        """Do the same where the value is a link's parameter."""
        if is_secret(value := unquote(spelled.replace("\\/", "/"))) and self.text(value) == value:
            forms = (spelled, spelled.replace("\\/", "/"), value)
            self._in_links |= dict.fromkeys(forms, digest(value))

    def _link_spans(self, text: str) -> list[Span]:
        links = IN_LINK.finditer(text) if self._in_links else ()
        return [(*link.span(2), self._in_links[link[2]]) for link in links if link[2] in self._in_links]

    def _learn(self, value: str, marker: str) -> None:
        if not self.knows(value) and is_secret(value) and not _MARKER.fullmatch(value):
            with self._lock:
                self._learned = dict(list((self._learned | {value: marker}).items())[-_MOST_LEARNED:])
                self._respell()

    def _respell(self) -> None:
        markers = self._learned | self._standing
        spelled = {spelling: marker for value, marker in markers.items() for spelling in spellings(value)}
        self._spellings = [
            (s, s.encode(errors="replace"), spelled[s]) for s in sorted(spelled, key=lambda s: (-len(s), s))
        ]

    def _redaction(self, text: str) -> str:
        return f"[redacted:{_hash(text)}]"

    def spans(self, text: str) -> list[Span]:
        """Return where `text` must change, sorted and without overlaps."""
        found = [
            (*match.span(), marker)
            for spelling, _, marker in self._spellings
            if spelling in text
            for match in re.finditer(re.escape(spelling), text)
        ]
        found += self._link_spans(text)
        if self._redact:
            # Our own markers stay whole, so that scrubbing twice gives what scrubbing once gave.
            found += [(*match.span(), match[0]) for match in _MARKER.finditer(text)]
            for pattern in self._redact:
                found += [(*m.span(), self._redaction(m[0])) for m in pattern.finditer(text) if m[0]]
        return [span for span in _merged(found) if text[span[0] : span[1]] != span[2]]

    def text(self, text: str) -> str:
        """Return text without its credentials and private parts."""
        return replaced(text, self.spans(text)) if self.has_secrets else text

    def printed(self, text: str) -> str:
        """Return `text`, also without the pieces of credentials that pytest leaves when it shortens one."""
        text = self.text(text)
        pieces = {piece for value in (*self._standing, *self._learned) for piece in _fragments(value)}
        found = [
            (match.start(), match.start() + len(piece), PLACEHOLDER)
            for piece in pieces
            if piece in text and piece not in PLACEHOLDER
            for match in re.finditer(f"(?={re.escape(piece)})", text)
        ]
        return replaced(text, _merged(found))

    def redacted(self, text: str) -> str | None:
        """Return the marker for a text that a `redact` rule matches whole."""
        return self._redaction(text) if any(pattern.fullmatch(text) for pattern in self._redact) else None

    def number(self, value: Any) -> Any:
        """Return the marker for a private number, and any other value as it is."""
        return (self.redacted(str(value)) or value) if self.redacts and type(value) in (int, float) else value

    def data(self, value: Any) -> Any:
        """Return JSON-like data without its credentials and private parts."""
        return map_strings(value, self.text, self.number) if self.has_secrets else value

    def body(self, body: bytes) -> bytes:
        """Return bytes without the secrets that are known."""
        for _, spelling, marker in self._spellings:
            if spelling in body:
                body = body.replace(spelling, marker.encode())
        if self._in_links and (spans := self._link_spans(text := body.decode("latin-1"))):
            return replaced(text, spans).encode("latin-1")
        return body


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end, marker in sorted(spans, key=lambda span: (span[0], -span[1])):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
        else:
            merged.append((start, end, marker))
    return merged


def _fragments(value: str) -> Iterator[str]:
    starts = range(len(value) - _SHORTEST_FRAGMENT + 1)
    return (value[start : start + _SHORTEST_FRAGMENT] for start in starts)


@functools.lru_cache(4 * _MOST_LEARNED)
def spellings(value: str) -> set[str]:
    """Return a secret as it stands in text, in JSON and in a URL."""
    escaped = [json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)]
    quoted = [quote_plus(value, errors="replace"), quote(value, errors="replace")]
    return {value, *escaped, *(e.replace("/", "\\/") for e in escaped), *quoted}
