"""Gemini's generateContent, on its own API and on Vertex. Requests may use camelCase or snake_case."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from harness.models import Call, Choice, Usage
from harness.providers.finishes import finish_of, read_finish
from harness.providers.framing import Event
from harness.providers.messages import add_system, add_turn, tool_call, tool_result
from harness.providers.provider import ApiReader, NewFinish
from harness.providers.reply import ParsedReply, ToolPlaces, choice_index
from harness.providers.values import Json, array, count, dump, listed, obj, objects, string, total

_MEDIA = ("inlineData", "fileData", "executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_GROUNDED_BY = {
    "webSearchQueries": "google_search",
    "imageSearchQueries": "google_search",
    "maps": "google_maps",
    "retrievalQueries": "file_search",
    "retrievedContext": "file_search",
}
# With enum-encoding=int. The two APIs number their reasons alike only up to OTHER.
_SHARED = ("", "STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER")
_FILTERS = ("BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MALFORMED_FUNCTION_CALL")
_VERTEX_REASONS = dict(enumerate((*_SHARED, *_FILTERS, "MODEL_ARMOR", "IMAGE_SAFETY")))
_GEMINI_REASONS = dict(enumerate((*_SHARED, "LANGUAGE", *_FILTERS, "IMAGE_SAFETY")))
_TYPES = dict(enumerate(("", "string", "number", "integer", "boolean", "array", "object", "null")))
_LIMITS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def _read_request(call: Call, request: Json) -> None:
    system = _get(request, "systemInstruction")
    add_system(call, string(system) or listed(obj(system).get("parts")))
    for item in listed(request.get("contents")):
        parts, calls, results = [], [], []
        for part in listed(item.get("parts")):
            if made := obj(_get(part, "functionCall")):
                calls.append(tool_call(made.get("name"), made.get("args"), made.get("id")))
            elif result := obj(_get(part, "functionResponse")):
                value = result.get("response")
                if obj(value).get("name", ...) == result.get("name"):  # the Vercel AI SDK repeats it here
                    value = {key: member for key, member in obj(value).items() if key != "name"}
                failed = bool(obj(value).get("error"))
                results.append(tool_result(dump(value), result.get("id"), result.get("name"), failed))
            elif not part.get("thought"):
                parts.append(part)
        add_turn(call, item.get("role"), parts, calls, results)
    for tool in listed(request.get("tools")):
        for declared in listed(_get(tool, "functionDeclarations")):
            schema = obj(_get(declared, "parametersJsonSchema")) or _json_schema(declared.get("parameters"))
            call.tools[string(declared.get("name"))] = schema
    config = obj(_get(request, "generationConfig"))
    call.json_mode = _get(config, "responseMimeType") == "application/json"
    call.reply_schema = (
        _get(config, "responseJsonSchema") or _json_schema(_get(config, "responseSchema")) or None
    )


def _read_reply(reply: ParsedReply) -> None:
    call, text = reply.call, reply.add_text()
    others: dict[int, Choice] = {}
    usage: Json = {}
    searches = 0
    for event in reply.body.events:
        chunk = obj(event.value)
        reply.recognised |= "candidates" in chunk or "promptFeedback" in chunk or "usageMetadata" in chunk
        call.id = string(chunk.get("responseId")) or call.id
        call.reply_model = string(chunk.get("modelVersion")) or call.reply_model
        if "promptTokenCount" in obj(chunk.get("usageMetadata")):
            usage = chunk["usageMetadata"]
        _read_others(call, chunk, others)
        candidate = _first_candidate(chunk)
        searches = len(array(obj(candidate.get("groundingMetadata")).get("webSearchQueries"))) or searches
        for part in _parts(candidate):
            if made := obj(part.get("functionCall")):
                tool = ToolPlaces(string(made.get("name")), string(made.get("id")), nodes=[part])
                tool.arguments.add_copy(made, "args")
                reply.tools.append(tool)
            elif not part.get("thought"):
                text.add_piece(part, "text")
                call.has_media |= any(map(part.get, _MEDIA))
        for name in _tools_run(candidate):
            reply.note_provider_tool(name)
        feedback = obj(chunk.get("promptFeedback"))
        if blocked := feedback.get("blockReason"):
            call.finish = "refusal"
            call.error = string(feedback.get("blockReasonMessage")) or f"The prompt was blocked: {blocked}"
        elif reason := _reason(call, candidate.get("finishReason")):
            read_finish(call, reason, string(candidate.get("finishMessage")), default="error")
    call.other_choices = [others[index] for index in sorted(others)]
    read_usage(call, usage, searches)
    reply.ended = call.finish is not None and all(other.finish for other in others.values())


def _set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    name = "MAX_TOKENS" if finish == "length" else "STOP"
    candidates = [found for event in events if (found := _first_candidate(obj(event.value)))]
    for candidate in [each for each in candidates if each.get("finishReason")] or candidates[-1:]:
        numbered = type(candidate.get("finishReason")) is int
        candidate["finishReason"] = _SHARED.index(name) if numbered else name


def read_usage(call: Call, usage: Json, searches: int) -> None:
    """Read a `usageMetadata`, and the number of queries that went to Google Search."""
    if "promptTokenCount" not in usage:
        return
    call.input_tokens = total(usage["promptTokenCount"], usage.get("toolUsePromptTokenCount"))
    # Protobuf leaves out a count of zero.
    call.output_tokens = total(0, usage.get("candidatesTokenCount"), usage.get("thoughtsTokenCount"))
    call.cache_read_tokens = count(usage.get("cachedContentTokenCount")) or 0
    if searches and re.search(r"gemini-[12]\.", call.reply_model or call.model or ""):
        searches = 1  # before Gemini 3 the fee is for the prompt, and not for each query
    tier = {"service_tier": string(usage.get("serviceTier")).lower()}
    call.usage = [Usage("google", "default", {"usageMetadata": usage}, {"web_searches": searches}, tier)]


def _parts(candidate: Json) -> list[Json]:
    return objects(obj(candidate.get("content")).get("parts"))


def _tools_run(candidate: Json) -> Iterator[str]:
    """Google's own tools show in parts, or only in what the answer is grounded on."""
    for part in _parts(candidate):
        if part.get("executableCode"):
            yield "code_execution"
        elif made := obj(part.get("toolCall")):
            kind = string(made.get("toolType")).lower()
            yield string(made.get("toolName")) or ("google_search" if "google_search" in kind else kind)
    if grounding := obj(candidate.get("groundingMetadata")):
        for evidence in (grounding, *objects(grounding.get("groundingChunks"))):
            yield from (name for field, name in _GROUNDED_BY.items() if evidence.get(field))
    if candidate.get("urlContextMetadata"):
        yield "url_context"


