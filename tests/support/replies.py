"""Sample exchanges in every format, whole and streamed, built without the product's own writer."""

import base64
import json
import struct
from dataclasses import replace
from zlib import crc32

from tests.support.sample import Sample

JSON, SSE, NDJSON = "application/json", "text/event-stream", "application/x-ndjson"
AWS = "application/vnd.amazon.eventstream"
OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.claude-3-haiku-20240307-v1%3A0"
INVOKE = "https://bedrock-runtime.us-east-1.amazonaws.com/model/{}/invoke"
INTERACTIONS = "https://generativelanguage.googleapis.com/v1beta/interactions"
COHERE = "https://api.cohere.com"
ASKED = [{"role": "user", "content": "Hi"}]


def exchange(url, request, reply, content_type=JSON, status=200, ending="complete"):
    """`reply` is a dict, or a list of chunks."""
    chunks = [json.dumps(reply).encode()] if isinstance(reply, dict) else reply
    headers = {"content-type": content_type, "content-length": str(sum(map(len, chunks)))}
    return Sample("POST", url, json.dumps(request).encode(), status, headers, chunks, ending)


def fetched(url, reply, content_type=JSON, **fields):
    return replace(exchange(url, {}, reply, content_type, **fields), method="GET", request_body=b"")


def pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def sse(events, named=False):
    return [
        ((f"event: {e['type']}\n" if named else "") + f"data: {json.dumps(e)}\n\n").encode() for e in events
    ]


def aws_frame(name, payload, kind="event"):
    headers = {":message-type": kind, f":{kind}-type": name, ":content-type": JSON}
    head = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in headers.items()
    )
    data = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(head) + len(data), len(head))
    frame += struct.pack(">I", crc32(frame)) + head + data
    return frame + struct.pack(">I", crc32(frame))


def aws_chunks(events):
    return [aws_frame("chunk", {"bytes": base64.b64encode(json.dumps(e).encode()).decode()}) for e in events]


def invoked(model, request, reply, stream=False):
    """A vendor's reply, or the events of its stream, with the counts that Bedrock adds."""
    if stream:
        metrics = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 10, "outputTokenCount": 5}}
        frames = aws_chunks([*reply[:-1], reply[-1] | metrics])
        return exchange(INVOKE.format(model) + "-with-response-stream", request, frames, AWS)
    sample = exchange(INVOKE.format(model), request, reply)
    sample.headers |= {"x-amzn-bedrock-input-token-count": "10", "x-amzn-bedrock-output-token-count": "5"}
    return sample


# Each builder answers with `text`, then with a call of the tool `look` when given `arguments`.
# All count 10 tokens in and 5 out.


def openai_chat(text="", arguments=None, stream=False):
    url, request = f"{OPENAI}/chat/completions", {"model": "gpt-4o-mini", "messages": ASKED}
    base = {"id": "r1", "created": 1, "model": "gpt-4o-mini-2024-07-18"}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    reason = "tool_calls" if arguments else "stop"
    made = {"id": "c1", "type": "function"}
    if not stream:
        said = {"role": "assistant", "content": text or None}
        if arguments:
            said["tool_calls"] = [{**made, "function": {"name": "look", "arguments": json.dumps(arguments)}}]
        choices = [{"index": 0, "message": said, "finish_reason": reason}]
        return exchange(
            url, request, {**base, "object": "chat.completion", "choices": choices, "usage": usage}
        )
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces(text))]
    if arguments:
        deltas.append({"tool_calls": [{"index": 0, **made, "function": {"name": "look", "arguments": ""}}]})
        for piece in pieces(json.dumps(arguments)):
            deltas.append({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]})
    base["object"] = "chat.completion.chunk"
    events = [
        {**base, "choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else reason}]}
        for delta in [*deltas, {}]
    ]
    events.append({**base, "choices": [], "usage": usage})
    return exchange(url, request, [*sse(events), b"data: [DONE]\n\n"], SSE)


def openai_completions(text="", arguments=None, stream=False):
    url, request = f"{OPENAI}/completions", {"model": "gpt-3.5-turbo-instruct", "prompt": "Hi"}

    def chunk(piece, reason=None):
        choices = [{"index": 0, "text": piece, "finish_reason": reason}]
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15} if reason else None
        return {"id": "r1", "object": "text_completion", "created": 1, "choices": choices, "usage": usage}

    if not stream:
        return exchange(url, request, chunk(text, "stop"))
    return exchange(
        url, request, [*sse([*map(chunk, pieces(text)), chunk("", "stop")]), b"data: [DONE]\n\n"], SSE
    )


