"""What is wrong with a reply on its own, whatever the app did with it."""

from dataclasses import replace
from typing import NamedTuple

from harness.diagnose.diagnosis import brief
from harness.diagnose.fields import schema_violation
from harness.diagnose.jsontext import begins_json, control_bytes, scan
from harness.models import Call

_WRAPPED = {
    "code_fence": "the reply's JSON is inside a code fence",
    "surrounding_text": "the reply's JSON has other text around it",
}


class Defect(NamedTuple):
    """What is wrong with one reply."""

    cause: str
    reason: str
    no_answer: bool = False  # it unscores the case, unless a later call makes up for it
    json_owed: bool = False  # only whole JSON makes up for it
    is_prose: bool = False  # a parser failed on it, and it holds no JSON
    text: str | None = None  # what could not be used, when that is not the call's own text
    complaints: frozenset[str] = frozenset()  # what the app's parsers said of it, if any failed

    def once_read(self) -> "Defect | None":
        """Return what is left of a failed parse when the app read the reply all the same."""
        if self.cause == "exception" or (self.is_prose and self.cause == "not_json"):
            return None
        return self._replace(no_answer=False)


def answer_text(call: Call) -> str:
    """Return the reply, after the opening of JSON that the request put in the model's mouth, if any."""
    if call.messages and call.messages[-1].role == "assistant" and call.text:
        opening = call.messages[-1].text
        if opening.lstrip().startswith(("{", "[", "```")) and not scan(opening).whole:
            joined = opening + call.text
            # Some servers ignore the opening, and answer in full.
            return joined if scan(joined).whole or not begins_json(call.text) else call.text
    return call.text


def given_up(call: Call) -> bool:
    """Return whether the app closed or cancelled a call before its end."""
    return call.response.ending in ("cancelled", "abandoned")


def choices(call: Call) -> list[Call]:
    """Return the call once for each of its answers."""
    others = (
        replace(call, text=other.text, finish=other.finish, tool_calls=[], other_choices=[])
        for other in call.other_choices
    )
    return [replace(call, other_choices=[]), *others] if call.other_choices else [call]


def defect_of(call: Call) -> Defect | None:
    """Return what is wrong with a call. One good choice is enough for it to have an answer."""
    if call.failure:
        status = f"HTTP {call.status}" if call.status else "no reply"
        detail = brief(call.error or call.failure.replace("_", " "), 400)
        route = "" if call.provider else f" ({call.request.method} {brief(call.request.url, 120)})"
        return Defect(call.failure, f"{status}: {detail}{route}", no_answer=True)
    if call.blocked:
        return Defect("refusal", _refusal(call), no_answer=True)
    if not call.is_turn or 300 <= (call.status or 0) < 400:  # the client follows a redirect
        return None
    defects = [_in_answer(choice) for choice in choices(call)]
    first = next(filter(None, defects), None)
    return first and first._replace(no_answer=all(defect and defect.no_answer for defect in defects))


def why_not_json(text: str) -> tuple[str, str] | None:
    """Return the cause and reason for which a strict JSON parser refuses `text`."""
    if where := control_bytes(text):
        return "control_bytes", f"the text holds {where}"
    if not text.strip():
        return "empty", "the reply is empty"
    found = scan(text)
    if not found.whole:
        return "not_json", found.flaw or "the reply holds no JSON"
    return (found.wrapping, _WRAPPED[found.wrapping]) if found.wrapping else None


def _in_answer(call: Call) -> Defect | None:
    if where := control_bytes(call.text):
        return Defect("control_bytes", f"the reply holds {where}", no_answer=True)
    text = answer_text(call)
    nothing = not (text.strip() or call.tool_calls or call.has_media)
    is_json = not call.tool_calls and (call.json_mode or begins_json(text))
    owed = is_json and not scan(text).whole
    if call.finish == "length":
        owed = owed or any(isinstance(tool.arguments, str) for tool in call.tool_calls)
        reason = f"the token limit cut the reply at {len(text)} characters"
        return Defect("truncated", reason, owed or nothing, owed)
    if call.finish == "refusal":
        return Defect("refusal", _refusal(call), owed or nothing, owed)
    if call.tool_calls or (not text.strip() and (call.finish == "tool_calls" or call.has_media)):
        return None
    if call.finish is None and given_up(call):
        reason = "the app closed the reply before its JSON was whole"
        return Defect("cut_stream", reason, True, True) if owed else None
    if nothing:
        return Defect("empty", "the reply is empty", owed or _asks_something(call), owed)
    if not is_json:
        return None
    if why := why_not_json(text):
        # Text that merely looks like broken JSON is a finding. Only the request can make it a failure.
        return Defect(*why, owed and call.json_mode, owed)
    violation = schema_violation(scan(text).candidates[0].value, call.reply_schema)
    return Defect("invalid_fields", violation) if violation else None


def _refusal(call: Call) -> str:
    said = brief(call.error or call.text)
    return f"the model refused: {said}" if said else "the model refused"


def _asks_something(call: Call) -> bool:
    """Return whether the request's last message calls for an answer.

    An agent may fall silent once its tools are done, and an empty prompt only loads a model.
    """
    last = call.messages[-1] if call.messages else None
    return last is not None and last.role != "tool" and bool(last.text or last.attachments)
