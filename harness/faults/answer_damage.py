"""The faults that change a model's answer, in place in its parsed reply.

Each returns what it did, or None when it does not apply.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

from harness.diagnose.jsontext import scan
from harness.faults.json_damage import change_list, change_type
from harness.providers.reply import ParsedReply, split_text
from harness.providers.values import dump, load


def _set_text(reply: ParsedReply, text: str) -> None:
    texts = [each for each in reply.texts if each.get()]
    if texts:
        for places, share in zip(texts, split_text(text, [len(each.get()) for each in texts]), strict=True):
            places.set(share)


def _code_fence(reply: ParsedReply, _: Random) -> str | None:
    text = reply.call.text.strip()
    if not isinstance(load(text), dict | list):
        return None
    _set_text(reply, f"```json\n{text}\n```")
    return "put the JSON in a Markdown fence"


def _surrounding_text(reply: ParsedReply, _: Random) -> str | None:
    text = reply.call.text.strip()
    unfenced = text.removeprefix("```").removeprefix("json").removesuffix("```")
    if not isinstance(load(unfenced), dict | list):
        return None
    _set_text(reply, f"Here is the result:\n\n{text}\n\nLet me know if you need anything else.")
    return "put a sentence before and after the JSON"


def _control_bytes(reply: ParsedReply, random: Random) -> str | None:
    """To wrap a line, `ollama run` prints part of a word, moves back, erases it and starts it again."""
    text = reply.call.text
    words = list(re.finditer(r"\w{2,}", text)) or list(re.finditer(r"\S", text))
    if not words:
        return None
    word = random.choice(words)
    fragment = word[0][: (len(word[0]) + 1) // 2]
    _set_text(reply, f"{text[: word.start()]}{fragment}\x1b[{len(fragment)}D\x1b[K\n{text[word.start() :]}")
    return f"put terminal escapes at character {word.start()}"


def _truncated(reply: ParsedReply, random: Random) -> str | None:
    def shortened(size: int) -> int:
        return max(1, int(size * random.uniform(0.4, 0.7)))

    text = reply.call.text.rstrip()
    if reply.tools:
        tool = reply.tools[-1]
        arguments = tool.arguments.get()
        if isinstance(arguments, dict):  # sent parsed, so the fields that were finished remain
            tool.arguments.set(dict(list(arguments.items())[: len(arguments) // 2]))
        elif isinstance(arguments, str):
            tool.arguments.set(arguments[: shortened(len(arguments))])
        what = f"cut the arguments of {tool.name} at the token limit"
    elif len(text) > 1:
        kept = shortened(len(text))
        _set_text(reply, text[:kept])
        what = f"cut the text after {kept} of {len(text)} characters"
    else:
        return None
    return what


def _empty(reply: ParsedReply, _: Random) -> str | None:
    if not reply.call.text and not reply.tools:
        return None
    _set_text(reply, "")
    if unwanted := {id(node) for tool in reply.tools for node in tool.nodes}:
        reply.body.events = [event for event in reply.body.events if id(event.value) not in unwanted]
        for event in reply.body.events:
            _remove(event.value, unwanted)
    return "removed the whole answer"


def _remove(value: Any, unwanted: set[int]) -> None:
    if isinstance(value, list):
        value[:] = [item for item in value if id(item) not in unwanted]
        for item in value:
            _remove(item, unwanted)
    elif isinstance(value, dict):
        for key, item in list(value.items()):
            _remove(item, unwanted)
            if id(item) in unwanted or (key == "tool_calls" and not item):
                del value[key]


def _change_json(reply: ParsedReply, change: Callable[[Any], str | None]) -> str | None:
    """Apply `change` to the longest JSON object or list in the text, and keep the words around it."""
    text = reply.call.text
    sources = [
        found.source.strip() for found in scan(text).candidates if isinstance(found.value, dict | list)
    ]
    if not sources:
        return None
    source = max(sources, key=len)
    value = load(source)  # the scanner's own value is shared, and must not change
    if what := change(value):
        thinking = text.lstrip().startswith("<think>")  # such a block may hold a draft of the same JSON
        start = text.index(source, text.find("</think>") if thinking else 0)
        changed = json.dumps(value, ensure_ascii=False, indent=2 if "\n" in source else None)
        _set_text(reply, text[:start] + changed + text[start + len(source) :])
    return what


def _change_list(kind: str, reply: ParsedReply, random: Random) -> str | None:
    if reply.vectors is not None:
        return change_list(reply.vectors, kind, random)
    return _change_json(reply, lambda value: change_list(value, kind, random))


def _wrong_type(reply: ParsedReply, random: Random) -> str | None:
    for tool in random.sample(reply.tools, len(reply.tools)):
        sent = tool.arguments.get()
        arguments = load(sent) if isinstance(sent, str) else sent
        if what := change_type(arguments, random):
            tool.arguments.set(dump(arguments) if isinstance(sent, str) else arguments)
            return f"{what} in the arguments of {tool.name}"
    return _change_json(reply, lambda value: change_type(value, random))


LIST_KINDS = ("drop_item", "extra_item", "reorder")
EDITS: dict[str, Callable[[ParsedReply, Random], str | None]] = {
    "code_fence": _code_fence,
    "surrounding_text": _surrounding_text,
    "control_bytes": _control_bytes,
    "truncated": _truncated,
    "empty": _empty,
    "wrong_type": _wrong_type,
    **{kind: partial(_change_list, kind) for kind in LIST_KINDS},
}
