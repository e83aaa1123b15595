"""The secrets that a process knows, and what stands for each.

A reply holds a secret's stand-in, which has its shape. A request or an output holds its marker. For what a
service handed out, that is the stand-in again. For a credential that was sent it is the placeholder or a
digest, which stay the same when the credential does not.
"""

import hashlib
import re
import secrets
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

from harness.files import write_whole
from harness.rewrite.secrets.credentials import (
    NAMES_FOLDER,
    PLACEHOLDER,
    is_guessable,
    is_made_up,
    is_phrase,
    is_plain_word,
    is_secret,
)
from harness.rewrite.secrets.finder import Finder
from harness.rewrite.secrets.private import DIGEST_PREFIX, EXCHANGED_PREFIX, digest, is_marker
from harness.rewrite.secrets.shapes import LONG
from harness.rewrite.secrets.stand_ins import StandIn, stand_in_for
from harness.rewrite.strings import Span
from harness.rewrite.substitution import edit_bytes, merged, replaced

# recorded: it is itself a stand-in, which a replayed reply gave the app.
Origin = Literal["variable", "request", "reply", "recorded"]

_IN_URL = r"://[^/:@\s]*:"
_NOTE = re.compile(r"(\d{1,4})-[0-9a-f]{32}-(key|digest|reply)")
_SHORTEST_PIECE = 8


class Secret(NamedTuple):
    """A value that is kept out of every file."""

    value: str
    origin: Origin
    name: str  # of its variable, or of the field that held it
    stand_in: str
    marker: str
    is_word: bool  # any text may hold it by chance, so it is hidden only where credentials go

    def as_stored(self) -> StandIn:
        """Return what a take says of it."""
        if self.marker == self.stand_in:
            return StandIn(text=self.stand_in, name=self.name, marker=None)
        return StandIn(text=self.stand_in, name=self.name, marker=self.marker)


class Change(NamedTuple):
    """A text that an added rewrite has replaced. It may have been a part of a secret that was not known."""

    old: str
    new: str


def _secret(value: str, origin: Origin, name: str, marker: str | None) -> Secret:
    """Return a new secret with its stand-in.

    A stand-in comes from its secret, so that all workers and runs agree on it. That would give away a
    secret that can be guessed, so it is then random, unless its digest is in a key.
    """
    seed = f"{marker} {value}"
    if is_guessable(value) and marker != digest(value):
        seed = secrets.token_hex()
    stand_in = stand_in_for(value, seed)
    return Secret(value, origin, name, stand_in, marker or stand_in, _is_word(value, origin))


def _is_word(value: str, origin: Origin) -> bool:
    """Return whether any text may hold a value by chance.

    The more that a run has seen of its use as a credential, the less it is taken for a word.
    """
    if not is_secret(value) or is_plain_word(value):
        return True
    if origin == "request":
        return is_phrase(value, most_words=2) and len(value) < LONG
    return origin == "variable" and is_phrase(value, most_words=3)


def _with_news(known: Secret, heard: Secret) -> Secret:
    """Return a known secret brought up to date: a digest or a word may prove to be a credential."""
    if heard.marker == PLACEHOLDER and known.marker.startswith(DIGEST_PREFIX):
        known = known._replace(marker=PLACEHOLDER)
    return known._replace(is_word=known.is_word and heard.is_word)


