"""The runs of tools that a trace shows, in spans of their own or in later prompts."""

import json
from collections import Counter
from typing import Any

from harness.models import Message, ToolCall
from harness.providers.values import load, obj
from harness.traces.model import Trace, TracedCall, TracedTool
from harness.traces.serving.comparison import as_json


def tool_runs(trace: Trace) -> list[TracedTool]:
    """Return a trace's tools: those with spans, and those whose results only a later request shows."""
    runs = [tool for tool in trace.tools if tool.arguments is not None]
    with_spans = {tool.name for tool in runs}
    seen: Counter[tuple[str | None, str, str, str]] = Counter()  # each turn repeats the results before it
    for call in trace.calls:
        if call.error and call is not trace.calls[0]:
            continue  # its retry shows the same results, and can bear them out
        in_this: Counter[tuple[str | None, str, str, str]] = Counter()
        unanswered: list[ToolCall] = []
        for place, message in enumerate(call.messages):
            unanswered = list(message.tool_calls) or unanswered
            if message.role != "tool":
                continue
            by_id = (each for each in unanswered if each.id and each.id == message.tool_call_id)
            by_name = (each for each in unanswered if not each.id and each.name == message.tool_name)
            asked = next(by_id, None) or next(by_name, None)
            if asked is None:
                continue
            unanswered.remove(asked)
            identity = asked.id, asked.name, as_json(asked.arguments), message.text
            in_this[identity] += 1
            # A result in the first request is history: its tool ran before this trace began.
            is_new = in_this[identity] > seen[identity] and call is not trace.calls[0]
            if is_new and asked.name not in with_spans and not (message.is_error or message.attachments):
                run = TracedTool(id=f"{call.id}.{place}", started=call.started, name=asked.name)
                run.arguments, run.result, run.read_from = asked.arguments, _told(call, message), call.id
                runs.append(run)
        seen |= in_this
    return runs


def _told(call: TracedCall, message: Message) -> Any:
    """Return the result in a tool's message. Gemini takes only an object, so its SDK wraps each in one."""
    data = obj(load(message.text))
    if list(data) == ["result"] and "gemini" in (call.model or ""):
        return json.dumps(data["result"], ensure_ascii=False)
    return message.text
