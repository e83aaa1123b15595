"""Bedrock's own token counts, which stand in a reply's headers or in the last event of its stream."""

from harness.providers.provider import ApiReader
from harness.providers.reply import ParsedReply
from harness.providers.values import count, load, obj


def metered(reader: ApiReader) -> ApiReader:
    """Return a reader that takes Bedrock's counts where the model's reply has none."""

    def read_reply(reply: ParsedReply) -> None:
        reader.read_reply(reply)
        _read_meter(reply)

    return reader._replace(read_reply=read_reply)


def _read_meter(reply: ParsedReply) -> None:
    call, events = reply.call, reply.body.events
    metrics = obj(obj(events[-1].value).get("amazon-bedrock-invocationMetrics")) if events else {}
    reply.ended = reply.ended or bool(metrics)

    def tokens(header: str, field: str) -> int | None:
        text = call.response.headers.get(f"x-amzn-bedrock-{header}-token-count", "")
        return count(metrics.get(f"{field}TokenCount", load(text)))

    fresh = tokens("input", "input")
    if fresh is None or (call.input_tokens and call.usage):
        return
    call.cache_read_tokens = tokens("cache-read-input", "cacheReadInput") or 0
    call.cache_write_tokens = tokens("cache-write-input", "cacheWriteInput") or 0
    call.input_tokens = fresh + call.cache_read_tokens + call.cache_write_tokens
    call.output_tokens, call.usage = tokens("output", "output") or 0, []
