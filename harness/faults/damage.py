"""Damages a recorded reply in the ways that real ones go wrong, keeping its provider's format."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

from harness.faults.json_damage import change_type, damage_list, find_json, main_list
from harness.models import Request, Response
from harness.providers import framing
from harness.providers.base import share_out
from harness.providers.decode import Reading, decode, read
from harness.providers.outages import outage
from harness.providers.values import dump, load

KINDS = (
    "code_fence",
    "surrounding_text",
    "control_bytes",
    "truncated",
    "cut_stream",
    "empty",
    "drop_item",
    "extra_item",
    "reorder",
    "wrong_type",
    "rate_limit",
    "server_error",
    "credits",
    "timeout",
)
LASTING = "lasting_outage"  # a server error that no retry gets past
TRIAL_KINDS = (*KINDS, LASTING)
_STALE_HEADERS = ("content-length", "content-encoding")


@dataclass(frozen=True, slots=True)
class Damaged:
    response: Response
    what: str


def damage(request: Request, response: Response, kind: str, seed: int) -> Damaged | None:
    """A damaged copy, the same for the same seed. None when this kind does not apply to the reply."""
    if kind not in KINDS:
        raise ValueError(f"{kind!r} is not a kind of fault. The kinds are: {', '.join(KINDS)}")
    reading = read(request, response)
    if reading is None or reading.call.failure or not reading.reply.recognised:
        return None
    random = Random(seed)
    if kind == "timeout":
        return Damaged(
            replace(response, status=None, headers={}, chunks=(), ending="timeout"), "no reply came"
        )
    if kind in ("rate_limit", "server_error", "credits"):
        status, headers, body = outage(reading.call.provider, reading.route.maker, kind)
        failed = replace(response, status=status, headers=headers, chunks=[body], ending="complete")
        return Damaged(failed, f"answered HTTP {status}")
    headers = {name: value for name, value in response.headers.items() if name not in _STALE_HEADERS}
    if kind == "cut_stream":
        return _cut(request, replace(response, headers=headers, ending="cut"), random)
    what = _EDITS[kind](reading, random)
    return (
        Damaged(replace(response, headers=headers, chunks=framing.write(reading.body)), what)
        if what
        else None
    )


def _cut(request: Request, response: Response, random: Random) -> Damaged | None:
    size = len(response.body)
    kept = int(size * random.uniform(0.4, 0.7))
    while kept:
        chunks, room = [], kept
        for chunk in response.chunks:
            if room > 0:
                chunks.append(chunk[:room])
            room -= len(chunk)
        cut = replace(response, chunks=chunks)
        if decode(request, cut).failure == "cut_stream":
            return Damaged(cut, f"cut the connection after {kept} of {size} bytes")
        kept //= 2  # the answer had ended by then
    return None


def _set_text(reading: Reading, text: str) -> None:
    texts = [each for each in reading.reply.texts if each.get()]
    if texts:
        for spelling, share in zip(texts, share_out(text, [len(each.get()) for each in texts]), strict=True):
            spelling.set(share)


def _code_fence(reading: Reading, _: Random) -> str | None:
    text = reading.call.text.strip()
    if not isinstance(load(text), dict | list):
        return None
    _set_text(reading, f"```json\n{text}\n```")
    return "put the JSON in a Markdown fence"


def _surrounding_text(reading: Reading, _: Random) -> str | None:
    text = reading.call.text.strip()
    unfenced = text.removeprefix("```").removeprefix("json").removesuffix("```")
    if not isinstance(load(unfenced), dict | list):
        return None
    _set_text(reading, f"Here is the result:\n\n{text}\n\nLet me know if you need anything else.")
    return "put a sentence before and after the JSON"


def _control_bytes(reading: Reading, random: Random) -> str | None:
    """To wrap a line, `ollama run` prints part of a word, moves back, erases it and starts it again."""
    text = reading.call.text
    words = list(re.finditer(r"\w{2,}", text)) or list(re.finditer(r"\S", text))
    if not words:
        return None
    word = random.choice(words)
    fragment = word[0][: (len(word[0]) + 1) // 2]
    _set_text(reading, f"{text[: word.start()]}{fragment}\x1b[{len(fragment)}D\x1b[K\n{text[word.start() :]}")
    return f"put terminal escapes at character {word.start()}"


def _truncated(reading: Reading, random: Random) -> str | None:
    def shortened(size: int) -> int:
        return max(1, int(size * random.uniform(0.4, 0.7)))

    text = reading.call.text.rstrip()
    if reading.reply.tools:
        tool = reading.reply.tools[-1]
        arguments = tool.arguments.get()
        if isinstance(arguments, dict):  # sent parsed, so the fields that were finished remain
            tool.arguments.set(dict(list(arguments.items())[: len(arguments) // 2]))
        elif isinstance(arguments, str):
            tool.arguments.set(arguments[: shortened(len(arguments))])
        what = f"cut the arguments of {tool.name} at the token limit"
    elif len(text) > 1:
        kept = shortened(len(text))
        _set_text(reading, text[:kept])
        what = f"cut the text after {kept} of {len(text)} characters"
    else:
        return None
    reading.route.format.set_finish(reading.body.events, "length")
    return what


def _empty(reading: Reading, _: Random) -> str | None:
    if not reading.call.text and not reading.reply.tools:
        return None
    _set_text(reading, "")
    if unwanted := {id(node) for tool in reading.reply.tools for node in tool.nodes}:
        reading.body.events = [event for event in reading.body.events if id(event.value) not in unwanted]
        for event in reading.body.events:
            _remove(event.value, unwanted)
    reading.route.format.set_finish(reading.body.events, "stop")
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


def _change_list(kind: str, reading: Reading, random: Random) -> str | None:
    if reading.reply.vectors is not None:
        return damage_list(reading.reply.vectors, kind, random)
    answer = find_json(reading.call.text)
    items = main_list(answer.value) if answer else None
    what = damage_list(items, kind, random) if items else None
    if what:
        _set_text(reading, str(answer))
    return what


def _wrong_type(reading: Reading, random: Random) -> str | None:
    for tool in random.sample(reading.reply.tools, len(reading.reply.tools)):
        spelled = tool.arguments.get()
        arguments = load(spelled) if isinstance(spelled, str) else spelled
        if what := change_type(arguments, random):
            tool.arguments.set(dump(arguments) if isinstance(spelled, str) else arguments)
            return f"{what} in the arguments of {tool.name}"
    answer = find_json(reading.call.text)
    what = change_type(answer.value, random) if answer else None
    if what:
        _set_text(reading, str(answer))
    return what


_EDITS: dict[str, Callable[[Reading, Random], str | None]] = {
    "code_fence": _code_fence,
    "surrounding_text": _surrounding_text,
    "control_bytes": _control_bytes,
    "truncated": _truncated,
    "empty": _empty,
    "wrong_type": _wrong_type,
    **{kind: partial(_change_list, kind) for kind in ("drop_item", "extra_item", "reorder")},
}
