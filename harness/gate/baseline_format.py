"""What each file of a baseline holds, as text."""

import json
from typing import Any, Literal

from pydantic_core import from_json

from harness.gate.baseline_files import case_file
from harness.store.format import Stored
from harness.suites.plain import digest
from harness.suites.scorecard import Figure, MetricOptions, Row, Scorecard

FORMAT = 2
# What a new prompt or model changes in every row, whether or not the case then behaves otherwise.
_USAGE = {
    "recordings",
    "effects",
    "input_tokens",
    "output_tokens",
    "uncounted",
    "peak_prompt_tokens",
    "cost",
    "unpriced",
    "seconds",
}


class Head(Stored):
    """What holds for the whole suite. Nothing here moves with a case, so that branches merge."""

    harness_baseline: Literal[2]
    name: str
    source: str
    diagnosis: int
    metrics: dict[str, MetricOptions]
    checks_replies: bool
    order: list[str] = []  # of the metrics, where sorting the keys would lose it. The first one leads

    def model_post_init(self, _: Any) -> None:
        self.metrics = {
            name: self.metrics[name] for name in self.order if name in self.metrics
        } | self.metrics


class Note(Stored):
    """Why one accept moved the baseline, and the figures that it left.

    Notes are only ever added: git takes a file that two branches each replace for a conflict of renames.
    """

    reason: str
    commit: str | None
    follows: list[str]  # the file names of the notes that were the newest before it
    figures: dict[str, Figure]
    by_tag: dict[str, dict[str, Figure]]
    scores: str  # a digest of what the figures were derived from


def scores_digest(card: Scorecard) -> str:
    """Return a digest of all that a scorecard's figures are derived from, but for the aggregates' code."""
    aggregates = {name: options.aggregate for name, options in card.metrics.items()}
    return digest([aggregates, [(row.id, row.tags, row.status, row.scores, row.counts) for row in card.rows]])


def dump_head(card: Scorecard) -> str:
    """Return the text of a scorecard's head."""
    head = Head(harness_baseline=2, **card.model_dump(include=set(Head.model_fields)))
    fields = head.model_dump(exclude={"order"})
    if list(card.metrics) != sorted(card.metrics):
        fields["order"] = list(card.metrics)
    return _text(fields, indent=1)


def dump_note(note: Note) -> str:
    """Return a note's text, with a line for each field."""
    lines = (f' "{name}": {_text(value).rstrip()}' for name, value in note.model_dump().items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def dump_row(row: Row) -> dict[str, str]:
    """Return the texts of a case's two files, by their path in the folder."""
    fields, name = row.model_dump(exclude_defaults=True, exclude={"rewritten"}), case_file(row.id)
    usage = {"id": row.id} | {key: fields.pop(key) for key in list(fields) if key in _USAGE}
    # Usage is one line, so that git never mixes two branches' bookkeeping.
    return {f"cases/{name}": _text(fields, indent=1), f"usage/{name}": _text(usage)}


def parse_case(content: bytes, name: str) -> Row:
    """Return the row in a file of `cases/`, without its usage, or raise `ValueError`."""
    row = Row.model_validate(from_json(content, allow_inf_nan=False))
    if case_file(row.id) != name:
        raise ValueError(f"it holds the case {row.id!r}, whose file is {case_file(row.id)}")
    return row


def parse_usage(content: bytes, name: str) -> dict[str, Any]:
    """Return the fields of a row that a file of `usage/` holds, or raise `ValueError`."""
    data = from_json(content, allow_inf_nan=False)
    if not isinstance(data, dict) or not data.keys() <= {"id", *_USAGE}:
        raise ValueError("it holds other things than a case's usage")
    row = Row.model_validate(data | {"case": "", "status": "scored"})
    if case_file(row.id) != name:
        raise ValueError(f"it holds the usage of {row.id!r}, whose file is {case_file(row.id)}")
    return {key: getattr(row, key) for key in _USAGE}


def _text(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent) + "\n"
