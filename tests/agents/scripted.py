"""The model and the docs site that the agents meet. A task's text names its script."""

import json
import re
from urllib.parse import parse_qs, urlsplit

from tests.support.provider import Reply, stream

TASKS = ("healthy", "cut", "reworded", "invalid", "growing")
_LOOKUPS = {
    "healthy": [("docs__search", "timeout")],
    "cut": [("docs__log", "deploys")],
    "reworded": [("docs__search", words) for words in ("time limit", "deadline", "how long to wait")],
    "invalid": [("docs__search", "since:yesterday")],
    "growing": [("docs__search", f"chapter {n}") for n in range(8)],
}


def site(heard):
    [query] = parse_qs(urlsplit(heard.path).query)["q"]
    if query.startswith("chapter"):
        text = f"This is a line of {query}.\n" * 200
    else:
        text = {
            "timeout": "Set it to 30. A lower one gives an error, or a truncated reply.",
            "deploys": "".join(f"deploy {n} finished without trouble\n" for n in range(100)),
            "since:yesterday": "1 validation error for Search\nsince\n  Input should be a valid date",
        }.get(query, "[]")
    return Reply(text.encode(), headers={"content-type": "text/plain"})


def model(heard):
    messages, tools = heard.json["messages"], {tool["function"]["name"] for tool in heard.json["tools"]}
    work = re.search(r"Working Directory: (.*)", messages[0]["content"])[1]
    task = re.search("|".join(TASKS), str(messages[1]["content"]))[0]
    steps = [(name, {"query": query}) for name, query in _LOOKUPS[task]]
    edit = ("editor", {"path": f"{work}/settings.ini", "old_text": "timeout = 5", "new_text": "timeout = 30"})
    if "submit_and_exit" in tools:  # Cline
        steps += [
            ("read_files", {"files": [{"path": f"{work}/{name}"} for name in ("notes.md", "build.log")]}),
            edit,
            ("run_commands", {"commands": [f"cat {work}/build.log && rm {work}/build.log"]}),
            ("submit_and_exit", {"summary": "The timeout is now 30.", "verified": True}),
        ]
    else:
        steps += [("read", {"path": f"{work}/notes.md"}), edit]
    turn = sum(message["role"] == "assistant" for message in messages)
    deltas = _tool_call(turn, *steps[turn]) if turn < len(steps) else [{"content": "The timeout is now 30."}]
    choices = [{"index": 0, "delta": delta} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls" if turn < len(steps) else "stop"})
    events = [{"choices": [choice]} for choice in choices]
    events.append({"choices": [], "usage": {"prompt_tokens": len(heard.body) // 4, "completion_tokens": 20}})
    lines = [json.dumps({"id": f"reply-{turn}", "model": "gpt-4o-mini", **event}) for event in events]
    return stream([f"data: {line}\n\n".encode() for line in [*lines, "[DONE]"]])


def _tool_call(turn, name, arguments):
    """In short pieces, so that each path is split as a real stream splits it."""
    opening = {"id": f"call_{turn}", "type": "function", "function": {"name": name, "arguments": ""}}
    pieces = [{"function": {"arguments": piece}} for piece in re.findall(".{1,12}", json.dumps(arguments))]
    return [{"tool_calls": [{"index": 0, **piece}]} for piece in (opening, *pieces)]
