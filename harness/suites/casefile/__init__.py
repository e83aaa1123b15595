"""Read case files: JSON Lines, JSON, YAML, CSV and TSV.

Each format's module turns text into raw cases, and `columns` gives their columns a meaning.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from harness.errors import UsageError
from harness.suites.case import Case
from harness.suites.casefile.columns import Columns
from harness.suites.casefile.from_csv import read_csv
from harness.suites.casefile.from_json import read_json, read_json_lines
from harness.suites.casefile.labels import Reads
from harness.suites.casefile.raw import MAX_BYTES, MAX_CASES, TOO_MANY, Mistake, RawCase

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".yaml", ".yml", ".csv", ".tsv")
_EXCEL = 'In Excel, choose File > Save As > "CSV UTF-8 (Comma delimited)"'
_EXPORTS = {
    **dict.fromkeys(
        (".xlsx", ".xlsm", ".xlsb", ".xls"), f"{_EXCEL}; in Google Sheets, File > Download > .csv"
    ),
    ".ods": 'In LibreOffice, choose File > Save As > "Text CSV", with the character set "Unicode (UTF-8)"',
    ".numbers": "In Numbers, choose File > Export To > CSV, with the text encoding Unicode (UTF-8)",
}


def read_cases(
    path: Path,
    *,
    shown: str,
    input: str | Sequence[str] | None = None,
    expected: str | None = None,
    reads: Reads = Reads(),  # noqa: B008
) -> list[Case]:
    """Return the cases in `path`, which messages call `shown`. `input` and `expected` name columns."""
    return [case for case, _ in read_with_lines(path, shown, input, expected, reads)]


def read_with_lines(
    path: Path, shown: str, input: str | Sequence[str] | None, expected: str | None, reads: Reads
) -> list[tuple[Case, int]]:
    """Return the same cases, each with the line on which it starts."""
    try:
        columns = Columns(input, expected, reads)
        suffix = path.suffix.lower()
        if suffix in _EXPORTS:
            raise Mistake(
                f"a spreadsheet is not read. Export the sheet of cases as CSV. {_EXPORTS[suffix]}. "
                f'Then pass cases="{shown[: -len(suffix)]}.csv".'
            )
        if suffix not in _SUFFIXES:
            raise Mistake(f"the name does not give a known format. Use one of: {', '.join(_SUFFIXES)}.")
        raw_cases = list(islice(_read(_text(path), suffix, columns.names, reads), MAX_CASES + 1))
        if len(raw_cases) > MAX_CASES:
            raise Mistake(TOO_MANY)
        if not raw_cases:
            raise Mistake("there are no cases. Add at least one.")
        return [(case, raw.line) for case, raw in zip(columns.cases(raw_cases), raw_cases, strict=True)]
    except Mistake as mistake:
        place = f"{shown}, line {mistake.line}" if mistake.line else shown
        raise UsageError(f"{place}: {mistake}") from None


def _text(path: Path) -> str:
    try:
        if not path.is_file():
            raise Mistake("there is no such file. Give the path of a case file, from the project root.")
        if path.stat().st_size > MAX_BYTES:
            raise Mistake(f"the file is larger than {MAX_BYTES >> 20} MiB. Split it over several suites.")
        # Every kind of line end becomes \n, in quoted cells too, so a Windows checkout has the same cases.
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Mistake('this is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").', line) from None
    except OSError as error:
        raise Mistake(f"the file cannot be read: {error.strerror}.") from None
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise Mistake("there is a NUL byte. Remove it, or save the file as UTF-8 text.", line)
    if text.startswith("```"):
        raise Mistake("this is a Markdown code fence. Delete it, and the one at the end.", 1)
    return text


def _read(text: str, suffix: str, known: Collection[str], reads: Reads) -> Iterator[RawCase]:
    if suffix in (".jsonl", ".ndjson"):
        return read_json_lines(text)
    if suffix == ".json":
        return read_json(text)
    if suffix in (".csv", ".tsv"):
        return read_csv(text, known, reads.keys, usual="\t" if suffix == ".tsv" else ",")
    from harness.suites.casefile.from_yaml import read_yaml  # PyYAML is slow to import

    return read_yaml(text)
