"""Finds the functions behind a name in `tools=`, whatever decorators have made of them."""

import difflib
import gc
import importlib
import inspect
import re
import sys
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from harness.errors import UsageError

_NAME = re.compile(r"(\w+(?:\.\w+)*):(\w+(?:\.\w+)*)")
_YIELDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


@dataclass(frozen=True)
class Tool:
    """A name, and each function through which a call to it may come in: a registry may hold any."""

    name: str
    functions: list[FunctionType]
    is_method: bool
    module: str
    spec: object  # the module's, which a new import or a reload replaces

    @property
    def is_stale(self) -> bool:
        """Whether its module has been imported anew, and so has other functions."""
        return getattr(sys.modules.get(self.module), "__spec__", self.spec) is not self.spec


def find_tool(name: str) -> Tool:
    """Import the tool's module and find it there, or raise `UsageError`."""
    if not (parts := _NAME.fullmatch(name)):
        raise UsageError('Write it as "module:function" or "module:Class.method", as in "shop.db:lookup".')
    module, path = _imported(parts[1]), parts[2]
    owner: Any = None
    found: Any = module
    for part in path.split("."):
        owner = found
        try:
            found = getattr(owner, part)
        except AttributeError:
            close = difflib.get_close_matches(part, dir(owner), 1)
            fix = f"Did you mean {close[0]}?" if close else "Name a function that is defined there."
            raise UsageError(f"{getattr(owner, '__name__', module.__name__)} has no {part}. {fix}") from None
    functions = [] if isinstance(found, type) else _layers(found)
    if not any(each.__code__.co_qualname == path for each in functions):
        functions += _defined_as(module, path)
    if not functions:
        raise UsageError(
            f"It is a {type(found).__name__}, and no function is defined under that name in that module. "
            "Name a function or a method that is written in Python, where its `def` stands."
        )
    flags = functions[-1].__code__.co_flags
    if flags & _YIELDS:
        raise UsageError(
            "It is a generator, which runs piece by piece as it is read. Name a function that returns a list."
        )
    # A plain wrapper of an async function returns before the work is done.
    kind = _YIELDS | inspect.CO_COROUTINE
    functions = [each for each in functions if each.__code__.co_flags & kind == flags & kind]
    is_method = inspect.ismethod(found) or (
        isinstance(owner, type) and not isinstance(inspect.getattr_static(owner, part, None), staticmethod)
    )
    return Tool(name, functions, is_method, module.__name__, module.__spec__)


def _imported(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise UsageError(
            f"Importing {name} failed ({type(error).__name__}: {error}). Name it as the app imports it."
        ) from None


def _layers(found: Any) -> list[FunctionType]:
    """A function and those that it wraps, outermost first."""
    chain: list[Any] = []
    while found is not None and not any(found is each for each in chain) and len(chain) < 100:
        chain.append(found := found.__func__ if inspect.ismethod(found) else found)
        found = getattr(found, "__wrapped__", None)
    return [each for each in chain if type(each) is FunctionType]


def _defined_as(module: ModuleType, path: str) -> list[FunctionType]:
    """A decorator may keep the function anywhere, but the function still refers to its module."""
    functions = (each for each in gc.get_referrers(vars(module)) if type(each) is FunctionType)
    return [each for each in functions if each.__code__.co_qualname == path]
