"""Python without what makes no difference to a score, so that two versions can be compared."""

import ast
from typing import Any

# A baseline holds these options of `metric(...)`, and they are compared there.
_LIMITS = ("floor", "ceiling", "cutoff", "better")


def essentials(content: bytes) -> ast.Module:
    """Return a file's code without its docstrings, its functions' types, and its metrics' limits."""
    tree = ast.parse(content)
    _Stripper().visit(tree)
    return tree


def _is_metric(node: ast.AST) -> bool:
    return getattr(node, "attr", getattr(node, "id", "")) == "metric"


class _Stripper(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> Any:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> Any:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Any:
        node.returns = None
        self.generic_visit(node)
        node.decorator_list = [each for each in node.decorator_list if not _is_metric(each)]
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> Any:
        return self.visit_FunctionDef(node)

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        if not _is_metric(node.func):
            return node
        node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _LIMITS]
        if node.keywords or len(node.args) > 1:
            return node
        return node.args[0] if node.args else node.func
