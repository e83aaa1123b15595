"""What each file of a baseline holds. A case's two files are serialised in `snapshot.py`."""

import json
from codecs import BOM_UTF8
from typing import Any, Literal

from pydantic_core import from_json

from harness.baselines.files import case_file
from harness.store.format import Stored
from harness.suites.outputs.plain import digest
from harness.suites.results.scorecard import Figure, MetricOptions, Row, Scorecard

FORMAT = 2
# What a new prompt or model changes in every row, whether or not the case then behaves otherwise.
USAGE_FIELDS = {
    "recordings",
    "effects",
    "input_tokens",
    "output_tokens",
    "uncounted",
    "peak_prompt_tokens",
    "cost",
    "unpriced",
    "seconds",
    "judge",
}
_AS_WRITTEN = (b'{\n "id": ', b'{\r\n "id": ')  # how a case's file starts until a formatter goes over it
_ONE_LINE = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_INDENTED = json.JSONEncoder(ensure_ascii=False, allow_nan=False, indent=1)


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
    return indented(fields)


def dump_note(note: Note) -> str:
    """Return a note's text, with a line for each field."""
    lines = (f' "{name}": {one_line(value).rstrip()}' for name, value in note.model_dump().items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def parse_row(case: bytes, usage: bytes, name: str, folder: str) -> Row:
    """Return the row in a case's two files, or raise `ValueError`. `folder` is as messages give it."""
    case_fields, usage_fields = _fields_in(case, name, "the case"), _usage_in(usage, name)
    row = Row.model_validate(case_fields | usage_fields)
    if not case.startswith(_AS_WRITTEN):
        row.rewritten = f"{folder}/cases/{name}"
    return row


def check_case(content: bytes, name: str) -> None:
    """Raise `ValueError` if this file of `cases/` is why `parse_row` does."""
    Row.model_validate(_fields_in(content, name, "the case"))


def check_usage(content: bytes, name: str) -> None:
    """Raise `ValueError` if this file of `usage/` is why `parse_row` does."""
    Row.model_validate(_usage_in(content, name) | {"case": "", "status": "scored"})


def _usage_in(content: bytes, name: str) -> dict[str, Any]:
    fields = _fields_in(content, name, "the usage of")
    if not fields.keys() - {"id"} <= USAGE_FIELDS:
        raise ValueError("it holds other things than a case's usage")
    return fields


def _fields_in(content: bytes, name: str, what: str) -> dict[str, Any]:
    fields = from_json(content.removeprefix(BOM_UTF8), allow_inf_nan=False)
    if not isinstance(fields, dict) or not isinstance(fields.get("id"), str):
        raise ValueError("it has no case's id")
    if case_file(fields["id"]) != name:
        raise ValueError(f"it holds {what} {fields['id']!r}, whose file is {case_file(fields['id'])}")
    return fields


def one_line(value: object) -> str:
    """Return a value as a line of JSON."""
    return _ONE_LINE.encode(value) + "\n"


def indented(value: object) -> str:
    """Return a value as JSON with a line for each item."""
    return _INDENTED.encode(value) + "\n"
