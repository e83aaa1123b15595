"""Anthropic's Messages: direct, on Vertex, and through Bedrock's invoke."""

from collections.abc import Iterator

from harness.providers.framing import Body, Event
from harness.providers.values import Json, dump, obj, objects, string
from harness.traces.replies.bedrock import aws_head
from harness.traces.replies.draft import Dialect, Draft, arguments_object, asks_for_stream, without_nulls

_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "refusal": "refusal"}
_OUTCOME = ("stop_reason", "stop_sequence", "stop_details")
_BEDROCK_STREAM = "/invoke-with-response-stream"


def _build(draft: Draft) -> Json:
    content: list[Json] = []
    if draft.answer.text:
        content.append({"type": "text", "text": draft.answer.text})
    for number, tool in enumerate(draft.answer.tool_calls):
        block: Json = {
            "type": "tool_use",
            "id": tool.id or draft.make_id("toolu_", number),
            "name": tool.name,
        }
        if _is_streamed(draft):  # a stream carries the arguments as text, which may be cut
            block["input"] = tool.arguments
        else:
            block["input"] = arguments_object(tool)
        content.append(block)
    return _envelope(draft) | {"content": content}


def _restore(draft: Draft, whole: Json) -> Json | None:
    if not isinstance(whole.get("content"), list):
        return None
    content = [without_nulls(block, "parsed_output") for block in objects(whole["content"])]
    return _envelope(draft) | without_nulls(whole) | {"content": content}


def _envelope(draft: Draft) -> Json:
    # The SDK needs both counts. A call that read no tokens has an unknown cost, never a zero one.
    read, written = draft.tokens or (0, 0)
    envelope: Json = {
        "id": draft.answer.id or draft.make_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": draft.model,
        "stop_reason": _REASONS[draft.finish],
        "stop_sequence": None,
        "stop_details": None,
        "usage": {"input_tokens": read, "output_tokens": written},
    }
    if draft.answer.refusal:
        envelope["stop_details"] = {"type": "refusal", "category": None, "explanation": draft.answer.refusal}
    return envelope


def _is_streamed(draft: Draft) -> bool:
    return asks_for_stream(draft) or draft.path.endswith((_BEDROCK_STREAM, ":streamRawPredict"))


def _stream(draft: Draft, whole: Json) -> Body:
    values = list(_events(whole))
    if draft.path.endswith(_BEDROCK_STREAM):
        return Body("aws", [Event(value, head=aws_head("chunk"), wrapped=True) for value in values])
    return Body("sse", [Event(value, name=value["type"]) for value in values])


def _events(whole: Json) -> Iterator[Json]:
    begun: Json = whole | dict.fromkeys(_OUTCOME) | {"content": []}
    # Clients differ in whether they add the last count to this one or take it in its place.
    begun["usage"] = obj(whole["usage"]) | {"output_tokens": 0}
    yield {"type": "message_start", "message": begun}
    for index, block in enumerate(whole["content"]):
        opening, deltas = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    outcome = {key: whole[key] for key in (*_OUTCOME, "container") if key in whole}
    yield {"type": "message_delta", "delta": outcome, "usage": whole["usage"]}
    yield {"type": "message_stop"}


def _split(block: Json) -> tuple[Json, list[Json]]:
    """Return a block as it opens, and the deltas that fill it. Other kinds open whole."""
    kind = string(block.get("type"))
    if kind == "text":
        opening = block | {"text": ""}
        deltas = [{"type": "citations_delta", "citation": each} for each in objects(block.get("citations"))]
        if deltas:
            opening["citations"] = []
        return opening, [*deltas, {"type": "text_delta", "text": block.get("text", "")}]
    if kind == "thinking":
        return block | {"thinking": "", "signature": ""}, [
            {"type": "thinking_delta", "thinking": block.get("thinking", "")},
            {"type": "signature_delta", "signature": block.get("signature", "")},
        ]
    if kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
        arguments = block.get("input", {})
        if not isinstance(arguments, str):
            arguments = dump(arguments)
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
    if kind == "compaction":
        carried = {key: block[key] for key in ("content", "encrypted_content") if key in block}
        return block | dict.fromkeys(carried), [{"type": "compaction_delta"} | carried]
    return block, []


DIALECT = Dialect("anthropic", _build, _is_streamed, _stream, _restore)
