"""Watches the parsers that we know by name while a case runs, so that a caught failure is seen too.

Each is taken over in place, by its code, since an app may have bound it to a name of its own at import.
"""

import contextlib
import functools
import inspect
import json
import operator
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

import wrapt
from pydantic import RootModel, TypeAdapter, ValidationError
from pydantic_core import PydanticUndefined

from harness.data import copied
from harness.diagnose.jsontext import json_value
from harness.diagnose.parse_log import ParseLog, as_text, failure_of
from harness.host.in_tool import running_tool
from harness.intercept.tools.swap import copy_of, swap
from harness.recording.scope import current

# Runs in a parser's place. It is given the real parser, and a call's arguments and keywords.
_Watch = Callable[[FunctionType, tuple[Any, ...], dict[str, Any]], Any]

_CALLER = 2  # frames above a watch: the one between is the parser's own
# These check every reply's envelope against unions of their own types, and often miss.
_SDKS = ("openai", "anthropic")


def note_failure(error: BaseException, text: str | None = None) -> None:
    """Log a parser's error. `text` is what it was given, where the error does not say."""
    scope = current()
    if scope is None or (log := scope.parses) is None or running_tool():
        return
    if (calls_sent := scope.ledger.own_calls - log.calls_before) and (failure := failure_of(error)):
        failure.calls_sent = calls_sent
        failure.text = text if failure.text is None else failure.text
        with contextlib.suppress(RecursionError):  # the app may mend its data in place
            failure.details = copied(failure.details)
        log.failed(failure)


def note_success(text: str | bytes | bytearray, value: Any, *, validated: bool) -> None:
    """Log that a text was parsed, and gave this value."""
    if log := _log_with_failures():
        log.succeeded(as_text(text), value, validated=validated)


def _log_with_failures() -> ParseLog | None:
    """Until something fails, a success tells nothing and is skipped."""
    scope = current()
    return scope.parses if scope and scope.parses and scope.parses.failures else None


def _package(frame: FrameType) -> str:
    """The package that called the parser."""
    while True:
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if frame.f_back is None or not (module == __name__ or package == "json"):
            return package
        frame = frame.f_back