def openai_responses(text="", arguments=None, stream=False):
    url, request = f"{OPENAI}/responses", {"model": "gpt-4o-mini", "input": "Hi"}
    output, events = [], []

    def emit(kind, **fields):
        events.append({"type": f"response.{kind}", "output_index": len(output), **fields})

    if text:
        part = {"type": "output_text", "text": text, "annotations": []}
        item = {"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": [part]}
        place = {"item_id": "m1", "content_index": 0}
        emit("output_item.added", item={**item, "content": []})
        emit("content_part.added", **place, part={**part, "text": ""})
        for piece in pieces(text):
            emit("output_text.delta", **place, delta=piece, logprobs=[])
        emit("output_text.done", **place, text=text, logprobs=[])
        emit("content_part.done", **place, part=part)
        emit("output_item.done", item=item)
        output.append(item)
    if arguments:
        spelled = json.dumps(arguments)
        item = {"type": "function_call", "id": "f1", "call_id": "c1", "name": "look", "arguments": spelled}
        emit("output_item.added", item={**item, "arguments": ""})
        for piece in pieces(spelled):
            emit("function_call_arguments.delta", item_id="f1", delta=piece)
        emit("function_call_arguments.done", item_id="f1", arguments=spelled)
        emit("output_item.done", item=item)
        output.append(item)
    base = {"id": "r1", "object": "response", "created_at": 1, "model": "gpt-4o-mini", "error": None}
    whole = {
        **base,
        "status": "completed",
        "output": output,
        "usage": {"input_tokens": 10, "output_tokens": 5},
    }
    if not stream:
        return exchange(url, request, whole)
    first = {"type": "response.created", "response": {**base, "status": "in_progress", "output": []}}
    events = [first, *events, {"type": "response.completed", "response": whole}]
    numbered = [{**event, "sequence_number": number} for number, event in enumerate(events)]
    return exchange(url, request, sse(numbered, named=True), SSE)


def _anthropic_reply(text, arguments, stream):
    blocks = [{"type": "text", "text": text}] if text else []
    if arguments:
        blocks.append({"type": "tool_use", "id": "c1", "name": "look", "input": arguments})
    base = {"id": "r1", "type": "message", "role": "assistant", "model": "claude-haiku-4-5"}
    outcome = {"stop_reason": "tool_use" if arguments else "end_turn", "stop_sequence": None}
    if not stream:
        return {**base, **outcome, "content": blocks, "usage": {"input_tokens": 10, "output_tokens": 5}}
    begun = {**base, "content": [], "usage": {"input_tokens": 10, "output_tokens": 1}}
    events = [{"type": "message_start", "message": begun}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            blank, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(text)]
        else:
            blank = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(json.dumps(arguments))]
        events.append({"type": "content_block_start", "index": index, "content_block": block | blank})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": outcome, "usage": {"output_tokens": 5}})
    return [*events, {"type": "message_stop"}]


def anthropic(text="", arguments=None, stream=False):
    url = "https://api.anthropic.com/v1/messages"
    request = {"model": "claude-haiku-4-5", "max_tokens": 50, "messages": ASKED}
    reply = _anthropic_reply(text, arguments, stream)
    return exchange(url, request, sse(reply, named=True), SSE) if stream else exchange(url, request, reply)


def bedrock_invoke(text="", arguments=None, stream=False):
    request = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 50, "messages": ASKED}
    reply = _anthropic_reply(text, arguments, stream)
    if not stream:
        return exchange(f"{BEDROCK}/invoke", request, reply)
    return exchange(f"{BEDROCK}/invoke-with-response-stream", request, aws_chunks(reply), AWS)


def _converse_reply(text, arguments, stream):
    reason = {"stopReason": "tool_use" if arguments else "end_turn"}
    usage = {"usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}}
    made = {"toolUseId": "c1", "name": "look"}
    if not stream:
        blocks = [{"text": text}] * bool(text) + [{"toolUse": {**made, "input": arguments}}] * bool(arguments)
        return {"output": {"message": {"role": "assistant", "content": blocks}}, **reason, **usage}
    events = [("messageStart", {"role": "assistant"})]
    events += [("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": p}}) for p in pieces(text)]
    if arguments:
        at = {"contentBlockIndex": 99}
        events.append(("contentBlockStart", {**at, "start": {"toolUse": made}}))
        for piece in pieces(json.dumps(arguments)):
            events.append(("contentBlockDelta", {**at, "delta": {"toolUse": {"input": piece}}}))
        events.append(("contentBlockStop", at))
    return [*events, ("messageStop", reason), ("metadata", usage)]


