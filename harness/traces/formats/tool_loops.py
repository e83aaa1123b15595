"""Joining the calls of a tool loop, where no span or id stands for the whole run."""

import sqlite3
from dataclasses import replace

from harness.providers.messages import tool_call
from harness.providers.values import string
from harness.traces.formats.content.conversation import fingerprint, last_step
from harness.traces.model import TracedCall


class ToolLoops:
    """Finds, for a call that carries tools' results, the trace of the earlier call that asked for them."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE steps (key TEXT PRIMARY KEY, trace TEXT) WITHOUT ROWID")

    def note(self, call: TracedCall, trace_id: str) -> None:
        """Note a call, in case a later one continues it."""
        if not call.answer or not call.answer.tool_calls:
            return
        made = [tool_call(each.name, each.arguments, each.id) for each in call.answer.tool_calls]
        for key in filter(None, (fingerprint(call.messages, made), call.answer.id)):
            self._database.execute("REPLACE INTO steps VALUES (?, ?)", (key, trace_id))

    def continued_by(self, call: TracedCall) -> str:
        """Return the id of the trace that a call continues, or an empty text."""
        if not call.messages or call.messages[-1].role != "tool":
            return ""
        keys = [string(call.options.get("previous_response_id"))]
        step = last_step(call.messages)
        if step:
            history, turn = step
            # Where a provider gives its calls no ids, a client may make some up.
            nameless = [replace(made, id=None) for made in turn.tool_calls]
            keys = [fingerprint(history, turn.tool_calls), fingerprint(history, nameless)]
        for key in keys:
            for (trace_id,) in self._database.execute("SELECT trace FROM steps WHERE key = ?", (key,)):
                return string(trace_id)
        return ""