class Secrets:
    """The secrets that this process knows. Any thread may add to them."""

    def __init__(self) -> None:
        self.version = 0
        self.listeners: list[Callable[[Secret], None]] = []  # each hears of every new secret
        self.changes: set[Change] = set()
        self.change_listeners: list[Callable[[Change], None]] = []  # each hears of every new change
        self.finder = Finder()
        self.words: list[Secret] = []  # those that any text may hold by chance
        self._by_value: dict[str, Secret] = {}
        self._by_stand_in: dict[str, Secret] = {}
        self._stand_ins: set[str] = set()  # those that are their own marker, and stay as they are
        self._named: set[tuple[str, str]] = set()  # words, each with a name under which it is hidden
        self._sent_phrases: set[str] = set()  # words that were sent, and that a refusal may quote
        self._notes: dict[str, int] = {}  # of secrets that have not been met yet, each with its length
        self._lock = threading.RLock()

    def __iter__(self) -> Iterator[Secret]:
        return iter(list(self._by_value.values()))

    def __getitem__(self, value: str) -> Secret:
        return self._by_value[value]

    def get(self, value: str) -> Secret | None:
        """Return the secret that has this value, if it is known."""
        return self._by_value.get(value)

    def behind(self, stand_in: str) -> Secret | None:
        """Return the real secret that has this stand-in, if it is known."""
        return self._by_stand_in.get(stand_in)

    def stand_ins_in(self, text: str) -> list[tuple[int, int]]:
        """Return the start and the end of each stand-in in a text."""
        stand_ins = self._stand_ins | {secret.stand_in for secret in self}
        held = (re.escape(each) for each in stand_ins if each in text)
        return [found.span() for pattern in held for found in re.finditer(pattern, text)]

    def in_reply(self, value: str) -> str:
        """Return what a reply's text has for a secret. For a variable's, replay has the placeholder."""
        secret = self._by_value[value]
        if secret.origin == "variable":
            return secret.marker
        return secret.stand_in

    def knows(self, value: str) -> bool:
        """Return whether a value is a credential, and so in no key."""
        secret = self._by_value.get(value)
        return secret is not None and secret.marker.startswith(PLACEHOLDER)

    def add(self, value: str, marker: str) -> None:
        """Hide a credential that a request carries, if it is fit to be searched for."""
        if is_secret(value):
            self.add_sent(value, marker, "")

    def add_sent(self, value: str, marker: str, name: str) -> None:
        """Hide a credential that a request carries."""
        with self._lock:
            known = self._by_value.get(value)
            if known is None:
                self._add_new(value, "request", name, marker)
            else:
                self.take_over(known._replace(marker=marker))
            self.note_sent(value)

    def note_sent(self, value: str) -> None:
        """Note that a request carries a value as a credential."""
        secret = self._by_value.get(value)
        if secret and secret.is_word and not _is_word(value, "reply"):
            self._sent_phrases.add(value)
            if not _is_word(value, "request"):
                self.take_over(secret._replace(is_word=False))

    def note_refusal(self, body: bytes) -> None:
        """Hide from now on each phrase that was sent as a credential, and that a failed reply quotes."""
        for value in list(self._sent_phrases):
            if value.encode() in body and not value.isdecimal():
                self.take_over(self._by_value[value]._replace(is_word=False))

    def note_change(self, change: Change) -> None:
        """Note what an added rewrite has replaced, for the sweep."""
        with self._lock:
            if change not in self.changes:
                self.changes.add(change)
                for listener in self.change_listeners:
                    listener(change)

    def add_variable(self, name: str, value: str, marker: str) -> None:
        """Hide the credential in a variable."""
        with self._lock:
            if value in self._by_value:
                self.take_over(self._by_value[value]._replace(marker=marker))
            elif not is_made_up(value) and value not in PLACEHOLDER:
                self._add_new(value, "variable", name, marker)

    def add_handed(self, value: str, name: str, marker: str | None = None) -> None:
        """Hide what a reply hands out."""
        with self._lock:
            if value not in self._by_value:
                self._add_new(value, "reply", name, marker)
            if value in self._by_value:
                self._hide_under(self._by_value[value], name)

    def add_recorded(self, stand_ins: Iterable[StandIn]) -> None:
        """Know the stand-ins that a recorded reply gives the app."""
        for each in stand_ins:
            if each.marker is None:
                self._stand_ins.add(each.text)
            else:
                is_word = not is_secret(each.text)
                self.take_over(Secret(each.text, "recorded", each.name, each.text, each.marker, is_word))

    def _add_new(self, value: str, origin: Origin, name: str, marker: str | None) -> None:
        if value and value not in self._stand_ins and not is_marker(value):
            secret = _secret(value, origin, name, marker)
            if secret.stand_in != value:
                self.take_over(secret)

    def take_over(self, secret: Secret) -> None:
        """Know a secret as it is given, or else what is news of a value that is known already."""
        with self._lock:
            known = self._by_value.get(secret.value)
            if known:
                secret = _with_news(known, secret)
                if secret == known:
                    return
                self.words = [each for each in self.words if each.value != secret.value]
            self._by_value[secret.value] = secret
            if secret.origin != "recorded":
                self._by_stand_in[secret.stand_in] = secret
            if secret.marker == secret.stand_in:
                self._stand_ins.add(secret.stand_in)
            if not secret.is_word:
                self.finder.add(secret.value)
            else:
                self.words.append(secret)
                self._hide_under(secret, secret.name if secret.origin in ("reply", "recorded") else "")
            self.version += 1
            for listener in self.listeners:
                listener(secret)

    def _hide_under(self, secret: Secret, name: str) -> None:
        """Hide a word as a URL's password, and after a name."""
        if secret.is_word and (secret.value, name) not in self._named:
            self._named.add((secret.value, name))
            after_name = rf"""|{re.escape(name)}["'\s]*[:=>]["'\s]*(?:\w+ )?""" if name else ""
            self.finder.add(secret.value, re.compile(rf"(?:{_IN_URL}{after_name})\Z", re.IGNORECASE))
            self.version += 1

    def spans(self, text: str) -> list[Span]:
        """Return where a request's or an output's text holds a secret, with its marker."""
        if self._notes:
            self._recognise_noted(text)
        return self.finder.spans(text, lambda value: self._by_value[value].marker)

    def outdated_digests(self) -> dict[str, str]:
        """Return the marker that each digest must become, whose value has since proved to be a credential."""
        credentials = (each for each in self if not each.is_word and each.marker == PLACEHOLDER)
        return {digest(each.value): each.marker for each in credentials}

    def text(self, text: str) -> str:
        """Return a text with markers in the place of its secrets."""
        return replaced(text, self.spans(text))

    def body(self, body: bytes) -> bytes:
        """Return bytes with markers in the place of their secrets."""
        return edit_bytes(body, self.spans)

    def without_pieces(self, text: str) -> str:
        """Return a text without what is left of a secret that was cut short, as pytest does."""
        present, found = set(_pieces(text)), []
        for secret in self:
            if not secret.is_word and secret.origin != "recorded":
                public = f"{PLACEHOLDER} {secret.stand_in}"
                for piece in present.intersection(_pieces(secret.value)):
                    if piece not in public:
                        starts = (match.start() for match in re.finditer(f"(?={re.escape(piece)})", text))
                        found += [(start, start + len(piece), PLACEHOLDER) for start in starts]
        return replaced(text, merged(found))

    def recognise(self, text: str, stand_ins: Collection[StandIn]) -> None:
        """Learn the secrets behind these stand-ins, if the text holds them."""
        unknown = {
            s.text: s for s in stand_ins if s.text not in self._by_stand_in and not is_guessable(s.text)
        }
        for length, marker in {(len(each.text), each.marker) for each in unknown.values()}:
            for word in _words(text, length):
                stand_in = unknown.get(_secret(word, "reply", "", marker).stand_in)
                if stand_in:
                    self.add_handed(word, stand_in.name, marker)

    def read_notes(self, *roots: Path) -> None:
        """Know from the start the secrets that the app holds by itself, wherever they first turn up."""
        notes = (_NOTE.fullmatch(path.name) for root in roots for path in (root / NAMES_FOLDER).glob("*-*"))
        self._notes = {note[0]: int(note[1]) for note in notes if note}
        self.version += len(self._notes)

    def _recognise_noted(self, text: str) -> None:
        """Learn each secret in a text whose fingerprint a note has."""
        for length in set(self._notes.copy().values()):
            for word in _words(text, length):
                mark = _fingerprint(word)
                for kind, marker in (("key", PLACEHOLDER), ("digest", digest(word)), ("reply", None)):
                    if f"{mark}-{kind}" in self._notes:
                        self._add_new(word, "request" if marker else "reply", "", marker)
                        self._notes.pop(f"{mark}-{kind}", None)


