"""A suite's `reply=`: what each of the app's model answers must be."""

import dis
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from harness.diagnose.diagnosis import brief, said
from harness.diagnose.exceptions.blame import blame
from harness.diagnose.jsontext import begins_json, scan
from harness.diagnose.parse import parse
from harness.diagnose.questions import Transcript
from harness.diagnose.replies import Defect, answer_text, defect_of, given_up
from harness.errors import ParseError, Unscored, UsageError
from harness.models import Call
from harness.suites.case import Case

ReplyCheck = Callable[[Case, Call], Any]

# Ends the reason of a case that is unscored only because nothing says that the app read the reply.
DECLARE_REPLY = (
    "If the app reads such a reply another way, as with a regular expression, give the suite a test that "
    'passes only what it can read:  reply=lambda case, call: "Score:" in call.text'
)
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


def checked_replies(
    check: ReplyCheck, case: Case, calls: Sequence[Call], parsed: Mapping[int, Defect | None]
) -> dict[int, Defect | None]:
    """Return the defects that the app's parsers showed, with the check's word on each answer above theirs."""
    observed = dict(parsed)
    for index, call in enumerate(calls):
        seen = parsed.get(index)
        if not is_checked(call, is_unread=bool(seen and seen.no_answer)):
            continue
        try:
            result = check(case, call)
            if result is False:
                raise Unscored("invalid_fields", "the suite's reply= returned False")
        except Exception as error:
            cause, reason = _cause(error, call, defect_of(call))
            text = answer_text(call)
            complaints = seen.complaints if seen else frozenset()
            observed[index] = Defect(
                cause, reason, True, begins_json(text) or scan(text).whole, complaints=complaints
            )
        else:
            if seen and not _found_nothing(check, result):
                observed[index] = seen.once_read()
    return observed


def is_checked(call: Call, *, is_unread: bool) -> bool:
    """Return whether `reply=` has a say on a call. A turn that calls tools is no answer yet."""
    if not call.is_turn or call.tool_calls or call.status != 200 or (given_up(call) and not call.text):
        return False
    own = defect_of(call)
    # The app can get a value out of malformed JSON, but not what the provider never sent.
    return not (own and own.no_answer) or (own.cause == "not_json" and is_unread)


def _found_nothing(check: ReplyCheck, result: Any) -> bool:
    """Whether a check gave what a search gives when it fails. One that only asserts gives None to all."""
    if result is not None:
        return isinstance(result, list) and not result
    function = inspect.unwrap(getattr(check, "func", check))
    steps = dis.get_instructions(function if inspect.isroutine(function) else type(function).__call__)
    for before, step in pairwise(steps):
        if step.opname == "RETURN_CONST" and step.argval is not None:  # Python 3.12 and 3.13
            return True
        if step.opname == "RETURN_VALUE" and (before.opname, before.argval) != ("LOAD_CONST", None):
            return True
    return False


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
