"""Bedrock's Converse and ConverseStream."""

import struct
from collections.abc import Iterator

from harness.providers.framing import Body, Event
from harness.providers.values import Json
from harness.traces.replies.draft import CannotWrite, Dialect, Draft, arguments_object

_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "refusal": "content_filtered",
}
_STRING_HEADER = 7  # the type of a header's value, in an AWS event stream


def aws_head(event_type: str) -> bytes:
    """Return the headers of a frame in an AWS event stream."""
    headers = {":event-type": event_type, ":content-type": "application/json", ":message-type": "event"}
    head = b""
    for name, value in headers.items():
        head += bytes([len(name)]) + name.encode()
        head += struct.pack(">BH", _STRING_HEADER, len(value)) + value.encode()
    return head


def _build(draft: Draft) -> Json:
    answer = draft.answer
    if answer.refusal:
        raise CannotWrite("has a refusal apart from its text, and Bedrock's Converse has no place for one")
    content: list[Json] = []
    if answer.text:
        content.append({"text": answer.text})
    for number, tool in enumerate(answer.tool_calls):
        use: Json = {"toolUseId": tool.id or draft.make_id("tooluse_", number), "name": tool.name}
        if _is_streamed(draft):  # a stream carries the arguments as text, which may be cut
            use["input"] = tool.arguments
        else:
            use["input"] = arguments_object(tool)
        content.append({"toolUse": use})
    reason = _REASONS[draft.finish]
    if draft.finish == "refusal" and draft.asked.get("guardrailConfig"):
        reason = "guardrail_intervened"
    # The API always has both counts. A call that read no tokens has an unknown cost, never a zero one.
    read, written = draft.tokens or (0, 0)
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": reason,
        "usage": {"inputTokens": read, "outputTokens": written, "totalTokens": read + written},
        "metrics": {"latencyMs": 0},
    }


def _is_streamed(draft: Draft) -> bool:
    return draft.path.endswith("/converse-stream")


def _stream(draft: Draft, whole: Json) -> Body:
    return Body("aws", [Event(value, head=aws_head(name)) for name, value in _events(whole)])


def _events(whole: Json) -> Iterator[tuple[str, Json]]:
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(whole["output"]["message"]["content"]):
        place: Json = {"contentBlockIndex": index}
        if "toolUse" in block:
            use = dict(block["toolUse"])
            arguments = use.pop("input")
            yield "contentBlockStart", place | {"start": {"toolUse": use}}
            yield "contentBlockDelta", place | {"delta": {"toolUse": {"input": arguments}}}
        else:
            yield "contentBlockDelta", place | {"delta": block}
        yield "contentBlockStop", place
    yield "messageStop", {"stopReason": whole["stopReason"]}
    yield "metadata", {"usage": whole["usage"], "metrics": whole["metrics"]}


DIALECT = Dialect(None, _build, _is_streamed, _stream)
