"""A suite's options as they are written at the base and now.

No baseline holds them, since adding a mask needs no `accept`, and the base's code may no longer run here.
So they are read from its source. An option whose value cannot be read counts as loosened if its code differs.
"""

import ast
import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path

from harness.baselines.baseline import Baseline
from harness.errors import UsageError
from harness.findings.thresholds import Thresholds
from harness.gate.manifest import CollectedSuite
from harness.objections.declaration import Declaration
from harness.objections.source import ProjectSource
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
                edited.append(_shown(node))
        code = [*(node for _, node in old_items.values()), *chain(*before.values())]
        return list(dict.fromkeys([*edited, *self._edited_files_in(code)]))

    def _differs(self, option: str) -> bool:
        before, after = self._before.code(option), self._after.code(option)
        return _texts(before) != _texts(after) or bool(self._edited_files_in(before))

    def _edited_files_in(self, code: Iterable[ast.AST]) -> list[str]:
        """Return the branch's edited files whose names some code has, as that of a rubric."""
        strings = {text for node in code for text in _strings_in(node)}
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


def _texts(nodes: Iterable[ast.AST]) -> list[str]:
    """Return code in the order of its use, since two files may swap the values of one name."""
    return list(map(_text_of, nodes))


# A project's suites share most of their code, and no node changes once its file is read.
_text_of = functools.cache(ast.dump)


@functools.cache
def _strings_in(top: ast.AST) -> frozenset[str]:
    constants = (node.value for node in ast.walk(top) if isinstance(node, ast.Constant))
    return frozenset(constant for constant in constants if isinstance(constant, str))
