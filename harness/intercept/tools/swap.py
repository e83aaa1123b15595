"""Takes a function over in place, by its code, so that every reference to it leads to us."""

import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

_HANDLER = "<handler>"


def copy_of(function: FunctionType) -> FunctionType:
    """Return a function that goes on doing what this one does now."""
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def swap(function: FunctionType, handler: Callable[[tuple[Any, ...], dict[str, Any]], Any]) -> None:
    """Have the function return `handler(arguments, keywords)`, awaited if it is async.

    Its parameters, name and place stay, since libraries make a tool's schema from those.
    """
    code = function.__code__
    parameters = [
        each.replace(default=each.empty) for each in inspect.signature(copy_of(function)).parameters.values()
    ]
    arguments, keywords = "", ""
    for each in parameters:
        if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD):
            keywords += f"**{each.name}," if each.kind is each.VAR_KEYWORD else f"{each.name!r}: {each.name},"
        else:
            arguments += f"{each},"
    define, wait = ("async def", "await") if code.co_flags & inspect.CO_COROUTINE else ("def", "")
    cells = ", ".join(code.co_freevars)  # new code must have as many as the old
    source = (
        f"def outer({cells}):\n"
        f" {define} stub{inspect.Signature(parameters)}: {f'nonlocal {cells};' if cells else ''}"
        f" return {wait} {_HANDLER!r}.__call__(({arguments}), {{{keywords}}})"
    )
    stub = _inner(_inner(compile(source, code.co_filename, "exec")))
    function.__code__ = stub.replace(
        # As a constant, the handler needs no name in the app's module.
        co_consts=tuple(handler if each == _HANDLER else each for each in stub.co_consts),
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=code.co_firstlineno,
    )


def _inner(code: CodeType) -> CodeType:
    return next(each for each in code.co_consts if isinstance(each, CodeType))
