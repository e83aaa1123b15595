"""The code that declares a suite, and what it gives for each option."""

import ast
import copy
import inspect
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from harness.objections.scopes import Function, dotted_name, names_read_by
from harness.objections.source import Code, Place, ProjectSource
from harness.suites.suite import suite

_OPTIONS = inspect.signature(suite).parameters
_UNREADABLE = object()
_DEEPEST_LIST = 6  # `ALL = ALL + [more]` names itself


class Declaration:
    """The code that declares one suite, on one side."""

    def __init__(self, source: ProjectSource, file: str, name: str) -> None:
        self.source = source
        self._keywords: list[Code] = []  # that the suite's decorator is given by name
        self._arguments: list[Code] = []  # of a wrapper round `harness.suite`, or as `**SHARED`
        self._functions: list[Code] = []  # the suite's own without its decorators, and its fixtures
        self._wrappers: list[Code] = []
        for place, definition in source.definitions(file, name) or source.statements(file):
            if isinstance(definition, Function):
                bare = copy.copy(definition)
                bare.decorator_list = []
                self._functions += [Code(place, bare), *_fixtures(source, place, definition)]
            for node in getattr(definition, "decorator_list", None) or [definition]:
                if not isinstance(node, ast.Call):
                    self._wrappers.append(Code(place, node))
                    continue
                self._wrappers.append(Code(place, node.func))
                self._keywords += [Code(place, each) for each in node.keywords if each.arg in _OPTIONS]
                others = [each.value for each in node.keywords if each.arg not in _OPTIONS]
                self._arguments += [Code(place, each) for each in (*node.args, *others)]
        self._indirect = source.with_all_it_uses([*self._wrappers, *self._arguments])

    def written(self, option: str) -> list[Code]:
        """Return each expression that is given for an option, as a keyword or under its name in a dict."""
        indirect = [Code(file, node) for file, top in self._indirect for node in ast.walk(top)]
        found = []
        for file, node in (*self._keywords, *indirect):
            if isinstance(node, ast.keyword) and node.arg == option:
                found.append(Code(file, node.value))
            elif isinstance(node, ast.Dict):
                pairs = zip(node.keys, node.values, strict=True)
                found += [Code(file, value) for key, value in pairs if getattr(key, "value", 0) == option]
        return list(dict.fromkeys(found))

    def code(self, option: str) -> list[Code]:
        """Return the code that gives an option its value, with a wrapper's where that may play a part."""
        code = self.written(option)
        if not self._is_direct(option):
            code += self._indirect
        return code

    def _is_direct(self, option: str) -> bool:
        is_named = any(getattr(node, "arg", None) == option for _, node in self._keywords)
        return is_named and len(self.written(option)) == 1

    def literals(self, option: str) -> list[Any]:
        """Return those of an option's items that are written out."""
        return [self._value_of([item]) for item in self.items(option)]

    def value(self, option: str) -> Any:
        """Return an option's value where it is a literal or the default."""
        written = self.written(option)
        return self._value_of(written) if written else _OPTIONS[option].default

    def the_app(self) -> set[Place]:
        """Return all that the suite's function uses."""
        return {place for code in self.source.with_all_it_uses(self._functions) for place in code.places}

    def items(self, option: str) -> list[Code]:
        """Return each thing that is given for an option such as `metrics`."""
        given = self.written(option)
        if not self._is_direct(option) and any(map(self._reads_a_local, given)):
            given += [*self._wrappers, *self._arguments]
        return [item for code in given for item in self._items(code)]

    def _reads_a_local(self, code: Code) -> bool:
        """Return whether it may come from a wrapper's parameter, or from one of its variables."""
        names = (name for name in names_read_by(code.node) if "." not in name)
        return any(not self.source.definitions(code.file, name) for name in names)

    def _items(self, code: Code, depth: int = 0) -> Iterator[Code]:
        """Yield the items of a list, also where it is named, or joined from others."""
        file, node = code
        parts: list[Code] | None = None
        if isinstance(node, ast.List | ast.Tuple):
            parts = [Code(file, each) for each in node.elts]
        elif isinstance(node, ast.Starred):
            parts = [Code(file, node.value)]
        elif isinstance(node, ast.BinOp) and any(isinstance(each, ast.List) for each in ast.walk(node)):
            parts = [Code(file, node.left), Code(file, node.right)]
        elif depth < _DEEPEST_LIST:
            parts = self._lists_named_by(code)
        if parts is None:
            yield code
        for part in parts or ():
            yield from self._items(part, depth + 1)

    def _lists_named_by(self, code: Code) -> list[Code] | None:
        """Return the lists that a name is set to, or that a call does nothing but return."""
        file, node = code
        is_call = isinstance(node, ast.Call) and not (node.args or node.keywords)
        named = getattr(node, "func", node) if is_call else node
        if isinstance(named, ast.Subscript):
            return None
        lists = []
        for place, definition in self.source.definitions(file, dotted_name(named)):
            if is_call and isinstance(definition, Function) and len(definition.body) == 1:
                definition = definition.body[0]
            value = getattr(definition, "value", None)
            if not isinstance(value, ast.List | ast.Tuple | ast.BinOp):
                return None
            lists.append(Code(place, value))
        return lists or None

    def _value_of(self, written: list[Code]) -> Any:
        try:
            [(file, node)] = written
            if isinstance(node, ast.Name | ast.Attribute):
                [(_, assignment)] = self.source.definitions(file, dotted_name(node))
                node = getattr(assignment, "value", assignment)
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            return _UNREADABLE


def _fixtures(source: ProjectSource, file: str, function: Function) -> Iterator[Code]:
    """Yield what a function's parameters name, in its own file or a conftest.py above it."""
    files = [file, *((folder / "conftest.py").as_posix() for folder in PurePosixPath(file).parents)]
    for parameter in [*function.args.args[1:], *function.args.kwonlyargs]:
        for place in files:
            yield from source.definitions(place, parameter.arg)
