"""What the app's parsers were given while a case ran, and what they made of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.diagnose.diagnosis import said
from harness.errors import ParseError

_NOT_WORDS = re.compile(r"\W+")
_SEPARATORS = re.compile(r"[\s,]+")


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


def _spelling(text: str) -> str:
    """A text with its brackets and quotes, and without what an app changes as it tidies JSON."""
    return _SEPARATORS.sub("", text).replace("'", '"')


def _is_only_text(value: Any) -> bool:
    if isinstance(value, list | tuple | set):
        return all(isinstance(item, str) for item in value)
    return isinstance(value, str)


class Success(NamedTuple):
    """A text that was parsed, by its hashes: most are whole HTTP bodies, and not worth keeping."""

    text: int
    wording: int
    validated: bool
    spelling: str  # only if the parser gave nothing but text

    def may_have_read(self, reply: str) -> bool:
        """Whether it did more than give a reply back, out of quotes or brackets that the app put round it."""
        return not self.spelling or self.spelling in _spelling(reply)

    @classmethod
    def of(cls, text: str, value: Any, *, validated: bool) -> "Success":
        """Return the success of a parser that made `value` of `text`."""
        text = text.strip()
        spelling = _spelling(text) if _is_only_text(value) else ""
        return cls(hash(text), hash(wording(text) or text), validated, spelling)


@dataclass
class ParseLog:
    """The parses of one run of a suite's function, or of a metric."""

    calls_before: int = 0  # the scope's own, when it began
    failures: list[Failure] = field(default_factory=list)
    successes: set[Success] = field(default_factory=set)
    # The texts that a mender took, or a parser of something other than JSON.
    taken: dict[str, Success] = field(default_factory=dict)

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

    def succeeded(self, text: str, value: Any, *, validated: bool) -> None:
        """Log a text that was parsed, and what came of it."""
        self.successes.add(Success.of(text, value, validated=validated))

    def took(self, text: str, value: Any) -> None:
        """Log the same of a mender, or of a parser of something other than JSON."""
        self.taken[text] = Success.of(text, value, validated=False)
