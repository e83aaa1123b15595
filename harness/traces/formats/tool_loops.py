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
        database.execute("CREATE TABLE asked (key TEXT, trace TEXT, PRIMARY KEY (key, trace)) WITHOUT ROWID")
        database.execute("CREATE TABLE joined (span TEXT PRIMARY KEY, trace TEXT) WITHOUT ROWID")

    def trace_for(self, call: TracedCall, span_id: str, own: str, *, may_join: bool = True) -> str:
        """Return the id of the trace that a call continues, or else `own`."""
        span = f"{own} {span_id}"
        for (trace_id,) in self._database.execute("SELECT trace FROM joined WHERE span = ?", (span,)):
            return string(trace_id)  # it is exported twice
        trace_id = (may_join and self._continued_by(call)) or own
        asks = call.answer is not None and bool(call.answer.tool_calls)
        if asks or trace_id != own:
            self._database.execute("INSERT INTO joined VALUES (?, ?)", (span, trace_id))
        if asks and call.answer:
            made = [tool_call(each.name, each.arguments, each.id) for each in call.answer.tool_calls]
            for key in filter(None, (fingerprint(call.messages, made), call.answer.id)):
                self._database.execute("INSERT OR IGNORE INTO asked VALUES (?, ?)", (key, trace_id))
        return trace_id

    def _continued_by(self, call: TracedCall) -> str:
        """Return the one trace that waits for a call's results. Of several, it may be another user's."""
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
            waiting = self._database.execute(
                "SELECT trace FROM asked WHERE key = ? LIMIT 2", (key,)
            ).fetchall()
            if len(waiting) == 1:
                if call.answer:  # one that failed may be tried again
                    self._database.execute("DELETE FROM asked WHERE key = ?", (key,))
                return string(waiting[0][0])
        return ""
