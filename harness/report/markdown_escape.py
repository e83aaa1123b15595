"""Make text from users and models safe in GitHub's Markdown.

Backslash escapes are not enough there: mentions, issue numbers and bare addresses are linked after
parsing, everywhere but in code. So whatever is not plainly a word or a number becomes code.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from harness.report.display import one_line

_WORD = r"[^\W\d_]+(?:['-][^\W\d_]+)*"
_NUMBER = r"[+-]?\d{1,6}(?:[,./]\d{1,6})*%?"  # seven digits could name a commit
_PLAIN = re.compile(rf"(?![a-fA-F]{{7}}|\(?www\.)\(?(?:{_WORD}|{_NUMBER})\)?[.,:;!?]?")


def _line(text: str, limit: int) -> str:
    return one_line(text, limit).encode(errors="backslashreplace").decode()


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str, limit: int = 80) -> str:
    """Return the text as one line of inline code."""
    line = _line(text, limit) or " "
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"{ticks}{line}{ticks}"


def prose(text: str, limit: int = 400) -> str:
    """Return a sentence that stays readable. It must not open a line, where a number would start a list."""
    tokens = _line(" ".join(text.split()), limit).split()
    runs = groupby(tokens, key=lambda token: bool(_PLAIN.fullmatch(token)))
    return " ".join(" ".join(run) if plain else _as_code(" ".join(run), limit) for plain, run in runs)


def _as_code(words: str, limit: int) -> str:
    """Leave the sentence's own punctuation after the code."""
    inside = words.rstrip(".,;") or words
    if "(" not in inside:
        inside = inside.removesuffix(")") or inside
    return code(inside, limit) + words[len(inside) :]


def names(items: Sequence[str], most: int) -> str:
    """Return the first names as code, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(code(item) for item in items[:most]) + more


def fenced(lines: Iterable[str], language: str = "text") -> str:
    """Return a code block that nothing in the lines can close."""
    body = "\n".join(_line(line, 500) for line in lines)
    ticks = _ticks(body, 3)
    return f"{ticks}{language}\n{body}\n{ticks}"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table of cells that are already safe."""
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
