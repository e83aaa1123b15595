"""Scorers that were written for other tools: how they are called, and how their results are read."""

import inspect
import math
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from harness.errors import UsageError
from harness.suites.case import Case

_SCORES = ("score", "value", "pass")
_REASONS = ("explanation", "reason", "rationale", "reasoning", "comment")
_ARGUMENTS = ("input", "output", "expected")
_ABSENT = object()


def taking_case_and_output(function: Callable[..., Any], name: str) -> Callable[[Case, Any], Any]:
    """Return a metric as a function of `(case, output)`. One that takes `output` and `expected` gets them."""
    if isinstance(function, type) and "__call__" in dir(function):
        raise UsageError(f"the metric {name} is a class. Give an instance: {function.__name__}().")
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-in functions have none
        return function
    names = list(signature.parameters)
    if {"output", "expected"} <= set(names) and names[0] in _ARGUMENTS:
        takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
        fixed = getattr(function, "keywords", ())  # by functools.partial
        wanted = [each for each in _ARGUMENTS if (takes_any or each in names) and each not in fixed]

        def by_name(case: Case, output: Any) -> Any:
            given = {"input": case.input, "output": output, "expected": case.expected}
            return function(**{each: given[each] for each in wanted})

        if _binds(signature, **dict.fromkeys(wanted)):
            return by_name
    elif _binds(signature, None, None) and names[0] not in ("output", "outputs") and "case" not in names[1:2]:
        return function
    raise UsageError(
        f"the metric {name} takes ({', '.join(names)}). It must take (case, output), in that order, or else "
        "output, expected and perhaps input, by those names. Call it from a function of (case, output)."
    )


def _binds(signature: inspect.Signature, *arguments: Any, **keywords: Any) -> bool:
    try:
        signature.bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def read_result(result: Any) -> tuple[float | None, str | None]:
    """Return the score and the reason in what a metric gave. Raises `UsageError` if it failed."""
    if result is None or isinstance(result, int | float):
        return _number(result, "it gave"), _reason(result) if hasattr(result, "reason") else None
    if error := _field(result, "error", None):
        words = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else error
        raise UsageError(f"its result has an error: {words}")
    if hasattr(result, "__float__"):
        return _number(result, "it gave"), _reason(result)
    for name in () if isinstance(result, Enum) else _SCORES:  # an Enum's value may be a mere serial number
        if (score := _field(result, name, _ABSENT)) is not _ABSENT:
            return _number(score, f"its result's {name} is"), _reason(result)
    raise UsageError(
        f"it gave {repr(result)[:80]}, which is not a bool, a finite number, None, "
        "or a dict or an object with a score"
    )


def _field(result: Any, name: str, default: Any) -> Any:
    return result.get(name, default) if isinstance(result, Mapping) else getattr(result, name, default)


def _number(value: Any, lead: str) -> float | None:
    if value is not None and not (hasattr(value, "__float__") and math.isfinite(value)):
        raise UsageError(f"{lead} {repr(value)[:80]}, which is not a bool, a finite number or None")
    return value if value is None or isinstance(value, float) else float(value)


def _reason(result: Any) -> str | None:
    holders = (result, _field(result, "metadata", None))
    reason = next((found for each in holders for name in _REASONS if (found := _field(each, name, ""))), "")
    return ("\n".join(map(str, reason)) if isinstance(reason, list) else str(reason)) or None
