"""Adding traces' cases to a JSON Lines case file, a line at a time."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.files import replacing, sweep_drafts
from harness.suites.casefile import read_cases
from harness.suites.casefile.from_json import read_json_lines
from harness.suites.casefile.raw import MAX_BYTES, MAX_CASES, Mistake, folded
from harness.suites.outputs.plain import digest
from harness.traces.model import Trace

ORIGIN = "trace"  # the column that says where a case came from, and what production answered
_SUFFIXES = (".jsonl", ".ndjson")


class CaseFile:
    """A case file, with the ids and the inputs that it has."""

    def __init__(self, path: Path, shown: str, input_column: Any) -> None:
        """`input_column` is what the suite gives as `input=`. Raises `UsageError` if no case can be added."""
        self._path, self.shown = path, shown
        if path.suffix.lower() not in _SUFFIXES:
            raise UsageError(
                f"Cases are added only to JSON Lines, and {shown} is not that. Convert it to .jsonl, or give "
                "the traces a suite of their own with another --suite."
            )
        if not isinstance(input_column, str | None):
            raise UsageError(
                f"The suite's input is made of several columns of {shown}, and a trace has one. Give the "
                "traces a suite of their own with another --suite."
            )
        self._column = input_column or "input"
        self.ids: set[str] = set()
        self.inputs: set[str] = set()  # digests
        self._count = 0
        for number, _, fields in self._lines():
            if fields is not None:
                self._note(number, {folded(name): value for name, value in fields.items()})

    def _note(self, number: int, fields: dict[str, Any]) -> None:
        if folded(self._column) not in fields:
            raise UsageError(
                f"{self.shown}, line {number}: this case has no {self._column!r}, so a trace's case would "
                "not fit beside it. Give the traces a suite of their own with another --suite."
            )
        self._count += 1
        self.ids.add(str(fields.get("id")))
        self.inputs.add(digest(fields[folded(self._column)]))

    def _lines(self) -> Iterator[tuple[int, bytes, dict[str, Any] | None]]:
        """Yield each line with its number and, unless it is blank, its case."""
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    cases = [raw.fields for raw in read_json_lines(line.decode("utf-8-sig"))]
                except (Mistake, UnicodeDecodeError):
                    cases = [None]
                if not all(isinstance(case, dict) for case in cases):
                    read_cases(self._path, shown=self.shown)  # it has the words for each mistake
                    raise UsageError(f"{self.shown}, line {number}: write one case on each line.")
                yield number, line, next(iter(cases), None)

    def line_for(self, case: str, trace: Trace, findings: Iterable[str]) -> bytes:
        """Return a trace's case as a line, or raise `UsageError` if a case file cannot hold it."""
        origin = {"id": trace.id, "file": trace.file, "line": trace.line, "output": trace.final_output}
        fields = {"id": case, self._column: trace.input, "tags": list(findings) or None}
        fields[ORIGIN] = {name: value for name, value in origin.items() if value is not None}
        text = _dumped({name: value for name, value in fields.items() if value is not None})
        try:
            list(read_json_lines(text))
        except Mistake as mistake:
            place = f"{trace.file}, line {trace.line}" if trace.line else trace.file
            raise UsageError(
                f"{place}: this trace cannot be a case: {mistake} Nothing was written."
            ) from None
        return text.encode() + b"\n"

    def require_room(self, cases: int, size: int) -> None:
        """Raise `UsageError` if the file could no longer be read with so many more cases and bytes."""
        size += self._path.stat().st_size if self._path.exists() else 0
        if size > MAX_BYTES or self._count + cases > MAX_CASES:
            raise UsageError(
                f"{self.shown} would pass a case file's limit of {MAX_BYTES >> 20} MiB and {MAX_CASES:,} "
                "cases. Take fewer, with --problems or --sample N. Nothing was written."
            )

    def is_changed_by(self, hide: Callable[[Any], Any]) -> bool:
        """Return whether a case that came from a trace holds something that is now to be hidden."""
        return any(self._with_hidden(line, fields, hide) != line for _, line, fields in self._lines())

    def write(self, lines: Iterable[bytes], hide: Callable[[Any], Any]) -> None:
        """Add lines, all or none. Each case that came from a trace goes through `hide` once more."""
        sweep_drafts(self._path.parent, below=False)
        with replacing(self._path) as file:
            for _, line, fields in self._lines():
                file.write(self._with_hidden(line, fields, hide))
                if not line.endswith(b"\n"):
                    file.write(b"\n")
            file.writelines(lines)

    def _with_hidden(self, line: bytes, fields: dict[str, Any] | None, hide: Callable[[Any], Any]) -> bytes:
        if fields is None or not isinstance(fields.get(ORIGIN), dict) or "file" not in fields[ORIGIN]:
            return line
        origin = {name: value for name, value in fields[ORIGIN].items() if name != "line"}
        contents = [fields.get(self._column), list(origin.values())]
        given, values = hide(contents)
        if [given, values] == contents:
            return line
        clean = {self._column: given, ORIGIN: fields[ORIGIN] | dict(zip(origin, values, strict=True))}
        return _dumped(fields | clean).encode() + b"\n"


def _dumped(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False)
