"""Decoded calls, built directly."""

from harness.models import Call, Message, ToolCall
from harness.providers.decode import decode
from tests.support.sample import Sample

LOOKUP = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}


def chat(text="", prompt="Score it.", *, status=200, ending="complete", **fields):
    fields = {"messages": [Message("user", prompt)], "finish": "stop", "model": "m", **fields}
    exchange = Sample("POST", "http://model.test/v1/chat/completions", b"", status, ending=ending)
    return Call(*exchange, "openai", "chat", text=text, **fields)


def failed(cause, prompt="Score it.", status=500, **fields):
    return chat("", prompt, status=status, failure=cause, finish=None, **fields)


def http(body, status=200, request=b""):
    return decode(*Sample("GET", "http://tool.test/", request, status, chunks=[body.encode()]))


def agent(*steps, prompt="Help.", tools=None, keep=None, ids=True, tokens=100):
    """One call a step of (name, arguments, result), then the answer. `keep` trims the history."""
    tools = tools or {name: {"type": "object"} for name, *_ in steps}
    calls, history = [], []

    def ask(**reply):
        messages = [Message("user", prompt), *history[-2 * keep if keep else 0 :]]
        calls.append(chat(messages=messages, tools=tools, input_tokens=tokens, **reply))

    for number, (name, arguments, result) in enumerate(steps):
        tool = ToolCall(name, arguments, f"call_{number}" if ids else None)
        ask(tool_calls=[tool], finish="tool_calls")
        history.append(Message("assistant", tool_calls=[ToolCall(name, arguments, tool.id)]))
        history.append(Message("tool", result, tool_call_id=tool.id, tool_name=None if ids else name))
    ask(text="Done.")
    return calls
