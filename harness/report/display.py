"""Format names, numbers and untrusted text, the same way in every report."""

import re
import shlex
from collections.abc import Sequence
from decimal import Decimal

from harness.suites.results.scorecard import Row

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    """Spell out control characters, so that a model's text cannot drive a terminal or hide words."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str, limit: int = 160) -> str:
    """Return the text as one visible line of at most `limit` characters."""
    line = visible(text[: limit + 1]).replace("\n", "\\n")
    return line if len(line) <= limit else line[: limit - 1] + "…"


def count(number: int, noun: str, plural: str = "") -> str:
    """Return "1 case" or "2 cases"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 5, *, width: int = 80) -> str:
    """Return the first names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(one_line(name, width) for name in names[:most]) + more


def command(*words: str) -> str:
    """Return a `harness` command line, quoted for a shell."""
    return " ".join(["harness", *('"..."' if word == "..." else shlex.quote(word) for word in words)])


def money(cost: float | None) -> str:
    """Return a sum in dollars, with two significant digits when it is under a cent."""
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost >= 0.01 or cost == 0 else f"${Decimal(f'{cost:.2g}'):f}"


def cost(priced: float, unpriced: int) -> str:
    """Return a sum of money that says how many calls are not in it."""
    if not unpriced:
        return money(priced)
    return f"{f'over {money(priced)}' if priced else 'unknown'} ({count(unpriced, 'call')} unpriced)"


def value(number: float | None, fraction: bool) -> str:
    """Return a metric's value, a fraction in percent."""
    if number is None:
        return "-"
    return f"{number:.1%}" if fraction else f"{number:,.6g}"


def move(delta: float, fraction: bool) -> str:
    """Return a change with its sign, that of a fraction in points."""
    return f"{delta * 100:+.1f}" if fraction else f"{delta:+,.4g}"


def mean(total: int, samples: int) -> str:
    """Return a count over all samples as that of one."""
    return f"{total / samples:,.1f}".removesuffix(".0")


def tokens(rows: Sequence[Row]) -> str:
    """Return the cases' tokens in all, and say so if some were not counted."""
    total = sum(row.input_tokens + row.output_tokens for row in rows)
    if any(row.uncounted for row in rows):
        return f"over {total:,}" if total else "unknown"
    return f"{total:,}"


def state(row: Row | None) -> str:
    """Return a case's status, with the layer and cause of an unscored one."""
    if row is None:
        return "absent"
    if row.status == "unscored":
        return f"unscored: {row.layer}, {row.cause}"
    return row.status.replace("_", " ")
