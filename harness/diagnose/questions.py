"""Which questions a case left unanswered, after its retries, fallbacks and repairs."""

import json
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cached_property

from harness.diagnose.finding import Diagnosis, precedence
from harness.diagnose.jsontext import scan
from harness.diagnose.replies import Defect, answer_text, given_up
from harness.errors import LAYER_OF
from harness.models import Call

_SHORTEST_QUOTE = 12  # a shorter text may stand in another by chance


class Transcript:
    """A case's calls, with what is wrong with each.

    `given` are the texts in the case's input, and `parsed` the calls that a parser failed on.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        defects: Sequence[Defect | None],
        given: Sequence[str] = (),
        parsed: Collection[int] = (),
    ) -> None:
        self.calls, self.defects, self._given, self._parsed = calls, defects, given, parsed
        self._failed = {i: defect for i, defect in enumerate(defects) if defect and defect.no_answer}
        self._quoted: tuple[str, set[int]] = "", set()  # the last answer of `_quoting`

    @cached_property
    def unanswered(self) -> list[int]:
        """The calls that brought no answer, and that no later call made up for."""
        if not self._failed:
            return []
        answers = [
            index
            for index, call in enumerate(self.calls)
            if index not in self._failed and not _dropped_unread(call)
        ]
        by_question = defaultdict(list)
        for index in answers:
            by_question[_question(self.calls[index])].append(index)

        def made_good(index: int) -> bool:
            call, defect = self.calls[index], self._failed[index]
            # The loser of a race may have been sent after the winner.
            after = -1 if given_up(call) else index
            same = (self.calls[i] for i in reversed(by_question[_question(call)]) if i > after)
            later = (i for i in answers if i > after)
            if not call.failure:
                retried = any(other.is_turn and _retries(call, defect, other) for other in same)
                return retried or any(self._repairs(call, defect, i) for i in later)
            retried = any(other.model != call.model or _same_task(call, other) for other in same)
            return retried or (not call.provider and any(_replaces(call, self.calls[i]) for i in later))

        return [index for index in self._failed if not made_good(index)]

    @cached_property
    def replies(self) -> list[int]:
        """The calls that a chat model was sent."""
        return [index for index, call in enumerate(self.calls) if call.is_turn]

    @cached_property
    def standing(self) -> list[int]:
        """The replies that no later attempt replaced."""
        last = {(_question(self.calls[i]), self.calls[i].model): i for i in self.replies}
        open_questions = set(self.unanswered)
        return [i for i in sorted(last.values()) if i in open_questions or i not in self._failed]

    def having(self, indices: Iterable[int], *causes: str) -> list[int]:
        """Return those of the calls whose defect has one of these causes."""
        return [index for index in indices if (defect := self.defects[index]) and defect.cause in causes]

    def worst(self, indices: Sequence[int]) -> Diagnosis | None:
        """Return one diagnosis for several calls.

        Of each question's last attempt, the nearest the provider.
        """
        # A call is often cancelled because another failed.
        own_fault = [index for index in indices if not given_up(self.calls[index])] or indices
        last = {(_question(self.calls[index]), self.calls[index].model): index for index in own_fault}
        found = [
            Diagnosis(defect.cause, defect.reason, defect.text or self.calls[index].text or None, index)
            for index in last.values()
            if (defect := self.defects[index])
        ]
        return min(found, key=precedence, default=None)

    def _repairs(self, call: Call, defect: Defect, later: int) -> bool:
        """Whether a later call took the question up: it goes on from the reply, or adds to the prompt."""
        other = self.calls[later]
        if not (other.is_turn and other.messages and call.messages):
            return False
        # After prose, an app that parses no more has gone on to something else.
        needs_json = defect.json_owed or (defect.is_prose and later not in self._parsed)
        if needs_json and later not in self._with_json:
            return False
        if not (_continues(other, call) or _adds_to(other, call) or later in self._quoting(call.text)):
            return False
        if not defect.json_owed:
            return True
        if texts := [text for text in self._given if text in other.messages[-1].text]:
            asked = "\n".join(message.text for message in call.messages)
            if any(text not in asked for text in texts):
                return False  # the conversation went on to the case's next message
        return not (LAYER_OF[defect.cause] == "parser" and _other_fields(call, other))

    @cached_property
    def _with_json(self) -> set[int]:
        return {index for index in self.replies if _has_json(self.calls[index])}

    @cached_property
    def _senders(self) -> dict[str, list[int]]:
        """The calls that sent each message's text. An agent sends most of them on every turn."""
        senders = defaultdict(list)
        for index in self.replies:
            for message in self.calls[index].messages:
                senders[message.text].append(index)
        return senders

    def _quoting(self, reply: str) -> set[int]:
        """Return the calls whose requests hold a reply's text."""
        if reply != self._quoted[0]:
            text = reply.strip()
            sent = self._senders.items() if len(text) >= _SHORTEST_QUOTE else ()
            self._quoted = reply, {index for each, indices in sent if text in each for index in indices}
        return self._quoted[1]


