"""Finds the replies that the app's parsers failed on, whether or not it caught the error."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.diagnose.envelopes import tool_replies
from harness.diagnose.exceptions.shapes import ReplyData, validation_reason
from harness.diagnose.fields import describe_errors
from harness.diagnose.jsontext import begins_json, nodes, scan
from harness.diagnose.parse_log import Failure, ParseLog, Success, wording
from harness.diagnose.replies import Defect, answer_text, choices, defect_of, why_not_json
from harness.errors import LAYER_OF
from harness.models import Call
from harness.providers.values import dump

_SHORTEST_PIECE = 8  # letters and digits: fewer may stand in a reply by chance
_FENCE_TAG = re.compile(r"```\w*")
_FAILED_ON_JSON = "the reply is valid JSON, but the app failed to read it"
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
        """The wordings of what is left once the fence or the prose is off, and of the lists in that."""
        found = scan(self.text).candidates
        lists = (node for each in found for node in nodes(each.value) if node and isinstance(node, list))
        parts = [_FENCE_TAG.sub("", self.text), *(each.source for each in found), *map(dump, lists)]
        return {wording(part) or part.strip() for part in parts}

    @cached_property
    def data(self) -> ReplyData:
        return ReplyData.of(self.call)

    def holds(self, text: str, piece: str) -> bool:
        """Whether a parser's input, whose wording is `piece`, was cut from this answer."""
        long_enough = len(piece) >= _SHORTEST_PIECE or 2 * len(piece) > len(self.wording)
        return (long_enough and piece in self.wording) or (text.startswith(("[", "{")) and text in self.text)


def parse_defects(calls: Sequence[Call], log: ParseLog) -> dict[int, Defect | None]:
    """Return, by call, the defect that a failed parse shows. None: it failed, and nothing was wrong."""
    if not log.failures:
        return {}
    answers = _Answers(calls)
    failed: dict[_Answer, Failure] = {}
    attempts: dict[_Answer, list[Failure]] = defaultdict(list)
    for failure in log.failures:
        for answer in answers.behind(failure, failed):
            attempts[answer].append(failure)
            if failure.misfit or answer not in failed:  # the first says what was wrong with the whole reply
                failed[answer] = failure
    read = answers.read_in(log)
    validated = {success.wording: success for success in log.successes if success.validated}
    for answer, failures in attempts.items():
        # A framework may try a field as JSON, and then validate it as it stands.
        if all(_was_validated(each, validated) for each in failures):
            read.setdefault(answer, False)
    defects: dict[int, Defect | None] = {}
    for answer, failure in sorted(failed.items(), key=lambda pair: (pair[0].index, pair[0].place)):
        from_here = [each for each in answers.of_call[answer.index] if each.place >= answer.place]
        complaints = frozenset(each.complaint for each in attempts[answer])
        defect = _defect(answer, failure)._replace(complaints=complaints)
        # Parsing it as JSON does not make up for a failed validation.
        if any(each in read and (read[each] or not failure.misfit) for each in from_here):
            defects.setdefault(answer.index, defect.once_read())
        else:
            defects[answer.index] = defect
    return defects


def _was_validated(failure: Failure, validated: dict[int, Success]) -> bool:
    if failure.misfit or not failure.text:
        return False
    success = validated.get(hash(wording(failure.text)))
    return success is not None and success.may_have_read(failure.text)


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
        cause, reason = escaped or why_not_json(text) or ("exception", _FAILED_ON_JSON)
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
            holders = (answer for answer in earlier if answer.holds(text, piece))
        # Several replies may fit. Each failure takes one, so that all are found in whatever order they came.
        newest = None
        for answer in holders:
            if answer not in known or (failure.misfit and not known[answer].misfit):
                return [answer]
            newest = newest or answer
        return [newest] if newest else []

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
                if success.may_have_read(answer.text):
                    read[answer] = read.get(answer, False) or success.validated
        for text, success in log.taken.items():
            piece = wording(text)
            for answer in self._by_text.get(text.strip()) or self._all:
                if answer.holds(text.strip(), piece) and success.may_have_read(answer.text):
                    read.setdefault(answer, False)
        return read


def _answers(calls: Sequence[Call]) -> Iterator[_Answer]:
    for index, call in enumerate(calls):
        if call.is_turn and not call.failure:
            for place, choice in enumerate(choices(call)):
                yield _Answer(index, place, choice, answer_text(choice).strip())
            for tool in call.tool_calls:
                text = tool.arguments if isinstance(tool.arguments, str) else dump(tool.arguments)
                yield _Answer(index, 0, call, text.strip())
