"""Reads from a traceback which values an exception was about. It runs none of the app's code."""

import ast
import inspect
import linecache
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from types import FrameType, TracebackType
from typing import Any

UNKNOWN: Any = object()


@dataclass(frozen=True, slots=True)
class Site:
    """The expression that a frame was evaluating."""

    node: ast.AST
    frame: FrameType

    def value(self, node: ast.AST) -> Any:
        """Return the value of a name, or of a chain of plain look-ups on one. Otherwise UNKNOWN."""
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Name(id=name):
                return self.frame.f_locals.get(name, self.frame.f_globals.get(name, UNKNOWN))
            case ast.Attribute(value=owner, attr=name) if (held := self.value(owner)) is not UNKNOWN:
                found = inspect.getattr_static(held, name, UNKNOWN)
                return UNKNOWN if hasattr(type(found), "__get__") else found
            case ast.Subscript(value=owner, slice=index):
                held, key = self.value(owner), self.value(index)
                if type(held) is dict and isinstance(key, str | int):
                    return held.get(key, UNKNOWN)
                if type(held) is list and isinstance(key, int) and -len(held) <= key < len(held):
                    return held[key]
        return UNKNOWN


def steps(error: BaseException) -> list[TracebackType]:
    """Return the steps of an exception's traceback, outermost first."""
    found = []
    step = error.__traceback__
    while step is not None:
        found.append(step)
        step = step.tb_next
    return found


def site(step: TracebackType) -> Site | None:
    """Return the expression that a frame was evaluating, if its source can be read."""
    code = step.tb_frame.f_code
    position = next(islice(code.co_positions(), max(step.tb_lasti, 0) // 2, None), None)
    node = _expressions("".join(linecache.getlines(code.co_filename))).get(position)
    if isinstance(node, ast.For):
        node = node.iter
    return Site(node, step.tb_frame) if node else None


@lru_cache(maxsize=16)
def _expressions(source: str) -> dict[Any, ast.AST]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # the file changed after it was imported
        return {}
    return {
        (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset): node
        for node in ast.walk(tree)
        if isinstance(node, ast.expr | ast.stmt)
    }
