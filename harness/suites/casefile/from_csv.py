"""Read CSV and TSV, as spreadsheets save them. Every cell is text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from harness.suites.casefile.raw import MAX_BYTES, MAX_CASES, Mistake, RawCase, folded, quoted

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^\w" \n])"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
# An odd run of quotes that does not start a cell can only end one.
_SPACES_AFTER_CLOSING_QUOTE = re.compile(r'(?<=[^",;\t| ])("(?:"")*) +$')
_OPENING_ROWS = 20  # how far down the header is looked for
_COMPARED_ROWS = 1000  # how far down a first row is compared with the others
_NAME = re.compile(r"#|[^\W\d][^?!;,=+*\n。？！，؟]*(?<!\w{4}\.)")  # noqa: RUF001
_TITLE_FIX = "If line {} is a title, delete everything above the column names."


class _Row(NamedTuple):
    line: int
    cells: list[str]
    separator: str

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    def count_known(self, known: Collection[str]) -> int:
        return sum(folded(cell) in known for cell in self.cells)


def read_csv(text: str, known: Collection[str], keys: Collection[str], usual: str) -> Iterator[RawCase]:
    """Yield a case a row. `usual` is the file extension's separator.

    `known` names mark the header. The suite's `keys` only show that a first row is one.
    """
    limit = csv.field_size_limit(MAX_BYTES)  # the default refuses a cell over 128 KiB
    try:
        if declared := _SEPARATOR_LINE.match(text):
            text, separator = text[declared.end() :], declared[1]
        else:
            separator = _separator(text, known, usual)
        rows = list(islice(_rows(text, separator), _OPENING_ROWS + MAX_CASES + 1))
    finally:
        csv.field_size_limit(limit)
    if not rows:
        return
    at = _find_header(rows, known)
    header = rows[at]
    if any(len(row.filled) >= len(header.filled) for row in rows[:at]):
        raise Mistake(
            f"this looks like the column names, but so does line {rows[0].line}. Delete what is above the "
            "names, or, if this line is a case, name the input column with input=.",
            header.line,
        )
    names = [cell.strip() for cell in header.cells]
    if not header.count_known(known) and not any(name in keys for name in names if name):
        _check_is_header(header, rows[1:_COMPARED_ROWS])
    for name, count in Counter(filter(None, map(folded, names))).items():
        if count > 1:
            raise Mistake(f"the column {quoted(name)} is given twice. Rename or delete one.", header.line)
    width = max(index for index, name in enumerate(names, 1) if name)
    for row in rows[at + 1 :]:
        yield RawCase(row.line, _fields(row, names, width, header.line), from_table=True)


def _check_is_header(first: _Row, below: list[_Row]) -> None:
    """Raise if a first row with no known name looks like a case, which would be lost."""
    for index, cell in enumerate(map(str.strip, first.cells)):
        column = [row.cells[index].strip() for row in below if index < len(row.cells)]
        if cell and _is_value(cell, column):
            width = len(first.cells)
            example = ["input", *(f"column{number}" for number in range(2, width)), "expected"][:width]
            raise Mistake(
                f"{quoted(cell)} looks like part of a case, not a column's name. Add a first line that names "
                f"the columns, such as {first.separator.join(example)!r}. If this line does name them, say "
                f"which is which with input= and expected=. {_TITLE_FIX.format(first.line)}",
                first.line,
            )


def _is_value(cell: str, column: list[str]) -> bool:
    """Return whether a cell is no name, or is like those below it: the same but for digits, or a phrase."""
    if not _NAME.fullmatch(cell) or _without_digits(cell) in map(_without_digits, column):
        return True
    words = len(cell.split())
    return words > 4 or (words > 2 and sum(" " in other for other in column) * 2 > len(column))


def _without_digits(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _fields(row: _Row, names: list[str], width: int, header_line: int) -> dict[str, str]:
    if len(row.cells) < width or any(map(str.strip, row.cells[len(names) :])):
        raise Mistake(
            f"this row has {len(row.cells)} cell(s), but line {header_line} names {width} column(s). Give it "
            f"one cell a column, and quote text that holds the separator. {_TITLE_FIX.format(header_line)}",
            row.line,
        )
    fields = {}
    for number, (name, cell) in enumerate(zip(names, row.cells, strict=False), 1):
        if name:
            fields[name] = cell
        elif cell.strip():
            raise Mistake(
                f"{quoted(cell)} is in column {number}, which has no name on line {header_line}. Name that "
                f"column or delete it. {_TITLE_FIX.format(header_line)}",
                row.line,
            )
    return fields


def _rows(text: str, separator: str) -> Iterator[_Row]:
    """Yield the rows that are not empty. Spaces at a cell's start or a line's end count only in quotes."""
    last = ""

    def lines() -> Iterator[str]:
        nonlocal last
        for last in io.StringIO(text):
            yield _SPACES_AFTER_CLOSING_QUOTE.sub(r"\1", last) if last.endswith((" \n", " ")) else last

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                if not last.rstrip(" \n").endswith('"'):
                    cells[-1] = cells[-1].rstrip(" ")
                yield _Row(line, cells, separator)
            line = reader.line_num + 1
    except csv.Error:
        raise Mistake(
            "a quote is not closed, or text follows the closing quote. Put the whole cell in quotes, "
            'and write a quote inside it as "".',
            line,
        ) from None


def _find_header(rows: list[_Row], known: Collection[str]) -> int:
    """Return 0, unless that row holds no known name and a row soon after it is plainly made of them."""
    if not rows[0].count_known(known):
        for at, row in enumerate(rows[:_OPENING_ROWS]):
            if row.count_known(known) >= min(2, len(row.filled)):
                return at
    return 0


def _separator(text: str, known: Collection[str], usual: str) -> str:
    """Return the one that shows the most known column names, then the one that gives an even table."""
    openings = {mark: _opening(text, mark) for mark in dict.fromkeys(usual + _SEPARATORS)}
    fits = {mark: _fit(rows, known) for mark, rows in openings.items()}
    best, second = sorted(fits, key=fits.__getitem__, reverse=True)[:2]
    names, even, width = fits[best]
    if even and fits[best] == fits[second]:
        raise Mistake(
            f"the columns could be separated by {best!r} or by {second!r}. Say which in a first line, "
            f"such as {'sep=' + best!r}.",
            openings[best][0].line,
        )
    if width == 1 and not names:
        for mark, rows in openings.items():
            if mark != usual and len(rows) > 2 and _is_even(rows[1:]):
                raise Mistake(
                    f"this is one column name, but the rows below are split by {mark!r}. "
                    f"{_TITLE_FIX.format(rows[0].line)} Otherwise name the column with input=.",
                    rows[0].line,
                )
    return best


def _opening(text: str, separator: str) -> list[_Row]:
    rows: list[_Row] = []
    with suppress(Mistake):  # under the wrong separator, quotes are out of place
        for row in islice(_rows(text, separator), _OPENING_ROWS):
            rows.append(row)
    return rows


def _fit(rows: list[_Row], known: Collection[str]) -> tuple[int, bool, int]:
    if not rows:
        return 0, False, 0
    table = rows[_find_header(rows, known) :]
    return table[0].count_known(known), _is_even(table), len(table[0].cells)


def _is_even(rows: list[_Row]) -> bool:
    return len(rows[0].cells) > 1 and all(len(row.cells) == len(rows[0].cells) for row in rows)
