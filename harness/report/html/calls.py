"""Turn a suite's calls, and the edits to their requests, into data for the page."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from harness.history import History, Run
from harness.report import display
from harness.report.cases.case_changes import value_text
from harness.report.cases.turns import Pair, PartEdit, Side, aligned
from harness.report.judges.words import named
from harness.suites.results.evidence import CallNote, Evidence, Piece
from harness.textdiff import highlight


def filled(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that are not empty."""
    return {name: value for name, value in fields.items() if value or (value == 0 and value is not False)}


class CallData:
    """One suite's calls. They name their requests in its history, and edits by their place in `shared`."""

    def __init__(self, pieces: Sequence[Piece | Run]) -> None:
        self._history: History[Piece] = History(pieces)
        self._edit_places: dict[PartEdit, int] = {}
        self._edits_by_case: list[list[PartEdit]] = []

    def of_case(self, evidence: Evidence) -> dict[str, Any]:
        """Return the calls of both sides, and the turns that set them side by side."""
        pairs = aligned(evidence, self._history)
        turns = [self._turn(pair, evidence) for pair in pairs]
        self._edits_by_case.append([edit for pair in pairs if not pair.is_judges for edit in pair.edits])
        return {
            "calls": self._calls([pair.new for pair in pairs]),
            "earlier": self._calls([pair.old for pair in pairs]),
            "turns": turns,
            "replaced": [self._call(Side(0, note, [])) for note in evidence.replaced],
        }

    def shared(self) -> dict[str, Any]:
        """Return the history, the edits of the cases so far, and the app's that several of them have."""
        sides = {edit: highlight(edit.before or "", edit.after or "") for edit in self._edit_places}
        # One edit to a template changes the same words in texts that differ from case to case.
        words = {
            edit: (edit.label, *(tuple(text for text, changed in side if changed) for side in both))
            for edit, both in sides.items()
        }
        cases = Counter(
            each for edits in self._edits_by_case for each in dict.fromkeys(words[e] for e in edits)
        )
        examples = {words[edit]: place for edit, place in reversed(self._edit_places.items())}
        return {
            "pieces": self._history.held(),
            "edits": [(edit.label, *both) for edit, both in sides.items()],
            "commonEdits": [(examples[each], times) for each, times in cases.most_common(3) if times > 1],
        }

    def _turn(self, pair: Pair, evidence: Evidence) -> dict[str, Any]:
        old, new = pair.old, pair.new
        differs = old and new and not pair.has_same_reply
        edits = pair.edits
        if pair.is_judges:
            edits = [edit._replace(label=f"the judge's request: {edit.label}") for edit in edits]
        return filled(
            {
                "old": old and old.place,
                "new": new and new.place,
                "edits": [self._edit_places.setdefault(edit, len(self._edit_places)) for edit in edits],
                "replies": highlight(old.reply, new.reply) if differs and old and new else None,
                "diverges": pair.diverges,
                "failed": bool(new and new.place == evidence.failed_call),
            }
        )

    def _calls(self, sides: Sequence[Side | None]) -> list[dict[str, Any]]:
        return [self._call(side) for side in sorted(filter(None, sides), key=lambda side: side.place)]

    def _call(self, side: Side) -> dict[str, Any]:
        call = side.note
        cut = call.text.endswith("…") and call.text_length > len(call.text)
        return filled(
            {
                "title": call.url if call.is_tool else call.model or f"{call.method} {call.url}",
                "key": call.key,
                "judge": None if call.metric is None else named([call.metric]),
                "facts": _facts(call),
                "failure": f"{call.layer}, {call.cause}" if call.layer else None,
                "conversation": call.conversation,
                "sample": call.sample or None,
                "turn": call.turn,
                "input": call.input_tokens,
                "output": call.output_tokens,
                "request": call.request,
                "prompt": call.prompt,
                "reply": side.reply + (f" ({call.text_length:,} characters in all)" if cut else ""),
                "tools": [
                    (tool.name, value_text(tool.arguments), tool.result, tool.is_error) for tool in call.tools
                ],
                "raw": call.raw if call.raw != side.reply else None,
            }
        )


def _facts(call: CallNote) -> str:
    facts = [
        "no reply" if not call.status else None if call.is_tool else f"HTTP {call.status}",
        call.finish,
        None if call.seconds is None else f"{call.seconds:,.2f} s",
        display.money(call.cost) if call.cost else None,
        "set aside" if call.by_metric and call.metric is None else None,
        "an earlier reply used again" if call.repeat else None,
    ]
    return " · ".join(filter(None, facts))
