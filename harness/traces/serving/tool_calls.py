"""Setting a call of a function in `tools=` against a traced tool, and giving its result the right type."""

import ast
import contextlib
import inspect
import json
import typing
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from harness.intercept.tools import wire
from harness.intercept.tools.finding import find_tool
from harness.intercept.tools.state import STATE_FIELDS
from harness.intercept.tools.values import CannotKeep, from_data, to_data
from harness.models import Request, Response
from harness.providers.values import load, obj
from harness.rewrite.secrets.scrub import Scrubber
from harness.store.key import Keying
from harness.traces.hiding import Hider
from harness.traces.model import TracedTool
from harness.traces.replies import CannotWrite
from harness.traces.serving.comparison import Comparison, as_json

# Among what is lost, until `guesses` has seen the result borne out.
UNTYPED, FROM_PROMPT = "return type", "the tool's own result"
_NO_JSON = object()


class ToolRequest:
    """A call of a recorded function, in the terms of a kept trace."""

    def __init__(self, request: Request, scrubber: Scrubber, keying: Keying) -> None:
        self.api = unquote(request.url.removeprefix(wire.PYTHON))
        self.name = self.api.replace(":", ".").rpartition(".")[2]
        self._function, self._keying = find_tool(self.api).functions[-1], keying
        body = obj(load(request.body))
        self._state = [name for name in STATE_FIELDS if body.get(name)]
        self._defaults: dict[str, Any] = {}
        arguments = {name: _plain(value) for name, value in obj(body.get("arguments")).items()}
        for parameter in inspect.signature(self._function).parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments |= obj(arguments.pop(parameter.name, None))
            elif parameter.default is not parameter.empty:
                self._defaults[parameter.name] = to_jsonable_python(parameter.default, fallback=repr)
        self._arguments = Hider(scrubber, [arguments]).data(arguments)
        self._ignored = {path.removeprefix("arguments.") for path in keying.ignored_fields}

    @property
    def is_annotated(self) -> bool:
        """Whether the function says what it returns."""
        return self._type_of("return") is not Any

    def _type_of(self, name: str) -> Any:
        """Return the annotation of a parameter or of `return`, or `Any`."""
        try:
            # By itself, since another annotation may name what only a type checker imports.
            alone = SimpleNamespace(__annotations__={name: self._function.__annotations__.get(name, Any)})
            return typing.get_type_hints(alone, self._function.__globals__)[name]
        except Exception:  # this one does
            return Any

    def _as_given(self, name: str, traced: Any, now: str | None) -> str:
        """Return a traced argument as the function would have got it, if it is then the same."""
        if as_json(traced) != now:
            with contextlib.suppress(Exception):  # the type is the app's, and so are its validators
                validated = TypeAdapter(self._type_of(name)).validate_python(traced)
                if as_json(to_jsonable_python(validated)) == now:
                    return now
        return as_json(traced)

    def beside(self, traced: TracedTool) -> Comparison:
        """Return how the call differs from a traced run of its tool, and what could not be compared."""
        comparison = Comparison(traced, lost=list(self._state))
        arguments = traced.arguments
        if not isinstance(arguments, dict):  # a tool with one parameter may be traced with its bare value
            arguments = {next(iter(self._arguments), "input"): arguments}
        for name in (arguments | self._arguments).keys() - self._ignored:
            now = as_json(self._arguments[name]) if name in self._arguments else None
            if name in arguments:
                comparison.compare(
                    f"arguments.{name}", self._as_given(name, arguments[name], now), now, self._keying
                )
            elif name not in self._defaults:  # the app gives it, and not the model
                comparison.lost.append(f"arguments.{name}")
            else:
                comparison.compare(f"arguments.{name}", as_json(self._defaults[name]), now, self._keying)
        result = traced.result
        if not self.is_annotated and isinstance(result, str) and load(result, _NO_JSON) is not _NO_JSON:
            comparison.lost.append(UNTYPED)
        if traced.read_from:
            comparison.lost.append(FROM_PROMPT)
        return comparison

    def reply(self, traced: TracedTool) -> Response:
        """Return a traced result as the function's own recording would have it, or raise `CannotWrite`."""
        try:
            body = wire.encoded({"result": to_data(self._typed(traced.result))})
        except CannotKeep as what:
            raise CannotWrite(f"would be {what}, which cannot be recorded") from None
        return Response(200, {"content-type": "application/json"}, [body])

    def _typed(self, result: Any) -> Any:
        kind = self._type_of("return")
        if kind is Any:
            return next(_readings(result))
        if kind is str and not isinstance(result, str):  # the tracer has parsed it
            return json.dumps(result, ensure_ascii=False)
        for reading in (*_readings(result), *_python_literal(result)):
            # The type is the app's, and so are its validators and whatever they raise.
            with contextlib.suppress(Exception):
                return TypeAdapter(kind).validate_json(json.dumps(reading))
        raise CannotWrite(f"cannot be read as {inspect.formatannotation(kind)}, which {self.name} returns")


def _plain(argument: Any) -> Any:
    """Return a recorded argument as the JSON that a model or a tracer would write for it."""
    try:
        return to_jsonable_python(from_data(argument, _no_gap), fallback=repr)
    except (CannotKeep, ValueError):
        return argument


def _no_gap(name: str) -> typing.NoReturn:
    raise CannotKeep(name)


def _readings(result: Any) -> Iterator[Any]:
    """Yield what a traced result may have been: the data that its text holds, and then itself."""
    if isinstance(result, str) and (data := load(result, _NO_JSON)) is not _NO_JSON:
        yield data
    yield result


def _python_literal(result: Any) -> list[Any]:
    """Some frameworks show the model `str(result)`."""
    try:
        return [ast.literal_eval(result)]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return []
