"""Which questions a case left unanswered, after its retries, fallbacks and repairs.

A retry holds all of the failed request's messages, apart from system messages, and ends on the same one.
A repair goes on from the bad reply, quotes it, or adds to its prompt. A turn that brings the case's next
input is neither, nor is the same question about another document.

A request that got two good replies is a vote, so only a repair makes up for a bad reply to it.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from harness.diagnose.diagnosis import Diagnosis, precedence
from harness.diagnose.jsontext import canonical, scan
from harness.diagnose.replies import Defect, answer_text, given_up
from harness.errors import LAYER_OF
from harness.models import Call, Message

_SHORTEST_QUOTE = 12  # a shorter text may stand in another by chance


class _Said(NamedTuple):
    """A message without the ids of its tool calls, which a fallback's provider makes anew."""

    role: str  # empty for what is no message, such as a document on the server
    text: str
    rest: Hashable


_Conversation = tuple[_Said, ...]  # what a request has the model read, apart from its instructions


class Transcript:
    """A case's calls, with what is wrong with each.

    `given` are the texts in the case's input, and `parsed` the calls that a parser failed on.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        defects: Sequence[Defect | None],
        given: Iterable[str] = (),
        parsed: Collection[int] = (),
    ) -> None:
        self.calls, self.defects, self._given_once, self._parsed = calls, defects, given, parsed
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
        senders = defaultdict(list)
        for index in answers:
            for message in set(self._conversations[index]):
                senders[message].append(index)

        def made_good(index: int) -> bool:
            call = self.calls[index]
            # The loser of a race may have been sent after the winner.
            after = -1 if given_up(call) else index
            asked = self._conversations[index]
            rarest = min((senders[message] for message in asked), key=len)
            repeats = (i for i in reversed(rarest) if _asks_again(self._conversations[i], asked))
            later = (i for i in answers if i > after)
            if call.failure or call.blocked:
                others = (self.calls[i] for i in repeats if i > after)
                if any(other.model != call.model or _same_task(call, other) for other in others):
                    return True
                if call.failure:
                    return not call.provider and any(_replaces(call, self.calls[i]) for i in later)
            elif self._is_retried(index, repeats, after):
                return True
            return any(self._repairs(index, i) for i in later)

        return [index for index in self._failed if not made_good(index)]

    @cached_property
    def _conversations(self) -> list[_Conversation]:
        """Each call's, with the turns that the server keeps for it."""
        conversations = []
        up_to: dict[str, _Conversation] = {}  # by a reply's id
        for call in self.calls:
            conversation = _sent_by(call)
            if call.previous_id:
                conversation = up_to.get(call.previous_id, (_Said("", "", call.previous_id),)) + conversation
            if call.id:
                up_to[call.id] = (*conversation, _said(Message("assistant", call.text, call.tool_calls)))
            conversations.append(conversation)
        return _told_apart(conversations, [_opening(call) for call in self.calls])

    @cached_property
    def replies(self) -> list[int]:
        """The calls that a chat model was sent."""
        return [index for index, call in enumerate(self.calls) if call.is_turn]

    @cached_property
    def standing(self) -> list[int]:
        """The replies that no later attempt replaced."""
        last = {(self._conversations[i], self.calls[i].model): i for i in self.replies}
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
        last = {(self._conversations[index], self.calls[index].model): index for index in own_fault}
        found = [
            Diagnosis(defect.cause, defect.reason, defect.text or self.calls[index].text or None, index)
            for index in last.values()
            if (defect := self.defects[index])
        ]
        return min(found, key=precedence, default=None)

    def _is_retried(self, index: int, repeats: Iterable[int], after: int) -> bool:
        """Whether a bad reply was replaced. `repeats` are the good replies to the same conversation.

        A retry stops at the first good one. An app that goes on takes votes, and has lost this vote.
        """
        call, defect = self.calls[index], self._failed[index]
        is_retried, votes = False, 0
        for repeat in repeats:
            other = self.calls[repeat]
            votes += (other.model, other.messages) == (call.model, call.messages)
            if votes > 1 and not given_up(call):
                return False
            is_retried |= repeat > after and other.is_turn and _retries(call, defect, other)
        return is_retried

    def _repairs(self, index: int, later: int) -> bool:
        """Whether a later call took the question up: it goes on from the reply, or adds to the prompt."""
        call, defect, other = self.calls[index], self._failed[index], self.calls[later]
        if not (other.is_turn and other.messages and call.messages):
            return False
        # After prose, an app that parses no more has gone on to something else.
        needs_json = defect.json_owed or (defect.is_prose and later not in self._parsed)
        if needs_json and later not in self._with_json:
            return False
        asked, now = self._conversations[index], self._conversations[later]
        continues = len(now) > len(asked) and now[: len(asked)] == asked
        adds = _adds_to(other, call) and _holds(now, asked[:-1])
        quotes = later in self._quoting(call.text) and self._goes_on_from.get(later) != call.text
        if not (continues or adds or quotes):
            return False
        added = now[len(asked) :] if continues else [said for said in now if said not in asked]
        if any(self._is_next_input(said.text, index) for said in added if said.role == "user"):
            return False
        return not (defect.json_owed and LAYER_OF[defect.cause] == "parser" and _other_fields(call, other))

    @cached_property
    def _given(self) -> list[str]:
        return list(self._given_once)

    def _is_next_input(self, message: str, index: int) -> bool:
        """Whether a message brings a part of the case's input that a failed call had not been sent."""
        call, message = self.calls[index], message.strip()
        asked = [said.text.strip() for said in self._conversations[index]]
        if self._given.count(message) > asked.count(message):
            return True
        if len(call.text.strip()) >= _SHORTEST_QUOTE:
            message = message.replace(call.text.strip(), " ")
        brought = [text for text in self._given if _stands_in(message, text)]
        if any(complaint in message for complaint in self._failed[index].complaints):  # it quotes the error
            brought = [text for text in brought if len(text) >= _SHORTEST_QUOTE]
        if not brought:
            return False
        sent = asked + [each.text for each in call.messages]
        return any(not any(_stands_in(earlier, text) for earlier in sent) for text in brought)

    @cached_property
    def _goes_on_from(self) -> dict[int, str]:
        """The bad reply that each call continues, if any. Another question may have got the same text."""
        bad_replies = {self._conversations[index]: self.calls[index].text for index in self._failed}
        found = {}
        for index, now in enumerate(self._conversations):
            replies = [place for place, said in enumerate(now) if said.role == "assistant"]
            if replies and now[: replies[-1]] in bad_replies:
                found[index] = bad_replies[now[: replies[-1]]]
        return found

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


