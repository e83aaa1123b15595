"""A suite's `reply=`: what each of the app's model answers must be."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from harness.diagnose.blame import blame
from harness.diagnose.finding import brief, said
from harness.diagnose.jsontext import begins_json, scan
from harness.diagnose.parse import parse
from harness.diagnose.questions import Transcript
from harness.diagnose.replies import Defect, answer_text, defect_of, given_up
from harness.errors import ParseError, Unscored, UsageError
from harness.models import Call
from harness.suites.case import Case

ReplyCheck = Callable[[Case, Call], Any]

_USAGE = "Give a type that pydantic validates, or a plain function of (case, call)."


def reply_check(reply: Any) -> ReplyCheck:
    """Return the function that `reply=` stands for."""
    is_type = isinstance(reply, type) or get_origin(reply) or type(reply).__module__.startswith("typing")
    if is_type:
        try:
            return partial(_has_shape, reply, TypeAdapter(reply))
        except PydanticUserError:
            raise UsageError(f"reply={reply!r} cannot be validated. {_USAGE}") from None
    try:
        inspect.signature(reply).bind(None, None)
    except (TypeError, ValueError):
        raise UsageError(f"reply={brief(repr(reply), 80)} cannot check an answer. {_USAGE}") from None
    if inspect.iscoroutinefunction(reply):
        raise UsageError(f"reply={reply.__name__} is async. {_USAGE}")
    return reply  # type: ignore[no-any-return]


def broken_replies(check: ReplyCheck, case: Case, calls: Sequence[Call]) -> dict[int, Defect]:
    """Return the defect of each answer that breaks the check. A turn that calls tools is no answer yet."""
    broken = {}
    for index, call in enumerate(calls):
        own = defect_of(call)
        is_answer = call.is_turn and not call.tool_calls and call.status == 200
        if not is_answer or (own and own.no_answer) or (given_up(call) and not call.text):
            continue
        try:
            if check(case, call) is False:
                raise Unscored("invalid_fields", "the suite's reply= returned False")
        except Exception as error:
            cause, reason = _cause(error, call, own)
            text = answer_text(call)
            broken[index] = Defect(cause, reason, True, begins_json(text) or scan(text).whole)
    return broken


def _has_shape(shape: Any, adapter: TypeAdapter[Any], _: Case, call: Call) -> None:
    text = answer_text(call)
    try:
        parse(text, shape)
    except ParseError as refusal:
        try:
            adapter.validate_python(text.strip())  # a label or a number comes bare
        except ValidationError as error:
            [first, *_others] = error.errors()
            if refusal.cause == "not_json" and not first["type"].endswith("_type"):
                raise ParseError("invalid_fields", first["msg"], text) from None
            raise refusal from None


def _cause(error: Exception, call: Call, own: Defect | None) -> tuple[str, str]:
    found = blame(error, Transcript([call], [own]))
    if found.cause and found.cause != "exception":
        return found.cause, found.reason or ""
    if isinstance(error, AssertionError | ValueError | LookupError):
        return "invalid_fields", said(error)
    raise UsageError(
        f"The suite's reply= raised {said(error)}. To reject an answer, let harness.parse or harness.align "
        "raise, or use assert."
    )
