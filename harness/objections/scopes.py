"""Which of a module's names some code sets, and which it reads."""

import ast
import functools
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@functools.cache
def names_set_by(statement: ast.AST) -> frozenset[str]:
    """Return the names that a statement binds or may change, as `MASKS.append(...)` does."""
    names = set()
    for node in _in_its_scope(statement):
        if isinstance(node, _Definition):
            names.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            names.add(dotted_name(node).partition(".")[0])
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            owner, is_method, _ = dotted_name(node.value.func).partition(".")
            if is_method:
                names.add(owner)
    return frozenset(filter(None, names))  # in `a, b = ...`, the tuple itself has no name


def names_read_by(node: ast.AST) -> set[str]:
    """Return each name from outside that some code reads, as `name` or `name.attribute`."""
    if isinstance(node, ast.Name):
        return {node.id}
    names = set()
    for child in ast.iter_child_nodes(node):
        names |= names_read_by(child)
    if isinstance(node, ast.Attribute) and dotted_name(node.value) in names:
        return names - {dotted_name(node.value)} | {dotted_name(node)}
    own = _local_names(node)
    names = {name for name in names if name.partition(".")[0] not in own}
    if isinstance(node, Function | ast.Lambda):
        names |= names_read_by(node.args)  # a default may have its parameter's name
    return names


def _local_names(node: ast.AST) -> set[str]:
    if isinstance(node, _Comprehension):
        inside = [each for loop in node.generators for each in ast.walk(loop.target)]
    elif isinstance(node, ast.Lambda):
        inside = list(ast.walk(node.args))
    elif isinstance(node, Function):
        inside = [*ast.walk(node.args), *(each for line in node.body for each in _in_its_scope(line))]
    else:
        return set()
    names = {each.arg for each in inside if isinstance(each, ast.arg)}
    names |= {each.id for each in inside if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    return names.difference(*(each.names for each in inside if isinstance(each, ast.Global)))


def _in_its_scope(top: ast.AST) -> Iterator[ast.AST]:
    """Walk some code, without going into what has names of its own."""
    waiting = [top]
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, _Definition | ast.Lambda | _Comprehension):
            waiting += ast.iter_child_nodes(node)


def dotted_name(node: ast.AST) -> str:
    """Return `a.b` for that expression or for `a[0].b`, and nothing for one that starts with no name."""
    if isinstance(node, ast.Subscript):
        return dotted_name(node.value)
    if isinstance(node, ast.Attribute):
        owner = dotted_name(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
