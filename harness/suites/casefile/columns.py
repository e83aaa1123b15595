"""Turn raw cases into cases: which column is which, ids and tags."""

import re
from collections.abc import Sequence
from typing import Any

from harness.suites.case import Case
from harness.suites.casefile.labels import Reads, check_extra, check_input
from harness.suites.casefile.raw import Mistake, RawCase, folded, quoted

_TAG_SEPARATOR = re.compile(r"[,;|\n]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Columns:
    """Which columns hold the input and the label, under the names that the suite asked for."""

    def __init__(self, input: str | Sequence[str] | None, expected: str | None, reads: Reads) -> None:
        several = list(input) if isinstance(input, list | tuple) else []
        given = [*(("input", name) for name in several or [input]), ("expected", expected)]
        self._asked: list[tuple[str, str]] = []
        for role, name in given:
            if isinstance(name, str) and name.strip():
                self._asked.append((role, name))
            elif name is not None or (role == "input" and several):
                raise Mistake(f"{role}={quoted(name)} is not a name. Give the name of one column.")
        self._parts = set(map(folded, several))  # the columns of an input that is a dict
        self._input = None if several else folded(str(input or "input"))
        self._expected = folded(expected or "expected")
        self._is_input_named, self._reads = input is not None, reads
        self._roles = {"id", "tags", self._expected, *filter(None, [self._input])}
        self.names = self._roles | self._parts
        if self._expected in self._parts:
            raise Mistake(f"input= lists the label, {quoted(self._expected)}. Take it out of the list.")

    def cases(self, raw_cases: list[RawCase]) -> list[Case]:
        """Return a case for each raw one, or raise the first mistake in them."""
        present = _column_names(raw_cases)
        spelling = {name: folded(name) for name in present if folded(name) in self._roles}
        for role, name in self._asked:
            if folded(name) not in map(folded, present):
                listed = ", ".join(map(quoted, present[:20])) or "none"
                raise Mistake(f"{role}={name!r}, but there is no such column. The columns are: {listed}.")
        has_input = self._input in spelling.values()

        cases = []
        lines: dict[str, int] = {}
        for raw in raw_cases:
            case = self._case(raw, spelling, has_input)
            if case.id in lines:
                raise Mistake(
                    f"the id {quoted(case.id)} is also on line {lines[case.id]}. Give each case its own id.",
                    raw.line,
                )
            if case.id:
                lines[case.id] = raw.line
            cases.append(case)
        rest = [name for name in present if folded(name) not in self.names]
        label = self._expected if self._expected in spelling.values() else None
        if has_input or self._parts:
            check_extra(raw_cases, rest, label, self._reads, is_input_named=self._is_input_named)
        else:
            check_input(raw_cases, rest, label, self._reads)
        return cases

    def _case(self, raw: RawCase, spelling: dict[str, str], has_input: bool) -> Case:
        known: dict[str, Any] = {}
        rest: dict[str, Any] = {}
        for name, value in raw.fields.items():
            if name not in spelling:
                rest[name] = value
            elif spelling[name] in known:
                raise Mistake(f"{quoted(spelling[name])} is given twice. Keep one.", raw.line)
            else:
                known[spelling[name]] = value
        if has_input and self._input not in known:
            raise Mistake(f"this case has no {self._input!r}, though others do. Add it.", raw.line)
        if has_input:
            input = known[str(self._input)]
        elif self._parts:
            input = {name: value for name, value in raw.fields.items() if folded(name) in self._parts}
            rest = {name: value for name, value in rest.items() if name not in input}
        else:
            input, rest = rest, {}
        if not has_input and not input:
            raise Mistake("this case has no input. Add a column named 'input'.", raw.line)
        expected = known.get(self._expected)
        if raw.from_table:
            expected = _expected_cell(expected or "")
            if input == "" and expected is None:
                raise Mistake(
                    "this row has no input and no expected value. Fill one in, or, if it is a total or a "
                    "note, delete it.",
                    raw.line,
                )
        return Case(
            id=_label(known.get("id"), "id", raw.line),
            input=input,
            expected=expected,
            tags=_tags(known.get("tags"), raw.line),
            extra=rest,
        )


def _column_names(raw_cases: list[RawCase]) -> list[str]:
    names: dict[str, Any] = {}
    for raw in raw_cases:
        if not isinstance(raw.fields, dict):
            raise Mistake(
                f'{quoted(raw.fields)} is not a case. Write each as {{"input": ..., "expected": ...}}.',
                raw.line,
            )
        names.update(raw.fields)
    return list(names)


def _expected_cell(cell: str) -> str | None:
    """A spreadsheet does not show the spaces around a label, and they would fail every comparison."""
    return (cell if "\n" in cell else cell.strip()) or None


def _label(value: Any, what: str, line: int) -> str:
    if value is None:
        return ""
    if type(value) not in (str, int):
        raise Mistake(f"the {what} {quoted(value)} is not text. Write it as a string, in quotes.", line)
    label = str(value).strip()
    if _CONTROL.search(label):
        raise Mistake(f"the {what} {quoted(label)} holds a line break or control character. Remove it.", line)
    return label


def _tags(value: Any, line: int) -> tuple[str, ...]:
    if value is None:
        return ()
    if isinstance(value, str):
        value = _TAG_SEPARATOR.split(value)
    labels = (_label(tag, "tag", line) for tag in (value if isinstance(value, list) else [value]))
    return tuple(dict.fromkeys(filter(None, labels)))
