"""A suite's options as they are written at the base and now.

No baseline holds them, since adding a mask needs no `accept`, and the base's code may no longer run here.
So they are read from its source. An option whose value cannot be read counts as loosened if its code differs.
"""

import ast
import copy
import inspect
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from harness.baselines.baseline import Baseline
from harness.errors import UsageError
from harness.findings.thresholds import Thresholds
from harness.gate.manifest import CollectedSuite
from harness.objections.scopes import Function, names_set_by
from harness.objections.source import Code, Place, ProjectSource
from harness.objections.versions import Versions
from harness.report import display
from harness.suites.suite import suite

_OPTIONS = inspect.signature(suite).parameters
_UNREADABLE = object()
_DEEPEST_LIST = 6  # `ALL = ALL + [more]` names itself


class Declaration:
    """The code that declares one suite, on one side."""

    def __init__(self, source: ProjectSource, file: str, name: str) -> None:
        self._source = source
        self._keywords: list[Code] = []  # that the suite's decorator is given by name
        self._arguments: list[Code] = []  # of a wrapper round `harness.suite`, or as `**SHARED`
        self._functions: list[Code] = []  # the suite's own, without its decorators
        wrappers = []
        for place, definition in source.definitions(file, name) or source.statements(file):
            if isinstance(definition, Function):
                bare = copy.copy(definition)
                bare.decorator_list = []
                self._functions.append(Code(place, bare))
            for node in getattr(definition, "decorator_list", None) or [definition]:
                if not isinstance(node, ast.Call):
                    wrappers.append(Code(place, node))
                    continue
                wrappers.append(Code(place, node.func))
                self._keywords += [Code(place, each) for each in node.keywords if each.arg in _OPTIONS]
                others = [each.value for each in node.keywords if each.arg not in _OPTIONS]
                self._arguments += [Code(place, each) for each in (*node.args, *others)]
        self._indirect = source.with_all_it_uses([*wrappers, *self._arguments])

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

    def code(self, option: str) -> list[ast.AST]:
        """Return all the project's code that gives an option its value."""
        written = self.written(option)
        if not written:
            written = self._indirect
        elif self._value_of(written) is _UNREADABLE:
            written += self._arguments
        return [node for _, node in self._source.with_all_it_uses(written)]

    def value(self, option: str) -> Any:
        """Return an option's value where it is a literal or the default."""
        written = self.written(option)
        return self._value_of(written) if written else _OPTIONS[option].default

    def the_app(self) -> set[Place]:
        """Return all that the suite's function uses."""
        return {place for code in self._source.with_all_it_uses(self._functions) for place in code.places}

    def items(self, option: str) -> dict[str, Code]:
        """Return each thing that is given for an option such as `metrics`, by its text."""
        return {ast.unparse(item.node): item for code in self.written(option) for item in self._items(code)}

    def behind(self, items: Iterable[Code], but_for: set[Place]) -> dict[str, list[ast.AST]]:
        """Return the project's definitions that some items use, by name, but for some."""
        start, definitions = list(items), defaultdict(list)
        for _, node in self._source.with_all_it_uses(start, but_for)[len(start) :]:
            for name in names_set_by(node):
                definitions[name].append(node)
        return definitions

    def _items(self, code: Code, depth: int = 0) -> Iterator[Code]:
        """Yield the items of a list, also where it is named, or joined from others."""
        file, node = code
        parts: list[Code] = []
        if isinstance(node, ast.List | ast.Tuple):
            parts = [Code(file, each) for each in node.elts]
        elif isinstance(node, ast.Starred):
            parts = [Code(file, node.value)]
        elif isinstance(node, ast.BinOp):
            parts = [Code(file, node.left), Code(file, node.right)]
        elif isinstance(node, ast.Name | ast.Attribute | ast.Call) and depth < _DEEPEST_LIST:
            found = self._source.definitions(file, ast.unparse(node).removesuffix("()"))
            values = [Code(place, _value_in(each)) for place, each in found]
            if all(isinstance(value, ast.List | ast.Tuple | ast.BinOp) for _, value in values):
                parts = values
        if not parts:
            yield code
        for part in parts:
            yield from self._items(part, depth + 1)

    def _value_of(self, written: list[Code]) -> Any:
        try:
            [(file, node)] = written
            if isinstance(node, ast.Name | ast.Attribute):
                [(_, assignment)] = self._source.definitions(file, ast.unparse(node))
                node = getattr(assignment, "value", assignment)
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            return _UNREADABLE


