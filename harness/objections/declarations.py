"""A suite's options as they are written at the base and now.

No baseline holds them, since adding a mask needs no `accept`, and the base's code may no longer run here.
So they are read from its source. An option whose value cannot be read counts as loosened if its code differs.
"""

import ast
import inspect
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from harness.baselines.baseline import Baseline
from harness.errors import UsageError
from harness.findings.thresholds import Thresholds
from harness.gate.git import edited_since, file_at, is_for_git
from harness.gate.manifest import CollectedSuite
from harness.objections.essentials import essentials
from harness.objections.source import Code, ProjectSource, names_set_by
from harness.report import display
from harness.suites.suite import suite

_OPTIONS = inspect.signature(suite).parameters
_UNREADABLE = object()
_DEEPEST_LIST = 6  # `ALL = ALL + [more]` names itself


class Checks(NamedTuple):
    """What is given for an option, item by item, and the project's definitions behind it by name."""

    items: list[ast.AST]
    definitions: dict[str, list[ast.AST]]


class Declaration:
    """The code that declares one suite, on one side."""

    def __init__(self, source: ProjectSource, file: str, name: str) -> None:
        self._source = source
        self._keywords: list[Code] = []  # that the suite's decorator is given by name
        self._arguments: list[Code] = []  # of a wrapper round `harness.suite`, or as `**SHARED`
        self._body: list[Code] = []
        wrappers = []
        for place, definition in source.definitions(file, name) or source.statements(file):
            if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
                self._body += [Code(place, statement) for statement in definition.body]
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

    def names_of_the_app(self) -> set[str]:
        """Return the names of all that the suite's function uses."""
        used = self._source.with_all_it_uses(self._body)[len(self._body) :]
        return {name for _, node in used for name in names_set_by(node)}

    def checks(self, option: str, but_for: set[str]) -> Checks:
        """Return the code of an option that judges the app, such as `metrics`, but for some names."""
        items = list(dict.fromkeys(item for code in self.written(option) for item in self._items(code)))
        checks = Checks([node for _, node in items], defaultdict(list))
        for _, node in self._source.with_all_it_uses(items, but_for)[len(items) :]:
            for name in names_set_by(node):
                checks.definitions[name].append(node)
        return checks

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
        elif isinstance(node, ast.Name | ast.Attribute) and depth < _DEEPEST_LIST:
            found = self._source.definitions(file, ast.unparse(node))
            values = [Code(place, getattr(each, "value", each)) for place, each in found]
            if all(isinstance(value, ast.List | ast.Tuple | ast.BinOp) for _, value in values):
                parts = values
        if not parts:
            yield code
        for part in parts:
            yield from self._items(part, depth + 1)

    def _value_of(self, written: list[Code]) -> Any:
        try:
            [(file, node)] = written
            if isinstance(node, ast.Name):
                [(_, assignment)] = self._source.definitions(file, node.id)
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
        of_the_app = self._before.names_of_the_app()
        before, after = (side.checks(option, of_the_app) for side in (self._before, self._after))
        edited = [
            name
            for name, nodes in before.definitions.items()
            if _texts(nodes) != _texts(after.definitions.get(name, []))
        ]
        present = _texts(after.items)
        for item in before.items:
            # A bare name says nothing by itself where its definition, or the metric's name, is compared.
            is_bare = option == "metrics" and essentials(item).startswith(("Name(", "Attribute("))
            if not is_bare and essentials(item) not in present:
                edited.append(ast.unparse(item))
        return edited + self._edited_files_in([*before.items, *chain(*before.definitions.values())])

    def _differs(self, option: str) -> bool:
        before, after = self._before.code(option), self._after.code(option)
        return _texts(before) != _texts(after) or bool(self._edited_files_in(before))

    def _edited_files_in(self, code: Iterable[ast.AST]) -> list[str]:
        """Return the branch's edited files whose names some code has, as that of a rubric."""
        named = {PurePosixPath(text).name for text in _strings_in(code)}
        return [path for path in self._edited_files if PurePosixPath(path).name in named]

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
        self._before = ProjectSource(partial(file_at, root, commit), import_folders)
        self._after = ProjectSource(partial(_file_on_disk, root), import_folders)
        self._edited_files = edited_since(root, commit)

    def of(self, baseline: Baseline, collected: CollectedSuite) -> Declared:
        """Return the declarations of a suite that has this baseline at the base."""
        # A suite's file may have moved with no accept, in which case the baseline names an older one.
        file = baseline.source
        if not self._before.definitions(file, baseline.suite) and self._before.statements(collected.source):
            file = collected.source
        before = Declaration(self._before, file, baseline.suite)
        after = Declaration(self._after, collected.source, baseline.suite)
        return Declared(before, after, collected, self._edited_files)


def _file_on_disk(root: Path, file: str) -> bytes | None:
    """One that git would not commit is at no base, so it is a library's."""
    path = root / file
    return path.read_bytes() if path.is_file() and is_for_git(root, file) else None


def _texts(nodes: Iterable[ast.AST]) -> set[str]:
    return set(map(essentials, nodes))


def _strings_in(code: Iterable[ast.AST]) -> set[str]:
    constants = (node.value for top in code for node in ast.walk(top) if isinstance(node, ast.Constant))
    return {constant for constant in constants if isinstance(constant, str)}
