"""What is recorded of a client's MCP message: all but what differs between runs and machines."""

import re
import sys
from pathlib import Path
from typing import Any

from harness.intercept.tools import wire
from harness.models import Request
from harness.providers.values import Json, load, obj

# These set up the session and nothing outside it, so a server that starts late is simply told them again.
SET_UP = ("initialize", "server/discover", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
# A tool's `readOnlyHint` is only a hint, so every tool call is a write.
_READS = re.compile(r".+/list|resources/read|prompts/get|completion/complete|tasks/get")
_NOISE = ("progressToken", "io.modelcontextprotocol/clientInfo", "traceparent", "tracestate", "baggage")
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*):[^/\s]+@")
_SECRET_OPTION = re.compile(r"--([\w-]*(?:key|token|secret|password))(?:=(.*))?", re.IGNORECASE)


def without_secrets(command: list[str]) -> list[Any]:
    """Drop a URL's password, and make an option that may be secret a field, which the scrubber knows."""
    words, given = list[Any](), (_URL_PASSWORD.sub(r"\1@", word) for word in command)
    for word in given:
        if option := _SECRET_OPTION.fullmatch(word):
            words += [f"--{option[1]}", {"password": next(given, "") if option[2] is None else option[2]}]
        else:
            words.append(word)
    return words


def portable(command: list[str], root: Path) -> list[str]:
    """Return a server's command without the places where this machine has installed things."""
    words = []
    for index, word in enumerate(command):
        path = Path(word)
        is_installed = path.is_relative_to(sys.prefix) or not path.is_relative_to(root)
        if word == sys.executable or (index == 0 and path.is_absolute() and is_installed):
            word = path.name
        if word != command[index] or index == 0:
            word = re.sub(r"(^|.*/)python[\d.]*$", "python", word)
        words.append(re.sub(r"^/.*/(site|dist)-packages/", "site-packages/", word))
    return words


def request_of(server: list[Any], message: Json) -> Request:
    """Return the request for a client's JSON-RPC request."""
    method, params = str(message["method"]), dict(obj(message.get("params")))
    if method == "initialize":
        params.pop("clientInfo", None)
    if meta := {name: value for name, value in obj(params.pop("_meta", None)).items() if name not in _NOISE}:
        params["_meta"] = meta
    reads = method in SET_UP or bool(_READS.fullmatch(method))
    name = f"{method}/{params.get('name')}" if method == "tools/call" else method
    return wire.request_for(wire.MCP, name, {"mcp_server": server} | params, reads=reads)


def answer_to(request: Request, asked: Json, answer: Json) -> Request:
    """Return the request that takes `request` further, once the client has answered what the server asked."""
    outcome = {name: answer[name] for name in ("result", "error") if name in answer}
    data = obj(load(request.body)) | {"client_answer": {"to": asked.get("method")} | outcome}
    return Request(request.method, request.url, {}, wire.encoded(data))
