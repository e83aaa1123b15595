"""Tells whether what a loaded module holds is what its file says now."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_PLAIN = (str, bytes, int, float, tuple, list, dict, set, frozenset)


def is_same(old: Any, new: Any) -> bool:
    """Return whether a value from before its module was reloaded does what the new one does."""
    if old is new:
        return True
    if type(old) is FunctionType and type(new) is FunctionType:
        if old.__globals__ is not new.__globals__ or old.__closure__:
            return False
        old, new = ((_without_lines(f.__code__), f.__defaults__, f.__kwdefaults__) for f in (old, new))
    try:
        return type(old) in _PLAIN and bool(old == new)
    except Exception:  # an item, such as an array, will not say
        return False


def differs_from_source(module: ModuleType, file: str) -> bool:
    """Return whether a module's functions or literal constants are others than its file has."""
    if type(getattr(module, "__loader__", None)) is not SourceFileLoader:  # it may have rewritten the code
        return False
    try:
        tree = ast.parse(Path(file).read_bytes())
        compiled = set(_nested(_without_lines(compile(tree, file, "exec", dont_inherit=True))))
    except (SyntaxError, ValueError):
        return True
    held = vars(module)
    members = [each for kind in held.values() if type(kind) is type for each in vars(kind).values()]
    for code in _code_of([*held.values(), *members]):
        if code.co_filename == file and _without_lines(code) not in compiled:
            return True
    return any(name not in held or not is_same(value, held[name]) for name, value in _constants(tree))


def _code_of(values: Iterable[Any]) -> Iterator[CodeType]:
    for value in values:
        while type(value) is FunctionType:
            yield value.__code__
            value = vars(value).get("__wrapped__")


def _constants(tree: ast.Module) -> Iterator[tuple[str, Any]]:
    """Yield each name that the file sets once, to a text or a number."""
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    times_set = Counter(name.id for name in names if not isinstance(name.ctx, ast.Load))
    for statement in tree.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(name)], value=ast.Constant(value))
                | ast.AnnAssign(target=ast.Name(name), value=ast.Constant(value))
            ) if times_set[name] == 1 and value is not None:
                yield name, value


def _without_lines(code: CodeType) -> CodeType:
    """Return code that is equal to the same code at another place in its file."""
    constants = tuple(_without_lines(each) if type(each) is CodeType else each for each in code.co_consts)
    return code.replace(co_firstlineno=1, co_linetable=b"", co_consts=constants)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if type(each) is CodeType:
            yield from _nested(each)
