"""A suite's options as they are written at the base and now.

No baseline holds them, since adding a mask needs no `accept`, and the base's code may no longer run here.
So they are read from its source. An option whose value cannot be read counts as loosened if its code differs.
"""

import ast
import copy
import inspect
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from harness.baselines.baseline import Baseline
from harness.errors import UsageError
from harness.findings.thresholds import Thresholds
from harness.gate.git import file_at
from harness.gate.manifest import CollectedSuite
from harness.objections.source import Code, ProjectSource
from harness.report import display
from harness.suites.suite import suite

_OPTIONS = inspect.signature(suite).parameters
# A baseline holds these, and they are compared there.
_STORED_OPTIONS = ("floor", "ceiling", "cutoff", "better")
_UNREADABLE = object()


class Declaration:
    """The code that declares one suite, on one side."""

    def __init__(self, source: ProjectSource, file: str, name: str) -> None:
        self._source = source
        self._keywords: list[Code] = []  # that the suite's decorator is given by name
        self._arguments: list[Code] = []  # of a wrapper round `harness.suite`, or as `**SHARED`
        wrappers = []
        for place, definition in source.definitions(file, name) or source.statements(file):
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

    def metrics(self) -> set[str]:
        """Return the pieces of code that score, without their limits. Another metric only adds pieces."""
        pieces: set[str] = set()
        for _, node in self._source.with_all_it_uses(self.written("metrics")):
            listed = node.value if isinstance(node, ast.Assign | ast.AnnAssign) else node
            for part in listed.elts if isinstance(listed, ast.List | ast.Tuple) else [node]:
                pieces.add(ast.dump(_WithoutLimits().visit(copy.deepcopy(part))))
        return pieces

    def _value_of(self, written: list[Code]) -> Any:
        try:
            [(file, node)] = written
            if isinstance(node, ast.Name):
                [(_, assignment)] = self._source.definitions(file, node.id)
                node = getattr(assignment, "value", assignment)
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            return _UNREADABLE


class _WithoutLimits(ast.NodeTransformer):
    """Takes from `metric(...)` the options that score nothing, and the call itself if no other is left."""

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        if getattr(node.func, "attr", getattr(node.func, "id", "")) != "metric":
            return node
        node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _STORED_OPTIONS]
        if node.keywords or len(node.args) > 1:
            return node
        return node.args[0] if node.args else None


class Declared:
    """One suite's declaration on both sides, and the values that its options have now."""

    def __init__(self, before: Declaration, after: Declaration, collected: CollectedSuite) -> None:
        self._before, self._after, self._now = before, after, collected.options

    def loosened(self) -> Iterator[str]:
        """Yield a sentence for each option under which the gate sees less."""
        yield from self._masks()
        if self._now.normalizes and self._differs("normalize"):
            yield "normalize= is new or edited, and may hide a change in the outputs."
        if self._now.score_degraded and self._differs("score_degraded"):
            yield "score_degraded= is now on, so a case is scored although a question went unanswered."
        yield from self._samples()
        yield from self._thresholds()

    def has_edited_metrics(self) -> bool:
        """Return whether any code that scored at the base is gone or otherwise."""
        return not self._before.metrics() <= self._after.metrics()

    def _differs(self, option: str) -> bool:
        return _texts(self._before.code(option)) != _texts(self._after.code(option))

    def _masks(self) -> Iterator[str]:
        if not self._now.mask or not self._differs("mask"):
            return
        nodes = self._before.code("mask") if self._before.written("mask") else []
        known = [node.value for top in nodes for node in ast.walk(top) if isinstance(node, ast.Constant)]
        new = [pattern for pattern in self._now.mask if pattern not in known]
        if new:
            yield f"New under its mask=: {display.listed(new)}"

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

    def __init__(self, root: Path, commit: str) -> None:
        self._before = ProjectSource(partial(file_at, root, commit))
        self._after = ProjectSource(lambda file: _file_on_disk(root / file))

    def of(self, baseline: Baseline, collected: CollectedSuite) -> Declared:
        """Return the declarations of a suite that has this baseline at the base."""
        # A suite's file may have moved with no accept, in which case the baseline names an older one.
        file = baseline.source
        if not self._before.definitions(file, baseline.suite) and self._before.statements(collected.source):
            file = collected.source
        before = Declaration(self._before, file, baseline.suite)
        return Declared(before, Declaration(self._after, collected.source, baseline.suite), collected)


def _file_on_disk(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _texts(nodes: Iterable[ast.AST]) -> set[str]:
    """Return code without its layout, its comments and its place."""
    return set(map(ast.dump, nodes))