class ReplySecrets:
    """The `Rewrite` of one reply's secrets. `stand_ins` are those that its take lists, if it is recorded."""

    def __init__(self, secrets: Secrets, stand_ins: Iterable[StandIn] = ()) -> None:
        self._secrets = secrets
        self.used: dict[str, StandIn] = {}  # the stand-ins that it has put in, by their text
        self.real: dict[str, str] = {}  # by stand-in: the secrets that this run has as well
        self._stand_in_finder = Finder()
        for stand_in in stand_ins:
            secret = secrets.behind(stand_in.text)
            if secret and not secret.is_word:
                self._stand_in_finder.add(stand_in.text)
                self.real[stand_in.text] = secret.value

    def to_stored(self, text: str) -> list[Span]:
        return self._secrets.finder.spans(text, self._in_text)

    def to_stored_in_binary(self, text: str) -> list[Span]:
        """Return the same with stand-ins alone, since binary formats count their bytes."""
        return self._secrets.finder.spans(text, self._stand_in)

    def to_present(self, text: str) -> list[Span]:
        return self._stand_in_finder.spans(text, self.real.__getitem__)

    def _in_text(self, value: str) -> str:
        text = self._secrets.in_reply(value)
        if text == self._secrets[value].stand_in:
            return self._stand_in(value)
        return text

    def _stand_in(self, value: str) -> str:
        secret = self._secrets[value]
        self.used[secret.stand_in] = secret.as_stored()
        return secret.stand_in


def write_note(cassettes: Path, secret: Secret) -> Path | None:
    """Note the fingerprint of a secret that the app holds by itself, and return the file if it is new."""
    if secret.marker.startswith(EXCHANGED_PREFIX):  # only its exchange can tell of that marker
        return None
    if secret.marker == secret.stand_in:
        kind = "reply"
    elif secret.marker == digest(secret.value):
        kind = "digest"
    else:
        kind = "key"
    path = cassettes / NAMES_FOLDER / f"{_fingerprint(secret.value)}-{kind}"
    if path.exists() or secret.is_word or secret.value not in _words(secret.value, len(secret.value)):
        return None
    write_whole(path, "")
    return path


def _fingerprint(value: str) -> str:
    return f"{len(value)}-{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:32]}"


def _words(text: str, length: int) -> set[str]:
    """Return each piece of a text that has this length and no space, and splits no word."""
    word = re.compile(rf'(?:(?<![A-Za-z\d])|(?<=\\[nrt]))(?=([^\s"]{{{length}}})(?![A-Za-z\d]))')
    return {each for spelled in {text, unquote(text)} for each in word.findall(spelled)}


def _pieces(text: str) -> Iterator[str]:
    """Yield each piece of a text that is just long enough to give a secret away."""
    starts = range(len(text) - _SHORTEST_PIECE + 1)
    return (text[start : start + _SHORTEST_PIECE] for start in starts)