def _question(call: Call) -> Hashable:
    """What a retry or a fallback model is asked again: the last message."""
    if call.operation != "chat" and call.messages:
        return tuple(message.text for message in call.messages)
    for message in reversed(call.messages):
        if message.role != "assistant":  # an opening for the reply is the same for every question
            return message.role, message.text, message.attachments
    return call.key or (call.request.method, call.request.url, call.request.body)


def _dropped_unread(call: Call) -> bool:
    if call.provider is None:
        return call.status is None
    return given_up(call) and not (call.text or call.tool_calls)


def _replaces(call: Call, other: Call) -> bool:
    """Whether a retry or a fallback was sent what a route that we cannot read had been sent."""
    body = call.request.body
    if call.key and call.key == other.key:  # the poll of a job is a model call only when it succeeds
        return True
    if other.provider is None:
        return len(body) >= _SHORTEST_QUOTE and body == other.request.body
    return bool(other.messages) and _carries(call, other.messages[-1].text)


def _carries(call: Call, text: str) -> bool:
    """Whether a request that we cannot read holds a text, in JSON."""
    text = text.strip()
    spellings = (json.dumps(text, ensure_ascii=escape)[1:-1] for escape in (True, False))
    body = call.request.body
    return len(text) >= _SHORTEST_QUOTE and any(each.encode(errors="replace") in body for each in spellings)


def _retries(call: Call, defect: Defect, other: Call) -> bool:
    if defect.json_owed and not _has_json(other):
        return False
    return _same_task(call, other) or any(f'"{name}"' in call.text for name in _fields(other))


def _same_task(call: Call, other: Call) -> bool:
    """One text under other instructions is another task. A retry may add to them."""
    before, now = (
        "\n".join(message.text for message in each.messages if message.role == "system")
        for each in (call, other)
    )
    return before in now or now in before


def _continues(other: Call, call: Call) -> bool:
    if other.previous_id:
        return other.previous_id == call.id
    size = len(call.messages)
    return len(other.messages) > size and other.messages[size - 1] == call.messages[-1]


def _adds_to(other: Call, call: Call) -> bool:
    asked = call.messages[-1].text.strip()
    before, found, after = other.messages[-1].text.partition(asked) if asked else ("", "", "")
    on_own_lines = before[-1:] in ("", "\n") and after[:1] in ("", "\n")
    return bool(found and (before + after).strip()) and (on_own_lines or "json" in (before + after).lower())


def _has_json(call: Call) -> bool:
    return bool(call.tool_calls) or scan(answer_text(call)).whole


def _fields(call: Call) -> set[str]:
    values = [candidate.value for candidate in scan(answer_text(call)).candidates]
    objects = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return {name for item in objects if isinstance(item, dict) for name in item}


def _other_fields(call: Call, other: Call) -> bool:
    before, now = _fields(call), _fields(other)
    return bool(before and now) and before.isdisjoint(now)
