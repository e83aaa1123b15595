"""The JSON values of a file, one at a time: a line each, or spread over lines, or one for the whole file."""

import codecs
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from harness.errors import UsageError
from harness.traces.formats.content.values import MAX_DEPTH, parse

MAX_FILE_BYTES = 2 * 2**30
MAX_VALUE_BYTES = 256 * 2**20  # a line, or a file that is one document
TOO_DEEP = f"this value is nested more than {MAX_DEPTH} deep. Take it out of the export."

_STEP = 2**18  # bytes that are read at a time, of a value that is spread over lines
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_CLOSING_LINE = re.compile(r"\n[]}]")
_find_end = json.JSONDecoder().raw_decode


class Document(NamedTuple):
    """One JSON value, and the line on which it begins."""

    value: Any
    line: int
    is_one_line: bool


def refusal(path: Path, line: int, problem: str) -> UsageError:
    """Return the error for a line. It never quotes the line, which may hold a secret."""
    return UsageError(f"{path}, line {line}: {problem}")


def read_documents(path: Path) -> Iterator[Document]:
    """Yield a file's values. Raises `UsageError`."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name the files in it, as in {path / '*.json'}")
    try:
        with path.open("rb") as file:
            yield from _Reader(path, file).documents()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Name an export of traces.") from None


class _Reader:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self._lines = self._bytes = 0  # read so far
        self._check_size(os.fstat(file.fileno()).st_size)

    def documents(self) -> Iterator[Document]:
        while text := self._read(0):
            if text.isspace():
                continue
            try:
                value = parse(text)
            except (ValueError, RecursionError):
                yield from self._spread(text, self._lines)
            else:
                yield Document(value, self._lines, True)

    def _spread(self, text: str, line: int) -> Iterator[Document]:
        """Yield the values that begin in a text, reading on for as long as one is open."""
        start = 0
        while True:
            space = _SPACE.match(text, start)
            assert space  # it may be empty
            line, start = line + space[0].count("\n"), space.end()
            if start == len(text):
                return
            try:
                _, end = _find_end(text, start)
                value = parse(text[start:end])
            except json.JSONDecodeError as error:
                # The text ends with a line, and no string or number goes on past one.
                more = "" if text[error.pos :].strip() else self._more(len(text) - start, line)
                if not more:
                    raise self._not_json(line, line + text[start : error.pos].rstrip().count("\n")) from None
                text, start = text[start:] + more, 0
                continue
            except RecursionError:
                raise refusal(self._path, line, TOO_DEEP) from None
            except ValueError:  # a number of thousands of digits
                raise self._not_json(line, line) from None
            breaks = text.count("\n", start, end)
            yield Document(value, line, not breaks)
            line, start = line + breaks, end

    def _more(self, held: int, line: int) -> str:
        """Read on to where an open value may end. It at least doubles, which keeps the parsing linear."""
        pieces, size = [], 0
        while piece := self._read(_STEP):
            pieces.append(piece)
            size += len(piece.encode())
            may_end = _CLOSING_LINE.search("\n" + piece)
            if held + size > MAX_VALUE_BYTES:
                raise self._too_long(line)
            if size >= held and (held < _STEP or may_end):
                break
        return "".join(pieces)

    def _read(self, at_least: int) -> str:
        """Return the next whole lines, or an empty text at the end of the file."""
        data = self._file.read(at_least) + self._file.readline(MAX_VALUE_BYTES + 1)
        if len(data) - at_least > MAX_VALUE_BYTES:
            raise self._too_long(self._lines + 1)
        self._bytes += len(data)
        self._check_size(self._bytes)  # a pipe has no size to begin with
        try:
            text = data.decode()
        except UnicodeDecodeError as error:
            line = self._lines + 1 + data.count(b"\n", 0, error.start)
            raise refusal(self._path, line, _not_text(data)) from None
        self._lines += data.count(b"\n") + (not data.endswith(b"\n"))
        return text

    def _check_size(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise UsageError(
                f"{self._path} is over the limit of {MAX_FILE_BYTES // 2**30} GiB for a file. "
                "Export a shorter period, or split it between lines."
            )

    def _too_long(self, line: int) -> UsageError:
        problem = f"this value is over the limit of {MAX_VALUE_BYTES // 2**20} MiB for one JSON value"
        return refusal(self._path, line, f"{problem}. Export JSON Lines, or a shorter period.")

    def _not_json(self, line: int, broken: int) -> UsageError:
        problem = "this is not valid JSON"
        if broken > line:
            problem = f"the JSON that begins here is not valid past line {broken}"
        return refusal(self._path, line, f"{problem}. Mend it or take it out, or export the traces again.")


def _not_text(data: bytes) -> str:
    if data.startswith(b"\x1f\x8b"):
        return "this file is compressed. Unpack it with gunzip."
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "this file is in UTF-16. Save it as UTF-8."
    return "this is not UTF-8 text. Export the traces as JSON, in UTF-8."