class Declared:
    """One suite's declaration on both sides, and the values that its options have now."""

    def __init__(
        self,
        before: Declaration,
        after: Declaration,
        collected: CollectedSuite,
        edited_files: Collection[str],
    ) -> None:
        self._before, self._after, self._now = before, after, collected.options
        self._edited_files = edited_files

    def loosened(self) -> Iterator[str]:
        """Yield a sentence for each option under which the gate sees less."""
        yield from self._new_entries("mask", self._now.mask)
        yield from self._new_entries("tools", self._now.tools)
        if self._now.normalizes and self._differs("normalize"):
            yield "normalize= is new or edited, and may hide a change in the outputs."
        if self._now.score_degraded and self._differs("score_degraded"):
            yield "score_degraded= is now on, so a case is scored although a question went unanswered."
        yield from self._samples()
        yield from self._thresholds()

    def edited_in(self, option: str) -> list[str]:
        """Return what judged the app at the base, and is now gone or otherwise. A new item is no edit.

        What the app used too is left out, since a branch is there to change the app.
        """
        the_app = self._before.the_app()
        old_items, new_items = self._before.items(option), self._after.items(option)
        before = self._before.behind(old_items.values(), the_app)
        after = self._after.behind(new_items.values(), the_app)
        kept = self._after.behind((new_items[text] for text in old_items if text in new_items), the_app)
        edited = [
            name for name in before | kept if _texts(before.get(name, [])) != _texts(after.get(name, []))
        ]
        for text, (_, node) in old_items.items():
            # A bare name says nothing by itself where its definition, or the metric's name, is compared.
            is_bare = option == "metrics" and isinstance(node, ast.Name | ast.Attribute)
            if not is_bare and text not in new_items:
                edited.append(text)
        code = [*(node for _, node in old_items.values()), *chain(*before.values())]
        return list(dict.fromkeys([*edited, *self._edited_files_in(code)]))

    def _differs(self, option: str) -> bool:
        before, after = self._before.code(option), self._after.code(option)
        return _texts(before) != _texts(after) or bool(self._edited_files_in(before))

    def _edited_files_in(self, code: Iterable[ast.AST]) -> list[str]:
        """Return the branch's edited files whose names some code has, as that of a rubric."""
        endings = tuple("/" + text.lstrip("./") for text in _strings_in(code))
        return sorted(path for path in self._edited_files if f"/{path}".endswith(endings))

    def _new_entries(self, option: str, entries: list[str]) -> Iterator[str]:
        if not entries or not self._differs(option):
            return
        known = _strings_in(self._before.code(option) if self._before.written(option) else [])
        new = [entry for entry in entries if entry not in known]
        if new:
            yield f"New under its {option}=: {display.listed(new)}"

    def _samples(self) -> Iterator[str]:
        before = self._before.value("samples")
        if isinstance(before, int):
            if self._now.samples < before:
                yield f"samples= was lowered from {before} to {self._now.samples}."
        elif self._differs("samples"):
            yield f"samples= was edited, and is now {self._now.samples}."

    def _thresholds(self) -> Iterator[str]:
        try:
            before = asdict(Thresholds.of(self._before.value("thresholds")))
        except UsageError:
            if self._differs("thresholds"):
                yield "thresholds= was edited, and may now hide a finding."
            return
        for name, value in self._now.thresholds.items():
            if value > before[name]:
                yield f"The threshold {name} was raised from {before[name]:,} to {value:,}."


class Declarations:
    """Reads each file once on each side."""

    def __init__(self, root: Path, commit: str, import_folders: Sequence[str]) -> None:
        versions = Versions(root, commit)
        self._before = ProjectSource(versions.before, import_folders)
        self._after = ProjectSource(versions.now, import_folders)
        self._edited_files = versions.edited

    def of(self, baseline: Baseline, collected: CollectedSuite) -> Declared:
        """Return the declarations of a suite that has this baseline at the base."""
        # A suite's file may have moved with no accept, in which case the baseline names an older one.
        file = baseline.source
        if not self._before.definitions(file, baseline.suite) and self._before.statements(collected.source):
            file = collected.source
        before = Declaration(self._before, file, baseline.suite)
        after = Declaration(self._after, collected.source, baseline.suite)
        return Declared(before, after, collected, self._edited_files)


def _value_in(definition: ast.AST) -> ast.AST:
    """Return what an assignment gives, or a function that does nothing but return it."""
    if isinstance(definition, Function) and len(definition.body) == 1:
        definition = definition.body[0]
    return getattr(definition, "value", None) or definition


def _texts(nodes: Iterable[ast.AST]) -> set[str]:
    return set(map(ast.dump, nodes))


def _strings_in(code: Iterable[ast.AST]) -> set[str]:
    constants = (node.value for top in code for node in ast.walk(top) if isinstance(node, ast.Constant))
    return {constant for constant in constants if isinstance(constant, str)}
