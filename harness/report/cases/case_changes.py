"""What changed in one case's output and stages, in a form that leaves the change visible."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from harness.rewrite.secrets.private import without_digests
from harness.suites.outputs.plain import digest
from harness.suites.results.evidence import Evidence
from harness.suites.results.scorecard import Row, Stage
from harness.wire.json_body import parse_json

ONLY_A_DIGEST = "The output is large, and the baseline holds only its digest."


class DropChange(NamedTuple):
    """An item that a stage treats otherwise."""

    stage: str
    item: str
    before: str
    after: str


def value_text(value: Any, *, quoted: bool = False) -> str:
    """Return a string as it is, unless `quoted`, and any other value as JSON."""
    if isinstance(value, str) and value and not quoted:
        return value
    line = json.dumps(value, ensure_ascii=False, default=str)
    return line if len(line) <= 60 else json.dumps(value, ensure_ascii=False, default=str, indent=2)


def with_outputs(old: Row, new: Row, evidence: Evidence) -> tuple[Row, Row] | None:
    """Return both rows with their whole outputs, or None if a large one is not to be had."""
    before = _reply_with(old.output_digest, evidence) if old.output_digest else old.output
    after = evidence.output if new.output_digest else new.output
    if (old.output_digest and before is None) or (new.output_digest and after is None):
        return None
    return (
        old.model_copy(update={"output": before, "output_digest": None}),
        new.model_copy(update={"output": after, "output_digest": None}),
    )


def _reply_with(wanted: str, evidence: Evidence) -> Any:
    """A large output is often a reply as it came, or as it parses. The digest tells."""
    for call in reversed(evidence.earlier.calls if evidence.earlier else evidence.calls):
        text = without_digests(call.text)
        for form in (text, text.strip(), parse_json(text.encode())):
            try:
                if digest(form) == wanted:
                    return json.loads(json.dumps(form, sort_keys=True))
            except ValueError:  # NaN, or half a surrogate pair
                continue
    return None


def drops(stage: Stage, samples: int) -> dict[str, str]:
    """Return why the stage dropped each item. A row lists an item once for each sample that dropped it."""
    reasons: dict[str, list[str]] = {}
    for reason, items in stage.dropped.items():
        for item, times in Counter(items).items():
            share = f" (in {times} of {samples} samples)" if times < samples else ""
            reasons.setdefault(item, []).append(reason + share)
    return {item: ", ".join(each) for item, each in reasons.items()}


def drop_changes(old: Row, new: Row, samples: int) -> Iterator[DropChange]:
    """Yield each item that a stage drops anew, no longer, or for another reason."""
    then, now = ({stage.name: drops(stage, samples) for stage in row.stages} for row in (old, new))
    for stage in now | then:
        before, after = then.get(stage, {}), now.get(stage, {})
        for item in after | before:
            if before.get(item) != after.get(item):
                fates = (
                    f"dropped: {side[item]}" if item in side else "not dropped" for side in (before, after)
                )
                yield DropChange(stage, item, *fates)
