"""Finds the replies that the app's parsers failed on, whether or not it caught the error."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from harness.diagnose.envelopes import tool_replies
from harness.diagnose.fields import describe_errors
from harness.diagnose.jsontext import begins_json, nodes, scan
from harness.diagnose.parse_log import Failure, ParseLog, wording
from harness.diagnose.replies import Defect, answer_text, choices, defect_of, why_not_json
from harness.diagnose.shapes import ReplyData, validation_reason
from harness.errors import LAYER_OF
from harness.models import Call
from harness.providers.values import dump

_SHORTEST_PIECE = 8  # letters and digits: fewer may stand in a reply by chance
_FENCE_TAG = re.compile(r"```\w*")
_NUMBER = re.compile(r"(?<![\w.-])\d{1,15}(?:\.\d+)?(?!\w)")
_ESCAPE = "\x1b["


@dataclass(eq=False)
class _Answer:
    """One choice of a reply, or the arguments of one of its tool calls."""

    index: int
    place: int  # among its call's choices
    call: Call
    text: str

    @cached_property
    def wording(self) -> str:
        return wording(self.text)

    @cached_property
    def json_wordings(self) -> set[str]:
        """Of what is left once the fence or the prose is taken off, and of the lists in that."""
        found = scan(self.text).candidates
        lists = (node for each in found for node in nodes(each.value) if node and isinstance(node, list))
        parts = [_FENCE_TAG.sub("", self.text), *(each.source for each in found), *map(dump, lists)]
        return {wording(part) or part.strip() for part in parts}

    @cached_property
    def data(self) -> ReplyData:
        return ReplyData.of(self.call)


def parse_defects(calls: Sequence[Call], log: ParseLog, output: Any) -> dict[int, Defect | None]:
    """Return, by call, the defect that a failed parse shows. None: it failed, and nothing was wrong."""
    if not log.failures:
        return {}
    answers = _Answers(calls)
    failed: dict[_Answer, Failure] = {}
    for failure in log.failures:
        for answer in answers.behind(failure, failed):
            # The first says what was wrong with the whole reply, and the last whether the app coped.
            first = failure if failure.misfit else failed.get(answer, failure)
            failed[answer] = replace(first, read_otherwise=failure.read_otherwise)
    read = answers.read_in(log)
    defects: dict[int, Defect | None] = {}
    for answer, failure in sorted(failed.items(), key=lambda pair: (pair[0].index, pair[0].place)):
        from_here = [each for each in answers.of_call[answer.index] if each.place >= answer.place]
        # Parsing it as JSON does not make up for a failed validation.
        was_read = any(each in read and (read[each] or not failure.misfit) for each in from_here)
        defect = _defect(answer, failure)
        was_read |= failure.read_otherwise or (defect.is_prose and answers.is_passed_on(answer, output))
        if not was_read:
            defects[answer.index] = defect
        elif defect.cause == "exception" or (defect.is_prose and defect.cause == "not_json"):
            defects.setdefault(answer.index, None)
        else:
            defects.setdefault(answer.index, defect._replace(no_answer=False))
    return defects


def _defect(answer: _Answer, failure: Failure) -> Defect:
    own, text = defect_of(answer.call), answer.text
    if own and own.cause != "not_json" and LAYER_OF[own.cause] in ("transport", "model"):
        cause, reason = own.cause, f"{own.reason} ({failure.symptom})"
    elif failure.misfit and failure.details:
        reason = validation_reason(failure.details, answer.data) or describe_errors(failure.details, None)
        cause = "invalid_fields"
    elif failure.misfit:
        cause, reason = "invalid_fields", failure.symptom
    else:
        escaped = why_not_json(failure.text) if failure.text and _ESCAPE in failure.text else None
        cause, reason = escaped or why_not_json(text) or ("exception", "the reply is valid JSON")
        reason = f"{reason} ({failure.symptom})"
    has_json = answer.call.json_mode or begins_json(text) or scan(text).whole
    # A tool's arguments that are refused go back to the model, which need not call it again.
    in_text = not answer.call.tool_calls
    return Defect(cause, reason, True, in_text and has_json, in_text and not has_json, text)


class _Answers:
    """A case's answers, to look up by a text that a parser was given."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._all = list(_answers(calls))
        self._tool_replies = tool_replies(calls)
        self._by_text: dict[str, list[_Answer]] = defaultdict(list)
        self.of_call: dict[int, list[_Answer]] = defaultdict(list)
        for answer in self._all:
            self.of_call[answer.index].append(answer)
            for text in {answer.text, answer.call.text.strip()} - {""}:
                self._by_text[text].append(answer)

    def behind(self, failure: Failure, known: dict[_Answer, Failure]) -> list[_Answer]:
        """The answers that a failure is about."""
        text = (failure.text or "").strip()
        if same := [answer for answer in self._by_text.get(text, ()) if answer.index < failure.calls_sent]:
            return same
        earlier = (answer for answer in reversed(self._all) if answer.index < failure.calls_sent)
        if failure.text is None:
            holders = (answer for answer in earlier if validation_reason(failure.details, answer.data))
        elif text in self._tool_replies:
            return []
        elif not text:  # what slicing from "{" to "}" leaves of prose, and a blank line of a stream too
            holders = (a for a in earlier if a.text and not a.call.streamed and not scan(a.text).whole)
        else:
            piece = wording(text.partition(_ESCAPE)[0])
            long_enough = len(piece) >= _SHORTEST_PIECE
            holders = (
                answer
                for answer in earlier
                if (
                    piece
                    and piece in answer.wording
                    and (long_enough or 2 * len(piece) > len(answer.wording))
                )
                or (text[0] in "[{" and text in answer.text)
            )
        # Several replies may fit. Each failure takes one, so that all are found in whatever order they came.
        newest = None
        for answer in holders:
            if answer not in known or (failure.misfit and not known[answer].misfit):
                return [answer]
            newest = newest or answer
        return [newest] if newest else []

    def is_passed_on(self, answer: _Answer, output: Any) -> bool:
        """Whether the output is this prose and other replies alone, or holds the one number in it."""
        leaves = [node for node in nodes(output) if not (node and isinstance(node, dict | list))]
        numbers = [float(number) for number in _NUMBER.findall(answer.text)]
        if len(numbers) == 1 and numbers[0] not in (0, 1) and numbers[0] in leaves:  # those two are defaults
            return True
        said = {wording(leaf) if isinstance(leaf, str) else None for leaf in leaves}
        return bool(answer.wording) and answer.wording in said and said <= self._wordings

    @cached_property
    def _wordings(self) -> set[str]:
        return {answer.wording for answer in self._all}

    def read_in(self, log: ParseLog) -> dict[_Answer, bool]:
        """The answers that a parser took, each with whether it was validated too."""
        whole = {hash(text): answers for text, answers in self._by_text.items()}
        unwrapped = defaultdict(list)
        for answer in self._all:
            for each in answer.json_wordings:
                unwrapped[hash(each)].append(answer)
        read: dict[_Answer, bool] = {}
        for success in log.successes:
            for answer in whole.get(success.text) or unwrapped[success.wording]:
                read[answer] = read.get(answer, False) or success.validated
        return read


def _answers(calls: Sequence[Call]) -> Iterator[_Answer]:
    for index, call in enumerate(calls):
        if call.is_turn and not call.failure:
            for place, choice in enumerate(choices(call)):
                yield _Answer(index, place, choice, answer_text(choice).strip())
            for tool in call.tool_calls:
                text = tool.arguments if isinstance(tool.arguments, str) else dump(tool.arguments)
                yield _Answer(index, 0, call, text.strip())
