"""Setting a request to a model against a traced call."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from harness.models import Call, Message, Request, Response, ToolCall
from harness.providers.routes import Endpoint
from harness.providers.values import load, obj
from harness.rewrite.secrets.scrub import Scrubber
from harness.store.key import Keying
from harness.traces.asked import DEFAULTS, is_common, labels_in, option_name, read_options, read_tools
from harness.traces.hiding import Hider, contents_of
from harness.traces.model import TracedCall
from harness.traces.serving.comparison import Comparison, as_json

# A reply names the snapshot of the model that was asked for, as in gpt-4o-2024-08-06.
_SNAPSHOT = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{4}|\d{3})")


class ModelRequest:
    """A request to a model, in the terms of a kept trace."""

    def __init__(self, request: Request, endpoint: Endpoint, scrubber: Scrubber, keying: Keying) -> None:
        reader, body = endpoint.route.reader, endpoint.request
        call = Call(request, Response(None), operation=reader.operation)
        reader.read_request(call, body)
        declared = body.get("tools") or body.get("functions") or obj(body.get("toolConfig")).get("tools")
        tools = read_tools(declared)
        options = read_options(body, is_body=True)
        hider = Hider(scrubber, [*contents_of(call.messages), tools, options])
        self.operation, self.api, self._keying = reader.operation, endpoint.route.path, keying
        self._model = hider.data(endpoint.model)
        self._messages = _joined([hider.message(message) for message in call.messages])
        self._tools = hider.data(tools)
        self._options = hider.data(options)
        self._labels = labels_in(body)
        self._ignored = set(map(option_name, keying.ignored_fields))

    def beside(self, traced: TracedCall) -> Comparison:
        """Return how the request differs from a traced call, and what could not be compared."""
        comparison = Comparison(traced)
        self._compare_model(comparison, traced)
        self._compare_messages(comparison, _joined(traced.messages), traced.is_verbatim)
        self._compare_tools(comparison, traced)
        self._compare_options(comparison, traced)
        comparison.lost += [name for name in self._labels if name not in self._ignored]
        if traced.answer and traced.answer.finish is None and self.operation == "chat":
            comparison.lost.append("finish_reason")
        return comparison

    def _compare_model(self, comparison: Comparison, traced: TracedCall) -> None:
        if "model" in self._ignored:
            return
        named = traced.model or (traced.answer and traced.answer.model)
        if not named or not self._model:
            comparison.lost.append("model")
        elif _is_same_model(named, self._model):
            pass
        elif traced.model is None and _is_snapshot_of(named, self._model):
            comparison.lost.append("model version")
        else:
            comparison.compare("model", named, self._model, self._keying)

    def _compare_messages(self, comparison: Comparison, traced: list[Message], is_verbatim: bool) -> None:
        calls_then, calls_now = _calls_by_id(traced), _calls_by_id(self._messages)
        has_system = [bool(side) and side[0].role == "system" for side in (traced, self._messages)]
        pairs: Iterator[tuple[Message | None, Message | None]]
        # So that a system prompt which only one side has is one difference, and does not shift all others.
        pairs = zip_longest(
            [None, *traced] if has_system == [False, True] else traced,
            [None, *self._messages] if has_system == [True, False] else self._messages,
        )
        for index, (then, now) in enumerate(pairs):
            place = f"messages[{index}]"
            if then is None or now is None or then.role != now.role:
                comparison.differences[place] = _shown(then), _shown(now)
                continue
            texts = then.text, now.text
            if then.role == "tool" and then.text != now.text and not is_verbatim:
                texts = _respelled(then.text), _respelled(now.text)
                comparison.lost.append("spacing of tool results")
            answered = calls_then.get(then.tool_call_id), calls_now.get(now.tool_call_id)
            parts = {
                "content": texts,
                "attachments": (then.attachments, now.attachments),
                "tool_calls": (_called(then.tool_calls), _called(now.tool_calls)),
            }
            if is_verbatim or then.is_error:
                parts["is_error"] = str(then.is_error), str(now.is_error)
            elif now.is_error:  # many tracers leave that out
                comparison.lost.append("is_error")
            if answered[0] and answered[1]:
                parts["result of"] = _called([answered[0]]), _called([answered[1]])
            for name, (old, new) in parts.items():
                comparison.compare(f"{place}.{name}", old, new, self._keying)

    def _compare_tools(self, comparison: Comparison, traced: TracedCall) -> None:
        if "tools" in self._ignored:
            return
        called = [each.name for each in traced.answer.tool_calls] if traced.answer else []
        has_used_some = called or any(message.tool_calls for message in traced.messages)
        if traced.tools is None or (has_used_some and not traced.tools):
            if self._tools or (has_used_some and traced.tools is None):
                comparison.lost.append("tools")
            # All that the trace shows of them is that the model had those which it called. A request that
            # declares none may leave that to a stored prompt or a gateway.
            for name in called if self._tools else ():
                if name not in self._tools:
                    comparison.differences[f"tools.{name}"] = "(the model called it)", None
            return
        for name in traced.tools | self._tools:
            then, now = traced.tools.get(name), self._tools.get(name)
            if then is None or now is None:
                comparison.differences[f"tools.{name}"] = _declared(then), _declared(now)
                continue
            for part in then | now:
                if f"tools.{part}" in self._ignored:
                    continue
                # A reply that repeats the tools fills in defaults, and some tracers read them there.
                is_as_sent = traced.is_verbatim or part in ("description", "parameters")
                if part in then and (part in now or is_as_sent):
                    new = as_json(now[part]) if part in now else None
                    comparison.compare(f"tools.{name}.{part}", as_json(then[part]), new, self._keying)
                else:
                    comparison.lost.append(f"tools.{part}")

    def _compare_options(self, comparison: Comparison, traced: TracedCall) -> None:
        for name in sorted((traced.options | self._options).keys() - self._ignored):
            if name not in traced.options:
                comparison.lost.append(name)
            elif name in self._options:
                then, now = as_json(traced.options[name]), as_json(self._options[name])
                comparison.compare(name, then, now, self._keying)
            elif traced.options[name] == DEFAULTS.get(name):
                pass
            elif traced.is_verbatim or is_common(name):
                comparison.differences[name] = as_json(traced.options[name]), None
            else:  # a tracer or a library may have added it
                comparison.lost.append(name)


def _joined(messages: Sequence[Message]) -> list[Message]:
    """Return the messages with those joined that one API has as one and another as several."""
    joined: list[Message] = []
    for message in messages:
        last = joined[-1] if joined else None
        if last is None or last.role != message.role or last.attachments or message.attachments:
            joined.append(message)
        elif message.role == "system":
            joined[-1] = replace(last, text=f"{last.text}\n{message.text}")
        elif message.role == "assistant" and not message.text:
            joined[-1] = replace(last, tool_calls=[*last.tool_calls, *message.tool_calls])
        else:
            joined.append(message)
    return joined


def _is_same_model(one: str, other: str) -> bool:
    """A router puts the provider before the name, as in openai/gpt-4o."""
    return one == other or one.endswith(f"/{other}") or other.endswith(f"/{one}")


def _is_snapshot_of(in_reply: str, requested: str) -> bool:
    family = requested.rpartition("/")[2].removesuffix("-latest")
    name = in_reply.rpartition("/")[2]
    return name.startswith(family) and bool(_SNAPSHOT.fullmatch(name.removeprefix(family)))


def _calls_by_id(messages: Sequence[Message]) -> dict[str | None, ToolCall | None]:
    """Return the call that each id names. Some servers give several the same one, which then names none."""
    calls: dict[str | None, ToolCall | None] = {None: None}
    for message in messages:
        for call in message.tool_calls:
            calls[call.id] = None if call.id in calls else call
    return calls


def _called(calls: Sequence[ToolCall]) -> str:
    return ", ".join(f"{call.name}({as_json(call.arguments)})" for call in calls)


def _shown(message: Message | None) -> str | None:
    if message is None:
        return None
    return f"{message.role}: {message.text or _called(message.tool_calls)}"


def _declared(tool: dict[str, Any] | None) -> str | None:
    return None if tool is None else as_json(tool)


def _respelled(result: str) -> str:
    """A tracer may keep a tool's result as data, and so lose how the app wrote it."""
    data = load(result)
    return as_json(data) if isinstance(data, dict | list) else result
