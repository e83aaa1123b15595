"""What is wrong with a reply on its own, and which questions that leaves unanswered."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from harness.diagnose.fields import schema_violation
from harness.diagnose.finding import Diagnosis, brief, precedence
from harness.diagnose.jsontext import begins_json, control_bytes, scan
from harness.diagnose.prompts import asks_for_json
from harness.wire.call import Call


class Problem(NamedTuple):
    cause: str
    reason: str
    no_answer: bool = False
    json_owed: bool = False  # only whole JSON makes up for it


def answer_text(call: Call) -> str:
    """The reply, after the opening of JSON that the request put in the model's mouth, if any."""
    if call.messages and call.messages[-1].role == "assistant" and call.text:
        opening = call.messages[-1].text
        if opening.lstrip().startswith(("{", "[", "```")) and not scan(opening).whole:
            joined = opening + call.text
            # Some servers ignore the opening, and answer in full.
            return joined if scan(joined).whole or not begins_json(call.text) else call.text
    return call.text


def given_up(call: Call) -> bool:
    return call.exchange.ending in ("cancelled", "abandoned")


def problem_of(call: Call) -> Problem | None:
    if call.provider is None or 300 <= (call.status or 0) < 400:  # the client follows a redirect
        return None
    if call.failure:
        status = f"HTTP {call.status}" if call.status else "no reply"
        detail = brief(call.error or call.failure.replace("_", " "), 400)
        return Problem(call.failure, f"{status}: {detail}", True)
    if not call.is_turn:
        return None
    if where := control_bytes(call.text):
        return Problem("control_bytes", f"the reply holds {where}", True)

    text = answer_text(call)
    wants_json = not call.tool_calls and (call.json_mode or begins_json(text) or asks_for_json(call))
    owed = wants_json and not scan(text).whole
    if call.finish == "length":
        owed = owed or any(isinstance(tool.arguments, str) for tool in call.tool_calls)
        return Problem("truncated", f"the token limit cut the reply at {len(text)} characters", owed, owed)
    if call.finish == "refusal":
        said = brief(call.error or call.text)
        return Problem("refusal", f"the model refused: {said}" if said else "the model refused", owed, owed)
    if call.tool_calls or (call.finish == "tool_calls" and not text):
        return None
    if call.finish is None and given_up(call):
        if owed:
            return Problem("cut_stream", "the app closed the reply before its JSON was whole", True, True)
        return None
    if not text or text.isspace():
        return Problem("empty", "the reply is empty", owed, owed)
    if not wants_json:
        return None
    found = scan(text)
    if owed:
        return Problem("not_json", found.flaw or "JSON was expected, and the reply holds none", True, True)
    if found.wrapping:
        return Problem(found.wrapping, WRAPPED[found.wrapping])
    violation = schema_violation(found.candidates[0].value, call.reply_schema)
    return Problem("invalid_fields", violation) if violation else None


WRAPPED = {
    "code_fence": "the reply's JSON is inside a code fence",
    "surrounding_text": "the reply's JSON has other text around it",
}


def question_of(call: Call) -> Hashable:
    """What a retry or a fallback model is asked again: the last message."""
    if call.operation != "chat" and call.messages:
        return tuple(message.text for message in call.messages)
    for message in reversed(call.messages):
        if message.role != "assistant":  # an opening for the reply is the same for every question
            return message.role, message.text, message.attachments
    return call.exchange.url, call.exchange.request_body


def unanswered_among(calls: Sequence[Call], problems: Sequence[Problem | None]) -> list[int]:
    failed = {index: problem for index, problem in enumerate(problems) if problem and problem.no_answer}
    if not failed:
        return []
    questions = {question_of(calls[index]) for index in failed}
    last_answer: dict[tuple[Hashable, bool], int] = {}
    for index, call in enumerate(calls):
        if call.provider is None or index in failed or (question := question_of(call)) not in questions:
            continue
        if given_up(call) and not (call.text or call.tool_calls):
            continue
        last_answer[question, False] = index
        if call.tool_calls or scan(answer_text(call)).whole:
            last_answer[question, True] = index

    def answered(index: int) -> bool:
        answer = last_answer.get((question_of(calls[index]), failed[index].json_owed))
        # The loser of a race may have been sent after the winner.
        return answer is not None and (answer > index or given_up(calls[index]))

    return [index for index in failed if not answered(index)]


@dataclass
class Wire:
    """A case's calls, with what is wrong with each."""

    calls: Sequence[Call]
    problems: Sequence[Problem | None]
    unanswered: list[int]

    @cached_property
    def replies(self) -> list[int]:
        """The calls that a chat model was sent."""
        return [i for i, call in enumerate(self.calls) if call.is_turn]

    @cached_property
    def standing(self) -> list[int]:
        """The replies that no later attempt replaced."""
        last = {(question_of(self.calls[i]), self.calls[i].model): i for i in self.replies}
        open_questions = set(self.unanswered)
        return [
            index
            for index in sorted(last.values())
            if index in open_questions or not ((problem := self.problems[index]) and problem.no_answer)
        ]

    def having(self, indices: Iterable[int], *causes: str) -> list[int]:
        return [index for index in indices if (problem := self.problems[index]) and problem.cause in causes]

    def worst(self, indices: Sequence[int]) -> Diagnosis | None:
        """One diagnosis for several calls: of each question's last attempt, the nearest the provider."""
        # A call is often cancelled because another failed.
        own_fault = [index for index in indices if not given_up(self.calls[index])] or indices
        last = {(question_of(self.calls[index]), self.calls[index].model): index for index in own_fault}
        found = [
            Diagnosis(problem.cause, problem.reason, self.calls[index].text or None, index)
            for index in last.values()
            if (problem := self.problems[index])
        ]
        return min(found, key=precedence, default=None)
