"""Code as text that differs only where what it does may differ."""

import ast
import copy
from typing import Any

# A baseline holds these options of `metric(...)`, and they are compared there.
_LIMITS = ("floor", "ceiling", "cutoff", "better")


def essentials(node: ast.AST) -> str:
    """Return code without its layout, comments and docstrings, a function's types, and a metric's limits."""
    left = _Stripper().visit(copy.deepcopy(node))
    return ast.dump(left) if left else ""


class _Stripper(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> Any:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> Any:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Any:
        node.returns = None
        return self.generic_visit(node)

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> Any:
        return self.visit_FunctionDef(node)

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        if getattr(node.func, "attr", getattr(node.func, "id", "")) != "metric":
            return node
        node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _LIMITS]
        if node.keywords or len(node.args) > 1:
            return node
        return node.args[0] if node.args else None
