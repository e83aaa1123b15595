"""What the app's parsers were given while a case ran, and what they made of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.diagnose.finding import said
from harness.errors import ParseError

_NOT_WORDS = re.compile(r"\W+")


def wording(text: str) -> str:
    """Return the letters and digits of a text: what is left the same when an app tidies its JSON."""
    return _NOT_WORDS.sub("", text).lower()


@dataclass(slots=True)
class Failure:
    """A parser's or a validator's refusal."""

    symptom: str
    complaint: str  # the part of the error that is in any quote of it
    text: str | None = None  # None when a validator was given data
    misfit: bool = False  # it is JSON, of another shape
    details: list[Mapping[str, Any]] = field(default_factory=list)  # pydantic's
    calls_sent: int = 0  # it cannot be about a later reply


def failure_of(error: BaseException) -> Failure | None:
    """Return the refusal that `error` is, when it comes from a JSON parser, pydantic or `harness.parse`."""
    kind = type(error)
    if isinstance(error, ParseError):
        return Failure(error.reason, error.reason, error.text or "", misfit=error.cause == "invalid_fields")
    if kind.__name__.endswith("JSONDecodeError") and isinstance(text := getattr(error, "doc", None), str):
        return Failure(said(error), str(getattr(error, "msg", error)), text)
    if kind.__name__ != "ValidationError" or not kind.__module__.startswith("pydantic"):
        return None
    details = list(error.errors())  # type: ignore[attr-defined]
    message = details[0]["msg"]
    if details[0]["type"] == "json_invalid":
        return Failure(message, message, as_text(details[0]["input"]))
    return Failure(message, message, misfit=True, details=details)


def as_text(source: str | bytes | bytearray) -> str:
    """Return a parser's input as text."""
    return source if isinstance(source, str) else source.decode(errors="replace")


class Success(NamedTuple):
    """A text that was parsed, by its hashes: most are whole HTTP bodies, and not worth keeping."""

    text: int
    wording: int
    validated: bool


@dataclass
class ParseLog:
    """The parses of one run of a suite's function, or of a metric."""

    calls_before: int = 0  # in the ledger, when it began
    failures: list[Failure] = field(default_factory=list)
    successes: set[Success] = field(default_factory=set)
    taken: set[str] = field(default_factory=set)  # by a parser of something other than JSON, or a mender

    def failed(self, failure: Failure) -> None:
        """Log a failure."""
        last = self.failures[-1] if self.failures else None
        # An app that tries each prefix of a stream fails thousands of times on one reply.
        if last and last.text and failure.text and last.calls_sent == failure.calls_sent:
            shorter, longer = sorted((last, failure), key=lambda each: len(each.text or ""))
            if not (last.misfit or failure.misfit) and (longer.text or "").startswith(shorter.text or ""):
                failure = longer
                self.failures.pop()
        self.failures.append(failure)

    def succeeded(self, text: str, *, validated: bool = False) -> None:
        """Log a text that was parsed."""
        text = text.strip()
        self.successes.add(Success(hash(text), hash(wording(text) or text), validated))
