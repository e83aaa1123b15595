"""Exports as an app's tracer would write them, and traces that are kept already."""

import json

from harness.files import write_whole
from harness.models import Message
from harness.settings import Project
from harness.traces.kept import text_of, trace_file
from harness.traces.model import Answer, Trace, TracedCall
from tests.support.provider import completion

SYSTEM = "Answer in one word."


def logged(question, reply, *, finish="stop", system=SYSTEM, options=None, **fields):
    """A line of a plain log."""
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    request = {"model": "gpt-4o-mini", "messages": messages, **(options or {})}
    return {"request": request, "response": completion(reply, finish=finish).body, **fields}


def span(trace, name, attributes, parent="root", at=0):
    """A span of a flat list. Data is written as JSON, as OTel's attributes need."""
    flat = {key: v if isinstance(v, str | int) else json.dumps(v) for key, v in attributes.items()}
    ids = {"trace_id": trace, "span_id": name, "parent_span_id": None if name == "root" else parent}
    return ids | {"name": name, "start_time": (1_750_000_000 + at) * 10**9, "attributes": flat}


def chat_span(trace, name, messages, parts, at=0):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.input.messages": messages,
        "gen_ai.output.messages": [{"role": "assistant", "parts": parts, "finish_reason": "stop"}],
    }
    return span(trace, name, attributes, at=at)


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def as_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def call(reply="old", question="Hi", *, id="1", messages=None, **fields):
    answer = Answer(text=reply, finish="stop") if isinstance(reply, str) else reply
    messages = messages or [Message("system", SYSTEM), Message("user", question)]
    return TracedCall(id=id, messages=messages, answer=answer, **{"model": "gpt-4o-mini"} | fields)


def keep(root, *calls, case="a", tools=()):
    trace = Trace(id=f"trace-of-{case}", file="export.json", input="Hi", calls=calls, tools=tools)
    write_whole(trace_file(Project.at(root), "demo", case), text_of(trace))
