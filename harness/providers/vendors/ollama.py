"""Ollama, and its own /api/chat and /api/generate."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from harness.models import Call, Message
from harness.providers import embeddings
from harness.providers.finishes import read_finish
from harness.providers.framing import Event
from harness.providers.messages import add_system, chat_tool_calls, digest, read_chat_messages
from harness.providers.provider import ApiReader, ErrorReply, NewFinish, Provider, Route
from harness.providers.reply import ParsedReply, ToolPlaces
from harness.providers.values import Json, array, count, obj, string

_PORT = 11434


def _read_request(call: Call, request: Json) -> None:
    add_system(call, request.get("system"))
    read_chat_messages(call, request)
    if "prompt" in request:
        images = digest(array(request.get("images")))
        call.messages.append(Message("user", string(request["prompt"]), attachments=images))
    call.json_mode = bool(request.get("format"))
    call.reply_schema = obj(request.get("format")) or None


def _read_reply(reply: ParsedReply) -> None:
    call, text = reply.call, reply.add_text()
    for event in reply.body.events:
        chunk = obj(event.value)
        said = obj(chunk.get("message"))
        reply.recognised |= "done" in chunk or ("content" in said and "model" in chunk)
        call.reply_model = string(chunk.get("model")) or call.reply_model
        text.add_piece(said, "content")
        text.add_piece(chunk, "response")
        call.has_media |= bool(chunk.get("image") or said.get("images"))
        for node, function, key, call_id in chat_tool_calls(said):
            tool = ToolPlaces(string(function.get("name")), call_id, nodes=[node])
            tool.arguments.add_copy(function, key)
            reply.tools.append(tool)
        if chunk.get("done"):
            reply.ended = True
            read_finish(call, string(chunk.get("done_reason")) or "stop")
            call.input_tokens = count(chunk.get("prompt_eval_count"))
            call.output_tokens = count(chunk.get("eval_count"))
            if chunk.get("done_reason") in ("load", "unload"):  # nothing was asked, so no answer is owed
                call.operation, call.input_tokens = None, 0
        elif chunk.get("done") is False and not call.streamed and call.response.ending == "complete":
            reply.error = "The model stopped before it was done."


def _set_finish(events: Sequence[Event], finish: NewFinish) -> None:
    for event in events:
        if obj(event.value).get("done"):
            event.value["done_reason"] = finish


def _host_url(host: str) -> str:
    """Read it as Ollama's clients do: any part may be missing, and a scheme brings its own port."""
    parts = urlsplit(host if "://" in host else f"//{host}")
    name = parts.hostname or "127.0.0.1"
    port = parts.port or {"http": 80, "https": 443}.get(parts.scheme, _PORT)
    user, at, _ = parts.netloc.rpartition("@")
    address = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
    return f"{parts.scheme or 'http'}://{user}{at}{address}{parts.path.rstrip('/')}"


READER = ApiReader(_read_request, _read_reply, _set_finish)
PROVIDER = Provider(
    "ollama",
    host=r"ollama\.com",
    port=_PORT,
    routes=(
        Route("/api/chat", READER, ("messages",), generic=True),
        Route("/api/generate", READER, ("prompt",), generic=True),
        Route("/api/embed(?:dings)?", embeddings.READER, ("input", "prompt"), generic=True),
    ),
    errors={
        "rate_limit": ErrorReply(429, {"error": "too many requests"}),
        "server_error": ErrorReply(500, {"error": "model runner has unexpectedly stopped"}),
        "credits": ErrorReply(402, {"error": "payment required"}),
    },
    unpriced=True,  # its models share names with hosted ones, but not their prices
    url_variables=("OLLAMA_HOST", "OLLAMA_BASE_URL"),
    url_readers={"OLLAMA_HOST": _host_url},
)
