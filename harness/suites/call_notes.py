"""Describes a case's calls for the receipt."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from harness.data import map_strings, writable
from harness.diagnose.layers import call_cause
from harness.errors import LAYER_OF, UsageError
from harness.findings.trajectory import conversations
from harness.history import History
from harness.models import TOOL_SCHEME, ToolCall
from harness.recording.ledger import Entry
from harness.rewrite.secrets.scrub import Scrubber
from harness.suites.outputs.plain import plain
from harness.suites.request_log import note_requests
from harness.suites.results.evidence import CallNote, Piece

BRIEF, FULL, WHOLE = 200, 20_000, 200_000  # characters of a text
Clean = Callable[[str, int], str]  # scrubs a text, then cuts it


def cleaner(scrubber: Scrubber) -> Clean:
    """Return the function that makes a text fit for a receipt."""

    def clean(text: str, limit: int) -> str:
        text = writable(scrubber.text(text))
        return text if len(text) <= limit else text[:limit] + "…"

    return clean


def note_whole_calls(entries: Sequence[Entry], clean: Clean, history: History[Piece]) -> list[CallNote]:
    """Return the notes for `show` and `report`, and add each call's request to the history."""
    notes = note_calls(entries, clean, full=True)
    for note, entry in zip(notes, entries, strict=True):
        if note.text_length > FULL:
            note.text = clean(entry.call.text, WHOLE)
    note_requests(notes, [entry.request for entry in entries], lambda text: clean(text, WHOLE), history)
    return notes


def note_calls(entries: Sequence[Entry], clean: Clean, *, full: bool) -> list[CallNote]:
    """Return a note of each call, with its turn in its conversation and its tools' results."""
    notes = [note_call(entry, clean, full=full) for entry in entries]
    if len(entries) == 1 and not entries[0].call.tool_calls:
        return notes
    askers: dict[object, list[int]] = defaultdict(list)  # a simulated user's calls come in between
    for place, entry in enumerate(entries):
        askers[entry.sample, entry.by_metric, entry.metric].append(place)
    number = 0
    for places in askers.values():
        for conversation in conversations([entries[place].call for place in places]):
            number += 1
            for turn_number, turn in enumerate(conversation.turns, 1):
                note = notes[places[turn.index]]
                note.conversation, note.turn = number, turn_number
                for tool, use in zip(note.tools, turn.uses, strict=False):
                    tool.result = None if use.result is None else clean(use.result, FULL if full else BRIEF)
                    tool.is_error = use.is_error
    return notes


def note_call(entry: Entry, clean: Clean, *, full: bool) -> CallNote:
    """Return a note of one call. A call that went wrong is always kept in full."""
    call = entry.call
    cause = call_cause(call)
    full = full or cause is not None
    error = call.error or (entry.take.error.message if entry.take and entry.take.error else None)
    prompt = call.messages[-1].text if call.messages else None
    if full and entry.request.url.startswith(TOOL_SCHEME):
        prompt = entry.request.body.decode(errors="replace")
    return CallNote(
        key=call.key,
        method=entry.request.method,
        url=entry.request.url,
        status=call.status,
        provider=call.provider,
        operation=call.operation,
        model=call.model,
        reply_model=call.reply_model,
        finish=call.finish,
        input_tokens=call.input_tokens,
        output_tokens=call.output_tokens,
        cache_read_tokens=call.cache_read_tokens,
        cache_write_tokens=call.cache_write_tokens,
        cost=call.cost,
        seconds=call.seconds,
        layer=LAYER_OF[cause] if cause else None,
        cause=cause,
        error=clean(error, FULL) if error else None,
        text=clean(call.text, FULL if full else BRIEF),
        text_length=len(call.text),
        tools=[
            ToolCall(name=tool.name, arguments=_arguments(tool.arguments, clean)) for tool in call.tool_calls
        ],
        sample=entry.sample,
        by_metric=entry.by_metric,
        metric=entry.metric,
        repeat=entry.repeat,
        prompt=clean(prompt, FULL) if full and prompt is not None else None,
        raw=clean(call.response.body.decode(errors="replace"), FULL) if full else None,
    )


def _arguments(arguments: object, clean: Clean) -> object:
    try:
        return map_strings(plain(arguments), lambda text: clean(text, FULL))
    except UsageError:
        return "(nested too deep to show)"
