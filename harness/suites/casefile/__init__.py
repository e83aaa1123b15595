"""Case files: JSON Lines, JSON, YAML, CSV and TSV.

Each format's module turns text into records; `columns` turns records into cases.
"""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from harness.errors import UsageError
from harness.suites.case import Case
from harness.suites.casefile.columns import Columns
from harness.suites.casefile.from_csv import csv_records
from harness.suites.casefile.from_json import json_lines_records, json_records
from harness.suites.casefile.records import MAX_BYTES, MAX_CASES, MAX_DEPTH, Problem, Record, too_many_cases

__all__ = ["MAX_BYTES", "MAX_CASES", "MAX_DEPTH", "read_cases"]

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".yaml", ".yml", ".csv", ".tsv")


def read_cases(
    path: Path, *, shown: str, input: str | None = None, expected: str | None = None
) -> list[Case]:
    """Read the cases in `path`, which messages call `shown`. `input` and `expected` name other columns."""
    try:
        columns = Columns(input, expected)
        suffix = path.suffix.lower()
        if suffix not in _SUFFIXES:
            raise Problem(f"the name does not give a known format. Use one of: {', '.join(_SUFFIXES)}.")
        records = list(islice(_records(_text(path), suffix, columns.names), MAX_CASES + 1))
        if len(records) > MAX_CASES:
            raise too_many_cases()
        if not records:
            raise Problem("there are no cases. Add at least one.")
        return columns.cases(records)
    except Problem as problem:
        place = f"{shown}, line {problem.line}" if problem.line else shown
        raise UsageError(f"{place}: {problem.message}") from None


def _text(path: Path) -> str:
    try:
        if not path.is_file():
            raise Problem("there is no such file. Give the path of a case file, from the project root.")
        if path.stat().st_size > MAX_BYTES:
            raise Problem(f"the file is larger than {MAX_BYTES >> 20} MiB. Split it over several suites.")
        # Every kind of line end becomes \n, in quoted cells too, so a Windows checkout has the same cases.
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Problem('this is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").', line) from None
    except OSError as error:
        raise Problem(f"the file cannot be read: {error.strerror}.") from None
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise Problem("there is a NUL byte. Remove it, or save the file as UTF-8 text.", line)
    if text.startswith("```"):
        raise Problem("this is a Markdown code fence. Delete it, and the one at the end.", 1)
    return text


def _records(text: str, suffix: str, known: Collection[str]) -> Iterator[Record]:
    if suffix in (".jsonl", ".ndjson"):
        return json_lines_records(text)
    if suffix == ".json":
        return json_records(text)
    if suffix in (".csv", ".tsv"):
        return csv_records(text, known, usual="\t" if suffix == ".tsv" else ",")
    from harness.suites.casefile.from_yaml import yaml_records  # PyYAML is slow to import

    return yaml_records(text)
