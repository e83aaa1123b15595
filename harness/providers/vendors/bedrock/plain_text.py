"""A prompt in and a text out: Llama, Mistral, Titan, and the older Command and Claude, on Bedrock."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness.models import Call, Choice, Message
from harness.providers.finishes import finish_of, read_finish
from harness.providers.framing import Event
from harness.providers.messages import digest
from harness.providers.provider import ApiReader, NewFinish
from harness.providers.reply import ParsedReply, ValuePlaces
from harness.providers.values import Json, count, obj, objects, string

_LISTS = ("outputs", "results", "generations")
# Each vendor's fields for the text and the reason, and its words for a stop and for the token limit.
_SHAPES = (
    ("generation", "stop_reason", "stop", "length"),
    ("outputText", "completionReason", "FINISH", "LENGTH"),
    ("completion", "stop_reason", "stop_sequence", "max_tokens"),
    ("text", "stop_reason", "stop", "length"),
    ("text", "finish_reason", "COMPLETE", "MAX_TOKENS"),
)


def _read_request(call: Call, request: Json) -> None:
    prompt = string(request.get("prompt") or request.get("inputText"))
    # Of a shape that we cannot read, the digest still tells one question from another.
    call.messages.append(Message("user", prompt, attachments=digest([] if prompt else [request])))


def _read_reply(reply: ParsedReply) -> None:
    call, events = reply.call, reply.body.events
    texts: dict[int, ValuePlaces] = defaultdict(ValuePlaces)
    reasons: dict[int, str] = defaultdict(str)
    recognised = False
    for index, node in _answers(events):
        for _, reason, _, _ in _SHAPES:
            reasons[index] = string(node.get(reason)) or reasons[index]
        if key := next((text for text, *_ in _SHAPES if type(node.get(text)) is str), None):
            texts[index].add_piece(node, key)
            recognised |= key != "text" or "stop_reason" in node or "is_finished" in node
    if not texts:
        return
    read_finish(call, reasons[0])
    call.other_choices = [Choice(texts[n].get(), finish_of(reasons[n])) for n in sorted(texts) if n]
    last = obj(events[-1].value)
    call.input_tokens = count(last.get("prompt_token_count") or last.get("inputTextTokenCount"))
    written = [count(node.get("tokenCount")) or 0 for node in objects(last.get("results"))]
    call.output_tokens = count(last.get("generation_token_count")) or sum(written) or None
    reply.texts, reply.ended = [texts[0]], bool(reasons[0])
    reply.recognised = recognised or reply.ended


def _set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    answers = [node for index, node in _answers(events) if not index]
    for text, reason, stop, length in _SHAPES:
        if any(text in node for node in answers):
            for node in answers:
                if node.get(reason):
                    node[reason] = length if finish == "length" else stop


def _answers(events: Sequence[Event]) -> Iterator[tuple[int, Json]]:
    """Each object that may hold a piece of an answer, after the number of that answer."""
    for event in events:
        data = obj(event.value)
        listed = [node for key in _LISTS for node in objects(data.get(key))]
        for position, node in enumerate(listed or [data]):
            # Titan's `index` may count the pieces of its one answer.
            yield (None if "outputText" in node else count(node.get("index"))) or position, node


READER = ApiReader(_read_request, _read_reply, _set_finish)
