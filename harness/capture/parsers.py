"""Watches json and pydantic, so that a failed parse is seen even when the app catches the error."""

import contextlib
import functools
import json
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from pydantic import BaseModel, RootModel, TypeAdapter, ValidationError

from harness.capture.context import current
from harness.capture.follower import follow
from harness.capture.in_tool import running_tool
from harness.data import copied
from harness.diagnose.parse_log import ParseLog, as_text, failure_of

# These check every reply's envelope against unions of their own types, and often miss.
_SDKS = ("openai", "anthropic")


def note_failure(error: BaseException, text: str | None = None) -> None:
    """Log a parser's error. `text` is what it was given, where the error does not say."""
    context = current()
    if context is None or (log := context.parses) is None or running_tool():
        return
    if (calls_sent := context.ledger.calls - log.calls_before) and (failure := failure_of(error)):
        failure.calls_sent = calls_sent
        failure.text = text if failure.text is None else failure.text
        with contextlib.suppress(RecursionError):  # the app may mend its data in place
            failure.details = copied(failure.details)
        follow(log.failed(failure), _package(sys._getframe(1), "harness", "pydantic"))


def note_success(text: str | bytes | bytearray, *, validated: bool) -> None:
    """Log that a text was parsed."""
    if log := _log_with_failures():
        log.succeeded(as_text(text), validated=validated)


def _log_with_failures() -> ParseLog | None:
    """Until something fails, a success tells nothing and is skipped."""
    context = current()
    return context.parses if context and context.parses and context.parses.failures else None


def parser_patches() -> list[tuple[type, str, Any]]:
    """Return the attributes to set. Every decoder of `json`, and orjson, builds its error in one place."""
    if json.JSONDecoder.raw_decode.__code__.co_filename == __file__:  # a pytest run inside another
        return []
    return [
        (json.JSONDecodeError, "__init__", _watch_error(json.JSONDecodeError.__init__)),
        (json.JSONDecoder, "raw_decode", _watch_decoder(json.JSONDecoder.raw_decode)),
        *((model, "__init__", _watch_validator(model.__init__)) for model in (BaseModel, RootModel)),
        *(
            (BaseModel, name, classmethod(_watch_validator(getattr(BaseModel, name).__func__)))
            for name in ("model_validate", "model_validate_json")
        ),
        *(
            (TypeAdapter, name, _watch_validator(getattr(TypeAdapter, name)))
            for name in ("validate_python", "validate_json")
        ),
    ]


def _package(frame: FrameType, *skipped: str) -> str:
    """The package that called the parser."""
    while True:
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if frame.f_back is None or not (module == __name__ or package in ("json", *skipped)):
            return package
        frame = frame.f_back


def _watch_error(initialise: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialise)
    def watched(error: json.JSONDecodeError, *arguments: Any, **keywords: Any) -> None:
        initialise(error, *arguments, **keywords)
        if _package(sys._getframe(1)) != "harness":
            note_failure(error)

    return watched


def _watch_decoder(raw_decode: Callable[..., tuple[Any, int]]) -> Callable[..., tuple[Any, int]]:
    @functools.wraps(raw_decode)
    def watched(decoder: json.JSONDecoder, s: str, idx: int = 0) -> tuple[Any, int]:
        __tracebackhide__ = True
        value, end = raw_decode(decoder, s, idx)
        if _log_with_failures():
            caller = sys._getframe(1)
            about_to_fail = caller.f_code is json.JSONDecoder.decode.__code__ and s[end:].strip()
            if not about_to_fail and _package(caller) != "harness":
                note_success(s[idx:end], validated=False)
        return value, end

    return watched


def _watch_validator(validate: Callable[..., Any]) -> Callable[..., Any]:
    takes_text = validate.__name__.endswith("_json")

    @functools.wraps(validate)
    def watched(owner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        # pydantic finishes a model on first use, with the local names of a caller that we now hide.
        if isinstance(owner, TypeAdapter):
            if not owner.pydantic_complete:
                owner.rebuild(raise_errors=False, _parent_namespace_depth=3)
        elif not owner.__pydantic_complete__:
            owner.model_rebuild(raise_errors=False, _parent_namespace_depth=3)
        text = next(iter(arguments), keywords.get("json_data")) if takes_text else None
        try:
            result = validate(owner, *arguments, **keywords)
        except ValidationError as error:
            package = _package(sys._getframe(1))
            if package != "harness" and (takes_text or package not in _SDKS):
                note_failure(error, as_text(text) if isinstance(text, str | bytes | bytearray) else None)
            raise
        if _log_with_failures() and _package(sys._getframe(1)) not in ("harness", *_SDKS):
            with contextlib.suppress(TypeError, ValueError, RecursionError):  # data that came from no reply
                data = next(iter(arguments), keywords)
                note_success(json.dumps(data, ensure_ascii=False) if text is None else text, validated=True)
        return result

    return watched