def _read_others(call: Call, chunk: Json, others: dict[int, Choice]) -> None:
    for position, candidate in enumerate(objects(chunk.get("candidates"))):
        if index := choice_index(candidate, position):
            other = others.setdefault(index, Choice("", None))
            other.text += "".join(
                string(part.get("text")) for part in _parts(candidate) if not part.get("thought")
            )
            other.finish = finish_of(_reason(call, candidate.get("finishReason")), "error") or other.finish


def _first_candidate(chunk: Json) -> Json:
    candidates = enumerate(objects(chunk.get("candidates")))
    return next((each for position, each in candidates if not choice_index(each, position)), {})


def _reason(call: Call, value: Any) -> str:
    if type(value) is int:
        return (_GEMINI_REASONS if call.provider == "gcp.gemini" else _VERTEX_REASONS).get(value, "OTHER")
    return "" if value == "FINISH_REASON_UNSPECIFIED" else string(value)


def _json_schema(value: Any) -> Json:
    """Gemini's OpenAPI dialect as JSON Schema, so that arguments can be validated against it."""
    schema = {_camel(key): item for key, item in obj(value).items() if item is not None}
    kind = schema.pop("type", None)
    name = _TYPES.get(kind, "") if type(kind) is int else string(kind).lower()
    if name and name in _TYPES.values():
        schema["type"] = [name, "null"] if schema.get("nullable") else name
    if "properties" in schema:
        schema["properties"] = {key: _json_schema(item) for key, item in obj(schema["properties"]).items()}
    if "items" in schema:
        schema["items"] = _json_schema(schema["items"])
    if "anyOf" in schema:
        schema["anyOf"] = [_json_schema(item) for item in array(schema["anyOf"])]
    for limit in _LIMITS:  # protobuf writes 64-bit integers as strings
        if re.fullmatch("[0-9]{1,19}", string(schema.get(limit))):
            schema[limit] = int(schema[limit])
    return schema


def _get(node: Json, name: str) -> Any:
    return node.get(name) or node.get(_snake(name))


@cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", name).lower()


def _camel(name: str) -> str:
    return re.sub("_([a-z])", lambda found: found[1].upper(), name)


READER = ApiReader(_read_request, _read_reply, _set_finish)
