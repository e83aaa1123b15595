"""Explains a failure to parse JSON, from the exception's own copy of the text."""

import ast
import json
import re
from types import TracebackType

from harness.diagnose.diagnosis import Diagnosis, precedence
from harness.diagnose.envelopes import tool_replies
from harness.diagnose.exceptions.frames import site, steps
from harness.diagnose.jsontext import begins_json, scan
from harness.diagnose.parse_log import Failure
from harness.diagnose.questions import Transcript
from harness.diagnose.replies import answer_text, why_not_json
from harness.errors import LAYER_OF

_READS_FILE = re.compile(r"\b(?:read_text|read_bytes|open|getenv)\(|\benviron\b|(?i:config|settings)")
_SENTENCE = re.compile(r"[^\W\d]+[,!]? [^\W\d]")


def holders(text: str, transcript: Transcript) -> list[int]:
    """Return the replies that `text` is, else those that the app may have cut it from."""
    text = text.strip()
    exact, partial = [], []
    for index in transcript.replies:
        call = transcript.calls[index]
        whole = answer_text(call).strip()
        if any(text == tool.arguments for tool in call.tool_calls):
            exact.append(index)
        elif text in (whole, call.text.strip()):
            if text or not call.tool_calls:
                exact.append(index)
        elif whole and (text in whole or text in " ".join(whole.split())):
            partial.append(index)
    standing = set(transcript.standing)
    if not text:  # every failed attempt has this text, the ones that were made up for too
        return [i for i in exact if i in standing] or [i for i in partial if i in standing]
    return [i for i in exact if i in standing] or exact or partial


def unparsed(failure: Failure, error: BaseException, transcript: Transcript) -> Diagnosis | None:
    """Return the diagnosis of a parser's refusal, when the text that it refused is a model's."""
    text = failure.text or ""
    matches = holders(text, transcript)
    is_reply = bool(text) and any(transcript.calls[index].text.strip() == text.strip() for index in matches)
    if not is_reply and (_from_tool(text, transcript) or _from_file(error)):
        return None
    if matches:
        found = [named for index in matches if (named := _in_reply(failure, index, transcript))]
        return min(found, key=precedence, default=None)
    if (why := why_not_json(text)) is None:
        return None

    # The text is not on the wire. It counts as a model's only with a sign that it is one.
    cause, reason = why
    marked = "\x1b[" in text or (cause == "code_fence") or text.lstrip().startswith("```")
    if not marked and not transcript.replies:
        marked = (
            (begins_json(text) and scan(text).unfinished)
            or (cause == "surrounding_text" and _SENTENCE.match(text.lstrip()) is not None)
            or _runs_programs(error)
        )
    return Diagnosis(cause, f"{reason} ({failure.symptom})", text) if marked else None


def _in_reply(failure: Failure, index: int, transcript: Transcript) -> Diagnosis | None:
    call, defect, text = transcript.calls[index], transcript.defects[index], failure.text or ""
    why: tuple[str, str] | None
    if defect and LAYER_OF[defect.cause] in ("provider", "transport", "model"):
        why = defect.cause, defect.reason.removesuffix(f" ({failure.symptom})")
    elif any(text.strip() == tool.arguments for tool in call.tool_calls):
        why = why_not_json(text)
    else:
        why = why_not_json(answer_text(call))
    return Diagnosis(why[0], f"{why[1]} ({failure.symptom})", text or call.text, index) if why else None


def _from_tool(text: str, transcript: Transcript) -> bool:
    return text.strip() in tool_replies(transcript.calls)


def _from_file(error: BaseException) -> bool:
    for step in steps(error):
        frame = step.tb_frame
        if frame.f_code is json.load.__code__ and isinstance(getattr(frame.f_locals["fp"], "name", 0), str):
            return True
    caller = _caller(error)
    where = site(caller) if caller else None
    return where is not None and _READS_FILE.search(ast.unparse(where.node)) is not None


def _runs_programs(error: BaseException) -> bool:
    caller = _caller(error)
    if caller is None:
        return False
    return "subprocess" in caller.tb_frame.f_globals or "subprocess" in caller.tb_frame.f_locals


def _caller(error: BaseException) -> TracebackType | None:
    """Where the parser was called."""
    for step in reversed(steps(error)):
        package = step.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("json", "pydantic", "harness"):
            return step
    return None