def _watch_error(initialise: FunctionType, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Every decoder of `json`, and orjson, builds its error in this one place."""
    initialise(*arguments, **keywords)
    if _package(sys._getframe(1)) != "harness":
        note_failure(arguments[0])


def _watch_decoder(raw_decode: FunctionType, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    value, end = raw_decode(*arguments, **keywords)
    if _log_with_failures():
        _, text, start = arguments
        caller = sys._getframe(_CALLER)
        about_to_fail = caller.f_code is json.JSONDecoder.decode.__code__ and text[end:].strip()
        if not about_to_fail and _package(caller) != "harness":
            note_success(text[start:end], value, validated=False)
    return value, end


def _watch_validator(validate: FunctionType, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    owner, data = arguments[0], keywords
    if len(arguments) > 1 and arguments[1] is not PydanticUndefined:
        data = arguments[1]
    # pydantic finishes a model on first use, with the local names of a caller that we now hide.
    if isinstance(owner, TypeAdapter):
        if not owner.pydantic_complete:
            owner.rebuild(raise_errors=False, _parent_namespace_depth=_CALLER + 2)
    elif not owner.__pydantic_complete__:
        owner.model_rebuild(raise_errors=False, _parent_namespace_depth=_CALLER + 2)
    text = None
    if validate.__name__.endswith("_json") and isinstance(data, str | bytes | bytearray):
        text = data
    try:
        result = validate(*arguments, **keywords)
    except ValidationError as error:
        package = _package(sys._getframe(_CALLER))
        if package != "harness" and (text is not None or package not in _SDKS):
            note_failure(error, None if text is None else as_text(text))
        raise
    if _log_with_failures() and _package(sys._getframe(_CALLER)) not in ("harness", *_SDKS):
        with contextlib.suppress(TypeError, ValueError, RecursionError):  # data that came from no reply
            source = json.dumps(data, ensure_ascii=False) if text is None else text
            note_success(source, _validated_value(owner, result), validated=True)
    return result


def _validated_value(owner: Any, result: Any) -> Any:
    """What a validator made of its data. A `Literal` has chosen among labels, which is more than text."""
    if isinstance(owner, TypeAdapter) and owner.core_schema["type"] == "literal":
        return None
    made = owner if result is None else result  # `__init__` fills its owner
    return made.root if isinstance(made, RootModel) else made


def _watch_strict(read: FunctionType, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """For a parser that raises on what it cannot read."""
    __tracebackhide__ = True
    result = read(*arguments, **keywords)
    _note_taken(arguments, result)
    return result


def _watch_lenient(read: FunctionType, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """For a parser that takes any text, and makes a string or nothing of a refusal."""
    __tracebackhide__ = True
    result = read(*arguments, **keywords)
    if _log_with_failures():
        data = json_value(result) if isinstance(result, str) else result  # a mender may give text back
        if isinstance(data, dict | list) and data:
            _note_taken(arguments, data)
    return result


def _note_taken(arguments: tuple[Any, ...], value: Any) -> None:
    if log := _log_with_failures():
        texts = [as_text(each) for each in arguments[:2] if isinstance(each, str | bytes)]  # past a `self`
        if texts:
            log.took(texts[0], value)


# By module: its parsers, and how each is watched. A library's other ways in lead through these.
_KNOWN: dict[str, dict[str, _Watch]] = {
    "json": {"JSONDecodeError.__init__": _watch_error, "JSONDecoder.raw_decode": _watch_decoder},
    "pydantic": {
        "BaseModel.__init__": _watch_validator,
        "BaseModel.model_validate": _watch_validator,
        "BaseModel.model_validate_json": _watch_validator,
        "RootModel.__init__": _watch_validator,
        "TypeAdapter.validate_python": _watch_validator,
        "TypeAdapter.validate_json": _watch_validator,
    },
    "ast": {"literal_eval": _watch_strict},
    "json5": {"loads": _watch_strict},
    "demjson3": {"decode": _watch_lenient},
    "dirtyjson": {"loads": _watch_lenient},
    "hjson": {"loads": _watch_lenient},
    "json_repair": {"loads": _watch_lenient, "repair_json": _watch_lenient},
    "langchain_core.utils.json": {"parse_partial_json": _watch_lenient},
    "partial_json_parser": {"loads": _watch_lenient, "ensure_json": _watch_lenient},
    "ruamel.yaml": {"YAML.load": _watch_lenient},
    "tomllib": {"loads": _watch_lenient},
    "yaml": {"load": _watch_lenient},
}


class _Parser(NamedTuple):
    """A parser's function, with its own code and the code that leads to its watch."""

    function: Any
    own: CodeType
    watched: CodeType


class _Parsers:
    """The known parsers whose modules are imported. None is imported for this."""

    def __init__(self) -> None:
        self._imported: list[_Parser] = []
        self._running_cases = 0  # more than one in a pytest run inside a case
        for name, watches in _KNOWN.items():
            wrapt.register_post_import_hook(functools.partial(self._add, watches), name)

    def _add(self, watches: dict[str, _Watch], module: ModuleType) -> None:
        for name, watch in watches.items():
            try:
                found = operator.attrgetter(name)(module)
            except AttributeError:  # another version, or the app's own module of that name
                continue
            function = inspect.unwrap(getattr(found, "__func__", found))
            is_known = any(function is parser.function for parser in self._imported)  # under another name
            if type(function) is FunctionType and not is_known:
                stand_in = copy_of(function)
                swap(stand_in, functools.partial(watch, copy_of(function)))
                self._imported.append(_Parser(function, function.__code__, stand_in.__code__))
        if self._running_cases:  # an app may import a mender only when it needs one
            self._set_code()

    def _set_code(self) -> None:
        for function, own, watched in self._imported:
            function.__code__ = watched if self._running_cases else own

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Watch them for the length of a block."""
        self._running_cases += 1
        self._set_code()
        try:
            yield
        finally:
            self._running_cases -= 1
            self._set_code()


_parsers = functools.cache(_Parsers)


def watching_parsers() -> contextlib.AbstractContextManager[None]:
    """Return a block in which the known parsers write to the running case's `ParseLog`."""
    return _parsers().watching()