def bedrock_converse(text="", arguments=None, stream=False):
    request = {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    reply = _converse_reply(text, arguments, stream)
    if not stream:
        return exchange(f"{BEDROCK}/converse", request, reply)
    return exchange(f"{BEDROCK}/converse-stream", request, [aws_frame(*event) for event in reply], AWS)


def bedrock_nova(text="", arguments=None, stream=False):
    request = {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    reply = _converse_reply(text, arguments, stream)
    if stream:
        for number, (_, event) in enumerate(reply):
            if "text" in event.get("delta", {}):
                event["contentBlockIndex"] = number  # each piece is a block of its own
        reply = [{name: event} for name, event in reply]
    return invoked("amazon.nova-micro-v1%3A0", request, reply, stream)


def bedrock_openai(text="", arguments=None, stream=False):
    chunks = [chunk.removeprefix(b"data: ") for chunk in openai_chat(text, arguments, stream).chunks]
    events = [json.loads(chunk) | {"model": None} for chunk in chunks if b"[DONE]" not in chunk]
    return invoked("openai.gpt-oss-20b-1%3A0", {"messages": ASKED}, events if stream else events[0], stream)


def _plain(model, request, saying, reason, text, stream):
    events = [*(saying(piece, None) for piece in pieces(text)), saying("", reason)]
    return invoked(model, request, events if stream else saying(text, reason), stream)


def bedrock_llama(text="", arguments=None, stream=False):
    def saying(text, reason):
        return {"generation": text, "generation_token_count": 1, "stop_reason": reason}

    return _plain("meta.llama3-8b-instruct-v1%3A0", {"prompt": "Hi"}, saying, "stop", text, stream)


def bedrock_mistral(text="", arguments=None, stream=False):
    def saying(text, reason):
        return {"outputs": [{"text": text, "stop_reason": reason}]}

    return _plain("mistral.mistral-7b-instruct-v0%3A2", {"prompt": "Hi"}, saying, "stop", text, stream)


def bedrock_mistral_chat(text="", arguments=None, stream=False):
    def saying(text, reason):
        return {"choices": [{"index": 0, "message": {"content": text}, "stop_reason": reason}]}

    return _plain("mistral.mistral-large-2402-v1%3A0", {"messages": ASKED}, saying, "stop", text, stream)


def bedrock_titan(text="", arguments=None, stream=False):
    def saying(text, reason):
        said = {"outputText": text, "completionReason": reason}
        return {**said, "index": 0} if stream else {"results": [said]}

    return _plain("amazon.titan-text-lite-v1", {"inputText": "Hi"}, saying, "FINISH", text, stream)


COHERE_USAGE = {
    "billed_units": {"input_tokens": 2, "output_tokens": 4},
    "tokens": {"input_tokens": 10.0, "output_tokens": 5.0},
}


def cohere(text="", arguments=None, stream=False):
    url, request = f"{COHERE}/v2/chat", {"model": "command-r-08-2024", "messages": ASKED}
    outcome = {"finish_reason": "TOOL_CALL" if arguments else "COMPLETE", "usage": COHERE_USAGE}

    def made(spelled):
        return {"id": "c1", "type": "function", "function": {"name": "look", "arguments": spelled}}

    def event(kind, **said):
        return {"type": kind, "index": 0, "delta": {"message": said}}

    if not stream:
        said = {"role": "assistant", "content": [{"type": "text", "text": text}]}
        said |= {"tool_calls": [made(json.dumps(arguments))]} if arguments else {}
        return exchange(url, request, {"id": "r1", "message": said, **outcome})
    events = [{"id": "r1", "type": "message-start", "delta": {"message": {"role": "assistant"}}}]
    events.append(event("content-start", content={"type": "text", "text": ""}))
    events += [event("content-delta", content={"text": piece}) for piece in pieces(text)]
    if arguments:
        events.append(event("tool-call-start", tool_calls=made("")))
        for piece in pieces(json.dumps(arguments)):
            events.append(event("tool-call-delta", tool_calls={"function": {"arguments": piece}}))
        events.append({"type": "tool-call-end", "index": 0})
    events.append({"type": "message-end", "delta": outcome})
    return exchange(url, request, [*sse(events, named=True), b"data: [DONE]\n\n"], SSE)


def _cohere_v1_reply(text, arguments, stream):
    calls = {"tool_calls": [{"name": "look", "parameters": arguments}]} if arguments else {}
    whole = {"generation_id": "r1", "text": text, **calls, "finish_reason": "COMPLETE"}
    if not stream:
        return whole
    events = [{"event_type": "stream-start", "generation_id": "r1"}]
    events += [{"event_type": "text-generation", "text": piece} for piece in pieces(text)]
    events += [{"event_type": "tool-calls-generation", **calls}] * bool(arguments)
    return [*events, {"event_type": "stream-end", "finish_reason": "COMPLETE", "response": whole}]


def cohere_v1(text="", arguments=None, stream=False):
    url, request = f"{COHERE}/v1/chat", {"model": "command-r-08-2024", "message": "Hi"}
    reply = _cohere_v1_reply(text, arguments, stream)
    (reply[-1]["response"] if stream else reply)["meta"] = COHERE_USAGE
    if not stream:
        return exchange(url, request, reply)
    return exchange(url, request, [json.dumps(e).encode() + b"\n" for e in reply], "application/stream+json")


def bedrock_cohere(text="", arguments=None, stream=False):
    reply = _cohere_v1_reply(text, arguments, stream)
    return invoked("cohere.command-r-v1%3A0", {"message": "Hi"}, reply, stream)


def interactions(text="", arguments=None, stream=False):
    request = {"model": "gemini-2.5-flash", "input": "Hi"}
    usage = {"total_input_tokens": 10, "total_output_tokens": 3, "total_thought_tokens": 2}
    base = {"id": "r1", "object": "interaction", "model": "gemini-2.5-flash"}
    done = {**base, "status": "requires_action" if arguments else "completed", "usage": usage}
    thought = {"type": "thought_summary", "content": {"type": "text", "text": "Hm."}}
    # Each step: whole, as a stream opens it, and its deltas.
    steps = [({"type": "thought", "summary": [thought["content"]]}, {"type": "thought"}, [thought])]
    if text:
        whole = {"type": "model_output", "content": [{"type": "text", "text": text}]}
        steps.append((whole, {"type": "model_output"}, [{"type": "text", "text": p} for p in pieces(text)]))
    if arguments:
        whole = {"type": "function_call", "id": "c1", "name": "look", "arguments": arguments}
        deltas = [{"type": "arguments_delta", "arguments": p} for p in pieces(json.dumps(arguments))]
        steps.append((whole, {**whole, "arguments": {}}, deltas))
    if not stream:
        return exchange(INTERACTIONS, request, {**done, "steps": [whole for whole, _, _ in steps]})
    events = [{"event_type": "interaction.created", "interaction": {**base, "status": "in_progress"}}]
    for index, (_, opening, deltas) in enumerate(steps):
        events.append({"event_type": "step.start", "index": index, "step": opening})
        events += [{"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"event_type": "step.stop", "index": index})
    events.append({"event_type": "interaction.completed", "interaction": done})
    return exchange(INTERACTIONS, request, [*sse(events), b"event: done\ndata: [DONE]\n\n"], SSE)


def gemini(text="", arguments=None, stream=False, array=False):
    request = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
    parts = [{"text": piece} for piece in (pieces(text) if stream else [text]) if piece]
    if arguments:
        parts.append({"functionCall": {"name": "look", "args": arguments}})
    groups = [[part] for part in parts] if stream else [parts]
    chunks = [{"candidates": [{"content": {"role": "model", "parts": group}}]} for group in groups]
    chunks[-1]["candidates"][0]["finishReason"] = "STOP"
    chunks[-1]["usageMetadata"] = {"promptTokenCount": 10, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
    if not stream:
        return exchange(f"{GEMINI}:generateContent", request, chunks[0])
    if array:
        return exchange(f"{GEMINI}:streamGenerateContent", request, [json.dumps(chunks, indent=2).encode()])
    return exchange(f"{GEMINI}:streamGenerateContent?alt=sse", request, sse(chunks), SSE)


def gemini_array(text="", arguments=None, stream=False):
    return gemini(text, arguments, stream, array=True)


def _ollama(path, request, saying, text, arguments, stream):
    url, request = f"http://localhost:11434/api/{path}", {"model": "smollm2", **request}
    last = {"model": "smollm2", "done": True, "done_reason": "stop", "prompt_eval_count": 10, "eval_count": 5}
    if not stream:
        return exchange(url, request, last | saying(text, arguments))
    said = [saying(piece, None) for piece in pieces(text)] + [saying("", arguments)] * bool(arguments)
    lines = [{"model": "smollm2", "done": False, **each} for each in said] + [last | saying("", None)]
    return exchange(url, request, [json.dumps(line).encode() + b"\n" for line in lines], NDJSON)


def ollama_chat(text="", arguments=None, stream=False):
    def saying(text, arguments):
        calls = {"tool_calls": [{"function": {"name": "look", "arguments": arguments}}]} if arguments else {}
        return {"message": {"role": "assistant", "content": text, **calls}}

    return _ollama("chat", {"messages": ASKED}, saying, text, arguments, stream)


def ollama_generate(text="", arguments=None, stream=False):
    return _ollama("generate", {"prompt": "Hi"}, lambda text, _: {"response": text}, text, None, stream)


WITH_TOOLS = (
    openai_chat,
    openai_responses,
    anthropic,
    gemini,
    gemini_array,
    bedrock_converse,
    bedrock_invoke,
    bedrock_nova,
    bedrock_openai,
    bedrock_cohere,
    ollama_chat,
    interactions,
    cohere,
    cohere_v1,
)
FORMATS = (
    *WITH_TOOLS,
    openai_completions,
    ollama_generate,
    bedrock_llama,
    bedrock_mistral,
    bedrock_mistral_chat,
    bedrock_titan,
)

_VERTEX = "https://us-central1-aiplatform.googleapis.com/v1/projects/p/locations/l/publishers/google/models"
EMBEDDINGS = {
    "openai": exchange(
        f"{OPENAI}/embeddings",
        {"model": "text-embedding-3-small", "input": ["a", "b"]},
        {"data": [{"index": n, "embedding": [n + 0.5]} for n in range(2)], "usage": {"prompt_tokens": 2}},
    ),
    "ollama": exchange(
        "http://localhost:11434/api/embed",
        {"model": "all-minilm", "input": ["a", "b"]},
        {"embeddings": [[0.5], [1.5]], "prompt_eval_count": 2},
    ),
    "cohere": exchange(
        f"{COHERE}/v2/embed",
        {"model": "embed-v4.0", "texts": ["a", "b"]},
        {
            "embeddings": {"int8": None, "float": [[0.5], [1.5]]},
            "meta": {"billed_units": {"input_tokens": 2}},
        },
    ),
    "gcp.gemini": exchange(
        f"{GEMINI}:batchEmbedContents",
        {"requests": [{"content": {"parts": [{"text": text}]}} for text in "ab"]},
        {"embeddings": [{"values": [0.5]}, {"values": [1.5]}], "usageMetadata": {"promptTokenCount": 2}},
    ),
    "gcp.vertex_ai": exchange(
        f"{_VERTEX}/text-embedding-005:predict",
        {"instances": [{"content": text} for text in "ab"]},
        {
            "predictions": [
                {"embeddings": {"values": [n], "statistics": {"token_count": 1}}} for n in range(2)
            ]
        },
    ),
}

_RANKED = [{"index": 1, "relevance_score": 0.9}, {"index": 0, "relevance_score": 0.2}]
_TO_RANK = {"query": "Which?", "documents": ["a", {"text": "b"}]}
RERANKS = {
    "cohere": exchange(
        f"{COHERE}/v2/rerank",
        {"model": "rerank-v3.5", **_TO_RANK},
        {"results": _RANKED, "meta": {"billed_units": {"search_units": 1}}},
    ),
    "voyage": exchange(
        "https://api.voyageai.com/v1/rerank",
        {"model": "rerank-2", **_TO_RANK},
        {"data": _RANKED, "usage": {"total_tokens": 2}},
    ),
    "vllm": exchange(
        "http://127.0.0.1:8000/rerank",
        {"model": "bge-reranker", **_TO_RANK},
        {"results": _RANKED, "usage": {"total_tokens": 2}},
    ),
    "bedrock_invoke": exchange(INVOKE.format("amazon.rerank-v1%3A0"), _TO_RANK, {"results": _RANKED}),
    "bedrock": exchange(
        "http://127.0.0.1:8000/rerank",
        {
            "queries": [{"type": "TEXT", "textQuery": {"text": "Which?"}}],
            "sources": [{"inlineDocumentSource": {"textDocument": {"text": text}}} for text in "ab"],
            "rerankingConfiguration": {
                "bedrockRerankingConfiguration": {"modelConfiguration": {"modelArn": "arn:x/amazon.rerank"}}
            },
        },
        {"results": [{"index": 1, "relevanceScore": 0.9}, {"index": 0, "relevanceScore": 0.2}]},
    ),
}
