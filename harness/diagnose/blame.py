"""Names the cause of an exception from the wire. Libraries' errors are known by name, not imported."""

from collections.abc import Iterator

from harness.diagnose.finding import Diagnosis, precedence, said
from harness.diagnose.jsontext import begins_json
from harness.diagnose.parse_log import failure_of
from harness.diagnose.questions import Wire
from harness.diagnose.replies import given_up
from harness.diagnose.shapes import Shapes
from harness.diagnose.unparsed import holders, unparsed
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


def blame(error: BaseException, wire: Wire) -> Diagnosis:
    shapes = Shapes(wire)
    seen: list[BaseException] = []
    for level in _levels(error):
        found = [named for inner, handled in level if (named := _explain(inner, handled, wire, shapes))]
        if found:
            return min(found, key=precedence)
        seen += [inner for inner, _ in level]

    waited = any(_names(inner) & {"TimeoutError", "CancelledError"} for inner in seen)
    open_questions = [index for index in wire.unanswered if waited or not given_up(wire.calls[index])]
    # The case is unscored anyway, so JSON that only looks broken may name the cause.
    open_questions += [i for i in wire.having(wire.standing, "not_json") if begins_json(wire.calls[i].text)]
    if not isinstance(error, NameError | ImportError | SyntaxError) and (worst := wire.worst(open_questions)):
        return worst
    for inner in seen:
        if _names(inner) & _REJECTED and wire.standing:
            return wire.worst(wire.having(wire.standing, *_NO_TEXT)) or _rejected(inner, wire)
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


def _explain(error: BaseException, handled: bool, wire: Wire, shapes: Shapes) -> Diagnosis | None:
    if isinstance(error, Unscored):
        found: Diagnosis | None = _refined(error, wire)
    elif (failure := failure_of(error)) and not failure.misfit:
        found = unparsed(failure, error, wire)
    else:
        found = _reported(error, wire) or _missing_text(error, wire) or shapes.explain(error)
    if found and handled and found.call is not None and found.call not in wire.standing:
        return None  # the app caught it, and asked again
    return found


def _refined(error: Unscored, wire: Wire) -> Diagnosis:
    own = Diagnosis(error.cause, error.reason, error.text)
    if isinstance(error, ParseError):
        matches = holders(error.text or "", wire)
        if error.cause in ("not_json", "empty"):
            stopped = [index for index in matches if wire.calls[index].failure]
            if deeper := wire.worst(stopped or wire.having(matches, "truncated", "refusal", "cut_stream")):
                return deeper
        own.call = matches[-1] if matches else None
    elif isinstance(error, AlignError):
        if set(wire.standing) <= set(wire.unanswered) and (deeper := wire.worst(wire.unanswered)):
            return deeper  # the verdicts were the app's fallback
        if len(wire.standing) == 1:
            own.call = wire.standing[0]
            own.text = own.text or wire.calls[own.call].text
    return own


def _reported(error: BaseException, wire: Wire) -> Diagnosis | None:
    """A client's own report of a failed call."""
    for name in sorted(_names(error) & _NAMED.keys()):
        cause = _NAMED[name]
        return wire.worst(wire.having(wire.replies, cause)) or Diagnosis(cause, said(error))
    status = getattr(error, "status_code", None)
    if not isinstance(status, int):
        return None
    from_sdk = type(error).__module__.partition(".")[0] in _SDKS
    for pool in (wire.unanswered, wire.replies if from_sdk else []):
        if found := wire.worst([i for i in pool if wire.calls[i].failure and wire.calls[i].status == status]):
            return found
    return None


def _missing_text(error: BaseException, wire: Wire) -> Diagnosis | None:
    """The app reached for text that the reply does not have."""
    message = said(error)
    if (
        (isinstance(error, TypeError | AttributeError) and "NoneType" in message)
        or (isinstance(error, ValueError | KeyError) and "''" in message)
        or isinstance(error, IndexError)
    ):
        return wire.worst(
            [i for i in wire.having(wire.standing, *_NO_TEXT) if not wire.calls[i].text.strip()]
        )
    return None


def _rejected(error: BaseException, wire: Wire) -> Diagnosis:
    text = getattr(error, "llm_output", None)
    matches = holders(text, wire) if isinstance(text, str) else []
    index = (matches or wire.standing)[-1]
    return Diagnosis("invalid_fields", said(error), wire.calls[index].text or None, index)


def _names(error: BaseException) -> set[str]:
    return {base.__name__ for base in type(error).__mro__}
