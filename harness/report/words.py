"""Figures and phrases that every view of a receipt says the same way."""

import re
import shlex
from collections.abc import Sequence
from decimal import Decimal

from harness.gate.comparison import MetricChange
from harness.gate.receipt import Receipt, SuiteResult, total_cost
from harness.settings import SHARED
from harness.suites.scorecard import Row

VERDICTS = {"same": "same", "changed": "changed", "new": "no baseline yet", "no_verdict": "no verdict"}
CUTOFF_NOTE = "Material: the paired change is past the metric's cutoff, a chosen threshold, not a test."
UPGRADE_STEP = "The baseline is from another version of the diagnosis. To gate on what this one sees"
REPEAT_NOTE = "A repeat serves the last recorded reply again; a live retry might have gone otherwise."

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    """Control characters spelled out, so that a model's text cannot drive a terminal or hide words."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str, limit: int = 160) -> str:
    line = visible(text[: limit + 1]).replace("\n", "\\n")
    return line if len(line) <= limit else line[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(one_line(name, 80) for name in names[:most]) + more


def command(*words: str) -> str:
    return " ".join(["harness", *('"..."' if word == "..." else shlex.quote(word) for word in words)])


def money(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost >= 0.01 or cost == 0 else f"${Decimal(f'{cost:.2g}'):f}"


def cost(priced: float, unpriced: int) -> str:
    """Return a sum of money that says how many calls are not in it."""
    if not unpriced:
        return money(priced)
    return f"{f'over {money(priced)}' if priced else 'unknown'} ({count(unpriced, 'call')} unpriced)"


def coverage(rows: Sequence[Row]) -> str:
    """Return how many cases count in a figure."""
    idle = sum(row.status == "scored" and not row.covered for row in rows)
    covered = f"{sum(row.covered for row in rows):,}/{len(rows):,}"
    return f"{covered} (no metric applies to {idle:,})" if idle else covered


def value(number: float | None, fraction: bool) -> str:
    if number is None:
        return "-"
    return f"{number:.1%}" if fraction else f"{number:,.6g}"


def move(delta: float, fraction: bool) -> str:
    return f"{delta * 100:+.1f}" if fraction else f"{delta:+,.4g}"


def paired_move(metric: MetricChange) -> str:
    """The paired difference, or nothing where there is none."""
    if metric.paired is None or metric.paired.delta is None:
        return ""
    return move(metric.paired.delta, metric.fraction) + (" pts" if metric.fraction else "")


def interval(metric: MetricChange) -> str:
    paired = metric.paired
    if paired is None:
        return ""
    if paired.low is None or paired.high is None:
        return f"too few cases (n={paired.n})"
    if paired.low == paired.high == 0:
        return f"no case moved (n={paired.n:,})"
    return f"{move(paired.low, metric.fraction)} to {move(paired.high, metric.fraction)} (n={paired.n:,})"


def direction(metric: MetricChange) -> str:
    """`better` or `worse` for a material move, else nothing."""
    if not metric.material or metric.paired is None or metric.paired.delta is None:
        return ""
    return "better" if (metric.paired.delta > 0) == (metric.options.better == "higher") else "worse"


def tokens(rows: Sequence[Row]) -> str:
    total = sum(row.input_tokens + row.output_tokens for row in rows)
    if any(row.uncounted for row in rows):
        return f"over {total:,}" if total else "unknown"
    return f"{total:,}"


def record_command(receipt: Receipt) -> str:
    """For misses outside the suites. Naming the test leaves a suite's own misses to be staged."""
    folders = {problem.folder for problem in receipt.problems if problem.kind == "miss"}
    return command("record", *([] if len(folders) > 1 else filter(None, folders - {SHARED})))


def usage(rows: Sequence[Row]) -> dict[str, str]:
    """What stands beside the metrics, never on their scale."""
    return {
        "coverage": coverage(rows),
        "calls": f"{sum(row.calls for row in rows):,}",
        "repeats": f"{sum(row.repeats for row in rows):,}",
        "tokens": tokens(rows),
        "cost": cost(*total_cost(rows)),
        "recorded latency": f"{sum(row.seconds for row in rows):,.1f} s",
    }


def next_step(suite: SuiteResult, *, with_variants: bool = False) -> tuple[str, str] | None:
    """What to do about a suite: some words, and the command."""
    name = suite.card.suite
    if suite.misses and suite.staged:
        return "A staged rebuild is waiting. To promote it", command("accept", name, "--reason", "...")
    if suite.misses:
        calls = sum(group.count for group in suite.misses)
        costs = [group.cost for group in suite.misses]
        price = "cost unknown" if None in costs else f"about {money(sum(cost or 0 for cost in costs))}"
        size = f"at least {count(calls, 'call')}, {price}"
        if suite.baseline is not None and any(group.edits for group in suite.misses):
            return f"Stage the new requests ({size})", command("rebuild", name)
        return f"Record them ({size})", command("record", name)
    if suite.orphan:
        return "If the suite is gone for good", command("accept", suite.name, "--reason", "...")
    allow = ["--allow-unscored"] if suite.comparison.lost else []
    if suite.passed and suite.whole and suite.comparison.upgraded:
        return UPGRADE_STEP, command("accept", suite.name, "--reason", "...", *allow)
    if suite.problems or suite.passed or suite.breaches or suite.skipped:
        return None
    if suite.baseline is None and suite.comparison.lost and not any(row.calls for row in suite.card.rows):
        return "No case got as far as a call. With the API key set", command("record", name)
    words = "Keep these results as the baseline" if suite.baseline is None else "If this is intended"
    return words, command("accept", name if with_variants else suite.name, "--reason", "...", *allow)
