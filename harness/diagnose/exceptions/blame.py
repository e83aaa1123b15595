"""Names the cause of an exception from the wire. Libraries' errors are known by name, not imported."""

from collections.abc import Iterator

from harness.diagnose.diagnosis import Diagnosis, precedence, said
from harness.diagnose.exceptions.shapes import Shapes
from harness.diagnose.exceptions.unparsed import holders, unparsed
from harness.diagnose.jsontext import begins_json
from harness.diagnose.parse_log import failure_of
from harness.diagnose.questions import Transcript
from harness.diagnose.replies import given_up
from harness.errors import AlignError, ParseError, Unscored

_NAMED = {
    "LengthFinishReasonError": "truncated",
    "OutputTokenLimitExceeded": "truncated",
    "IncompleteOutputException": "truncated",
    "ContentFilterFinishReasonError": "refusal",
    "ContentFilterError": "refusal",
    "ModelRefusalError": "refusal",
    "ModelEmptyResponseError": "empty",
    "IncompleteStreamError": "cut_stream",
}
# A framework gave up on the model's output. The exception beneath it, if any, says more.
_REJECTED = {
    "OutputParserException",
    "OutputRetriesExceeded",
    "InstructorRetryException",
    "ModelBehaviorError",
}
_SDKS = {"openai", "anthropic", "ollama", "litellm", "pydantic_ai"}
# Raised inside an `except` block, these are accidents, not reports of what was caught.
_SLIPS = (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ImportError, OSError)
_NO_TEXT = ("empty", "refusal", "truncated")


def blame(error: BaseException, transcript: Transcript) -> Diagnosis:
    """Return the diagnosis of an exception that the app raised."""
    shapes = Shapes(transcript)
    seen: list[BaseException] = []
    for level in _levels(error):
        found = [named for inner, handled in level if (named := _explain(inner, handled, transcript, shapes))]
        if found:
            return min(found, key=precedence)
        seen += [inner for inner, _ in level]

    waited = any(_names(inner) & {"TimeoutError", "CancelledError"} for inner in seen)
    open_questions = [
        index for index in transcript.unanswered if waited or not given_up(transcript.calls[index])
    ]
    # The case is unscored anyway, so JSON that only looks broken may name the cause.
    open_questions += [
        i for i in transcript.having(transcript.standing, "not_json") if begins_json(transcript.calls[i].text)
    ]
    if not isinstance(error, NameError | ImportError | SyntaxError) and (
        worst := transcript.worst(open_questions)
    ):
        return worst
    for inner in seen:
        if _names(inner) & _REJECTED and transcript.standing:
            return transcript.worst(transcript.having(transcript.standing, *_NO_TEXT)) or _rejected(
                inner, transcript
            )
    return Diagnosis("exception", said(error))


def _levels(error: BaseException) -> Iterator[list[tuple[BaseException, bool]]]:
    """The exceptions behind `error`, outermost first, each with whether the app had caught it."""
    level = [(error, False)]
    seen = {id(error)}
    while level:
        yield level
        behind = []
        for outer, handled in level:
            members = outer.exceptions if isinstance(outer, BaseExceptionGroup) else ()
            links = [(inner, handled) for inner in members]
            if outer.__cause__ is not None:
                links.append((outer.__cause__, handled))
            elif outer.__context__ and (outer.__suppress_context__ or not isinstance(outer, _SLIPS)):
                links.append((outer.__context__, True))
            for inner, caught in links:
                if id(inner) not in seen:
                    seen.add(id(inner))
                    behind.append((inner, caught))
        # Each is checked against every reply, so a group of thousands is sampled, in a fixed order.
        level = sorted(behind, key=lambda link: (said(link[0]), str(getattr(link[0], "doc", ""))))[:20]


def _explain(error: BaseException, handled: bool, transcript: Transcript, shapes: Shapes) -> Diagnosis | None:
    if isinstance(error, Unscored):
        found: Diagnosis | None = _refined(error, transcript)
    elif (failure := failure_of(error)) and not failure.misfit:
        found = unparsed(failure, error, transcript)
    else:
        found = _reported(error, transcript) or _missing_text(error, transcript) or shapes.explain(error)
    if found and handled and found.call is not None and found.call not in transcript.standing:
        return None  # the app caught it, and asked again
    return found


def _refined(error: Unscored, transcript: Transcript) -> Diagnosis:
    own = Diagnosis(error.cause, error.reason, error.text)
    if isinstance(error, ParseError):
        matches = holders(error.text or "", transcript)
        if error.cause in ("not_json", "empty"):
            stopped = [index for index in matches if transcript.calls[index].failure]
            if deeper := transcript.worst(
                stopped or transcript.having(matches, "truncated", "refusal", "cut_stream")
            ):
                return deeper
        own.call = matches[-1] if matches else None
    elif isinstance(error, AlignError):
        if set(transcript.standing) <= set(transcript.unanswered) and (
            deeper := transcript.worst(transcript.unanswered)
        ):
            return deeper  # the verdicts were the app's fallback
        if len(transcript.standing) == 1:
            own.call = transcript.standing[0]
            own.text = own.text or transcript.calls[own.call].text
    return own


def _reported(error: BaseException, transcript: Transcript) -> Diagnosis | None:
    """A client's own report of a failed call."""
    for name in sorted(_names(error) & _NAMED.keys()):
        cause = _NAMED[name]
        return transcript.worst(transcript.having(transcript.replies, cause)) or Diagnosis(cause, said(error))
    status = getattr(error, "status_code", None)
    if not isinstance(status, int):
        return None
    from_sdk = type(error).__module__.partition(".")[0] in _SDKS
    for pool in (transcript.unanswered, transcript.replies if from_sdk else []):
        if found := transcript.worst(
            [i for i in pool if transcript.calls[i].failure and transcript.calls[i].status == status]
        ):
            return found
    return None


def _missing_text(error: BaseException, transcript: Transcript) -> Diagnosis | None:
    """Return the diagnosis of an app that reached for text that the reply does not have."""
    message = said(error)
    if (
        (isinstance(error, TypeError | AttributeError) and "NoneType" in message)
        or (isinstance(error, ValueError | KeyError) and "''" in message)
        or isinstance(error, IndexError)
    ):
        return transcript.worst(
            [
                i
                for i in transcript.having(transcript.standing, *_NO_TEXT)
                if not transcript.calls[i].text.strip()
            ]
        )
    return None


def _rejected(error: BaseException, transcript: Transcript) -> Diagnosis:
    text = getattr(error, "llm_output", None)
    matches = holders(text, transcript) if isinstance(text, str) else []
    index = (matches or transcript.standing)[-1]
    return Diagnosis("invalid_fields", said(error), transcript.calls[index].text or None, index)


def _names(error: BaseException) -> set[str]:
    return {base.__name__ for base in type(error).__mro__}
