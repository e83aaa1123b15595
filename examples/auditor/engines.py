"""Two ways to reach the same model. Each takes a system prompt and messages, and returns the reply."""

import json
import urllib.request

from anthropic import Anthropic

SERVER = "http://127.0.0.1:11434"
MODEL = "smollm2"
MAX_TOKENS = 64

client = Anthropic(base_url=SERVER, api_key="ollama")


def ask_ollama(system: str, messages: list[dict]) -> str:
    body = {
        "model": MODEL,
        "messages": [{"role": "system", "content": system}, *messages],
        "format": "json",
        "stream": False,
        "options": {"temperature": 0, "num_predict": MAX_TOKENS},
    }
    request = urllib.request.Request(
        f"{SERVER}/api/chat", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=600) as response:
        return json.load(response)["message"]["content"]


def ask_anthropic(system: str, messages: list[dict]) -> str:
    reply = client.messages.create(
        model=MODEL, system=system, messages=messages, max_tokens=MAX_TOKENS, extra_body={"temperature": 0}
    )
    return "".join(block.text for block in reply.content if block.type == "text")