def _opening(call: Call) -> _Conversation:
    """The assistant's messages that a request ends in, last first. Not all APIs take them."""
    backwards = (message for message in reversed(call.messages) if message.role != "system")
    return tuple(map(_said, takewhile(lambda message: message.role == "assistant", backwards)))


def _told_apart(conversations: list[_Conversation], openings: list[_Conversation]) -> list[_Conversation]:
    """Return the conversations, with their openings where only those tell them apart.

    A fallback may drop an opening. But where one conversation has several, each is another question.
    """
    openings_of = defaultdict(set)
    for conversation, opening in zip(conversations, openings, strict=True):
        if opening:
            openings_of[conversation].add(opening)
    told_apart = []
    for conversation, opening in zip(conversations, openings, strict=True):
        if opening and len(openings_of[conversation]) > 1:
            conversation = (_Said("", "", opening), *conversation)
        told_apart.append(conversation)
    return told_apart


def _sent_by(call: Call) -> _Conversation:
    messages = [message for message in call.messages if message.role != "system"]
    messages = messages[: len(messages) - len(_opening(call))] or call.messages
    if not messages:
        return (_Said("", "", call.key or (call.request.method, call.request.url, call.request.body)),)
    if call.operation != "chat":  # a batch of texts is one question
        return (_Said("", "", tuple(map(_said, messages))),)
    sources = [_Said("", "", call.sources)] if call.sources else []
    return (*sources, *map(_said, messages))


def _said(message: Message) -> _Said:
    tools = [(tool.name, canonical(tool.arguments)) for tool in message.tool_calls]
    return _Said(message.role, message.text, (message.attachments, *tools))


def _holds(conversation: _Conversation, earlier: _Conversation) -> bool:
    """Whether it has every one of the earlier messages, in their order."""
    remaining = iter(conversation)
    return all(message in remaining for message in earlier)


def _asks_again(now: _Conversation, asked: _Conversation) -> bool:
    """Return whether a conversation asks what an earlier one asked.

    A conversation that comes to the same last message a second time has gone on.
    """
    last = asked[-1]
    return now[-1] == last and now.count(last) == asked.count(last) and _holds(now, asked)


def _stands_in(message: str, text: str) -> bool:
    """Whether a message has the text, and not as a part of a longer word."""
    return text in message and bool(re.search(rf"(?<![A-Za-z0-9]){re.escape(text)}(?![A-Za-z0-9])", message))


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
    texts = [message.text.strip() for message in other.messages if message.role != "system"]
    return any(len(text) >= _SHORTEST_QUOTE for text in texts) and all(_carries(call, text) for text in texts)


def _carries(call: Call, text: str) -> bool:
    """Whether a request that we cannot read holds a text, in JSON."""
    spellings = (json.dumps(text, ensure_ascii=escape)[1:-1] for escape in (True, False))
    return any(each.encode(errors="replace") in call.request.body for each in spellings)


def _retries(call: Call, defect: Defect, other: Call) -> bool:
    if defect.json_owed and not _has_json(other):
        return False
    return _same_task(call, other) or any(f'"{name}"' in call.text for name in _fields(other))


def _same_task(call: Call, other: Call) -> bool:
    """Return whether two calls have the same instructions.

    One text under other instructions is another task. A retry may add to them.
    """
    before, now = (
        "\n".join(message.text for message in each.messages if message.role == "system")
        for each in (call, other)
    )
    return before in now or now in before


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
