"""The one finding that takes a baseline to see: an agent's largest prompt has grown."""

from harness.models import Finding
from harness.suites.results.evidence import Evidence
from harness.suites.results.scorecard import Row

_NAME = "context_growth"


def with_growth(before: Row | None, row: Row, ratio: float) -> Row:
    """Return the row, with `context_growth` among its findings if the baseline's row shows it."""
    if _growth(before, row, ratio) is None:
        return row
    return row.model_copy(update={"findings": sorted([*row.findings, _NAME])})


def evidence_with_growth(before: Row | None, row: Row, ratio: float, evidence: Evidence) -> Evidence:
    """Return the row's evidence, with the words and the call behind what `with_growth` adds."""
    if (words := _growth(before, row, ratio)) is None:
        return evidence
    largest = (
        place
        for place, call in enumerate(evidence.calls)
        if call.input_tokens == row.peak_prompt_tokens and not call.by_metric
    )
    findings = list(evidence.findings)
    # It leads the agent findings, as it does when the diagnosis finds it.
    place = next((n for n, found in enumerate(findings) if found.name.startswith("tool_")), len(findings))
    findings.insert(place, Finding(_NAME, words, next(largest, None)))
    return evidence.model_copy(update={"findings": findings})


def _growth(before: Row | None, row: Row, ratio: float) -> str | None:
    if before is None or not before.peak_prompt_tokens or _NAME in row.findings:
        return None
    peak, accepted = row.peak_prompt_tokens, before.peak_prompt_tokens
    if peak > accepted * ratio:
        return f"a turn's prompt has {peak} tokens, {peak / accepted:.1f} times the baseline's {accepted}"
    if _NAME in before.findings and peak >= accepted:  # or accepting it would make it vanish
        return f"a turn's prompt has {peak} tokens, no fewer than the {accepted} accepted with this finding"
    return None
