"""A suite's options as they are written at the base and now.

No baseline holds them, since adding a mask needs no `accept`, and the base's code may no longer run here.
So they are read from its source. An option whose value cannot be read counts as loosened if its code differs.
"""

import ast
import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from harness.baselines.baseline import Baseline
from harness.errors import UsageError
from harness.findings.thresholds import Thresholds
from harness.gate.manifest import CollectedSuite
from harness.objections.declaration import Declaration
from harness.objections.edits import Edits, texts
from harness.objections.scopes import dotted_name
from harness.objections.source import Code, Place, ProjectSource
from harness.objections.versions import Versions
from harness.report import display

_LEADING_DOTS = re.compile(r"^(\.{0,2}/)+")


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
        self._edits = Edits(before.source, after.source)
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
        if not self._differs(option):  # so the app's own code, which may be large, need not be read
            return []
        edits = replace(self._edits, but_for=self._before.the_app())
        old_items, new_items = self._before.items(option), self._after.items(option)
        edited = []
        for old in old_items:
            successors = (new for new in new_items if _known_as(new, option) == _known_as(old, option))
            edits_to_each = [edits.behind([(old, new)]) for new in successors]
            if all(edits_to_each):
                edited += edits_to_each[0] if edits_to_each else [_shown(old.node)]
        return list(dict.fromkeys([*edited, *self._edited_files_in(old_items, edits.but_for)]))

    def _differs(self, option: str) -> bool:
        before, after = self._before.code(option), self._after.code(option)
        if texts(before) != texts(after):
            return True
        return bool(self._edits.behind(zip(before, after, strict=True)) or self._edited_files_in(before))

    def _edited_files_in(self, code: Iterable[Code], but_for: Collection[Place] = ()) -> list[str]:
        """Return the branch's edited files that are named in or behind some code, as a rubric's is."""
        used = self._before.source.with_all_it_uses(code, but_for)
        strings = {text for _, node in used for text in _strings_in(node)}
        endings = tuple("/" + _LEADING_DOTS.sub("", text) for text in strings)
        return sorted(path for path in self._edited_files if f"/{path}".endswith(endings))

    def _new_entries(self, option: str, entries: list[str]) -> Iterator[str]:
        if not entries or not self._differs(option):
            return
        known = self._before.literals(option)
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


def _shown(node: ast.AST) -> str:
    try:
        return ast.unparse(node)
    except ValueError:  # Python 3.11 cannot write every f-string that it reads
        return "one of its items"


def _known_as(item: Code, option: str) -> str:
    """Return what finds an item on the other side. A metric `m` may have moved, and be `metrics.m` there."""
    is_a_name = all(isinstance(node, ast.Name | ast.Attribute | ast.Load) for node in ast.walk(item.node))
    if option == "metrics" and is_a_name:
        return dotted_name(item.node).rpartition(".")[2]
    return ast.dump(item.node)


@functools.cache
def _strings_in(top: ast.AST) -> frozenset[str]:
    constants = (node.value for node in ast.walk(top) if isinstance(node, ast.Constant))
    return frozenset(constant for constant in constants if isinstance(constant, str))
