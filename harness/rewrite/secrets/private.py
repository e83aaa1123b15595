"""Finding credentials and private text in any text, and what stands in their place.

A known credential becomes the placeholder, so that replay needs none. What only may be secret becomes a
digest, so that it is neither readable nor merged with other text.
"""

import functools
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from harness.data import map_strings
from harness.rewrite.secrets.credentials import (
    PLACEHOLDER,
    credential_in,
    is_only_a_name,
    is_secret,
    marker_for,
)
from harness.rewrite.strings import Span
from harness.rewrite.substitution import merged, replaced

REDACTED = "[redacted]"
_REDACTION = r"\[redacted(?::[0-9a-f]{16})?\]"
DIGEST_PREFIX = "harness-digest-"
DIGEST = re.compile(f"{DIGEST_PREFIX}[0-9a-f]{{16}}")
EXCHANGED_PREFIX = "harness-exchanged-"
MARKER = re.compile(
    f"{PLACEHOLDER}(?:-[A-Z0-9_]*WEBHOOK[A-Z0-9_]*)?|{_REDACTION}|{DIGEST.pattern}"
    f"|{EXCHANGED_PREFIX}[0-9a-f]{{16}}"
)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def is_marker(text: str) -> bool:
    """Return whether a text is what stands for a secret or for private text."""
    return bool(MARKER.fullmatch(text))


def digest(text: str) -> str:
    """Return what stands for text that may be secret."""
    if not text or is_marker(text):
        return text
    return f"{DIGEST_PREFIX}{_hash(text)}"


def exchanged(place: str) -> str:
    """Return what stands for whichever secret a token exchange hands out at one place of its reply."""
    return f"{EXCHANGED_PREFIX}{_hash(place)}"


def is_digest(text: str) -> bool:
    """Return whether a text is what `digest` or `exchanged` makes."""
    return is_marker(text) and text.startswith((DIGEST_PREFIX, EXCHANGED_PREFIX))


def without_digests(text: str) -> str:
    """Return scrubbed text as a baseline holds it, with no digest of private text. A secret's stays."""
    if "[redacted:" not in text:
        return text
    return re.sub(_REDACTION, REDACTED, text)


class KnownSecrets(Protocol):
    """Secrets, each with the marker that stands for it in a request or an output."""

    version: int  # grows with each change, from 0

    def add(self, value: str, marker: str) -> None:
        """Hide a value from now on, if it is fit to be searched for."""

    def add_variable(self, name: str, value: str, marker: str) -> None:
        """Hide the credential in a variable."""

    def knows(self, value: str) -> bool:
        """Return whether a value is a credential, and so in no key."""

    def spans(self, text: str) -> list[Span]:
        """Return where a text holds one, with its marker."""

    def body(self, body: bytes) -> bytes:
        """Return bytes with markers in their place."""


class PrivateText:
    """Takes out of a text the environment's credentials, other known secrets, and what `redact` matches."""

    def __init__(self, secrets: KnownSecrets, redact: Sequence[str] = ()) -> None:
        self._secrets = secrets
        self._redact = [re.compile(pattern) for pattern in redact]
        self.redacts = bool(redact)
        self.variables: dict[str, tuple[str, str]] = {}  # by name: its value, and the credential in that
        self._environment: object = None  # when it was last read
        self.read_environment()

    def read_environment(self) -> bool:
        """Learn the credentials in the environment, and return whether any was new.

        Apps load `.env` files and fixtures set variables at any time, so call this often.
        """
        # As the system holds it, since decoding every variable costs as much as a replayed call.
        held = getattr(os.environ, "_data", os.environ)
        if held == self._environment:
            return False
        held, version = held.copy(), self._secrets.version
        for name, value, credential in filter(None, map(self._read_variable, held.items())):
            self.variables[name] = value, credential
            if not is_only_a_name(name, credential):
                self._secrets.add_variable(name, credential, self._marker_for(name, value))
        self._environment = held
        return self._secrets.version != version

    @classmethod
    @functools.lru_cache(4096)  # pytest changes one variable for each test, and the others stay
    def _read_variable(cls, held: tuple[str | bytes, str | bytes]) -> tuple[str, str, str] | None:
        """Return a variable's name, its value and the credential in that, if there is one."""
        name, value = os.fsdecode(held[0]), os.fsdecode(held[1]).strip()
        credential = cls._credential_in(name, value)
        return (name, value, credential) if credential else None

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
        return bool(self._secrets.version or self._redact)

    def knows(self, value: str) -> bool:
        """Return whether a value is a known credential."""
        return value == PLACEHOLDER or self._secrets.knows(value)

    def learn(self, value: str) -> None:
        """Treat a value as a credential from now on."""
        self._learn(value, PLACEHOLDER)

    def learn_from(self, env: Mapping[str, str]) -> None:
        """Learn each credential in a child's environment."""
        for name, value in env.items():
            credential = credential_in(name, value.strip())
            if credential and not self.knows(credential):
                self.learn(credential)

    def _learn(self, value: str, marker: str) -> None:
        self._secrets.add(value, marker)

    def _redaction(self, text: str) -> str:
        return f"[redacted:{_hash(text)}]"

    def spans(self, text: str) -> list[Span]:
        """Return where `text` must change, sorted and without overlaps."""
        return self.with_redactions(text, self._secrets.spans(text))

    def with_redactions(self, text: str, secrets: list[Span]) -> list[Span]:
        """Return the places of a text's secrets together with those of its private parts."""
        if not self._redact:
            return secrets
        # Our own markers stay whole, so that scrubbing twice gives what scrubbing once gave.
        found = [*secrets, *((*match.span(), match[0]) for match in MARKER.finditer(text))]
        for pattern in self._redact:
            found += [(*m.span(), self._redaction(m[0])) for m in pattern.finditer(text) if m[0]]
        return [span for span in merged(found) if text[span[0] : span[1]] != span[2]]

    def text(self, text: str) -> str:
        """Return text without its credentials and private parts."""
        if not self.has_secrets:
            return text
        return replaced(text, self.spans(text))

    def redacted(self, text: str) -> str | None:
        """Return the marker for a text that a `redact` rule matches whole."""
        if any(pattern.fullmatch(text) for pattern in self._redact):
            return self._redaction(text)
        return None

    def number(self, value: Any) -> Any:
        """Return the marker for a private number, and any other value as it is."""
        if self.redacts and type(value) in (int, float):
            return self.redacted(str(value)) or value
        return value

    def data(self, value: Any) -> Any:
        """Return JSON-like data without its credentials and private parts."""
        if not self.has_secrets:
            return value
        return map_strings(value, self.text, self.number)
