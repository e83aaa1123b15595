"""A case's diagnosis, and the helpers that word its reason."""

from dataclasses import dataclass, field

from harness.errors import LAYER_OF
from harness.models import Finding

_RANK = {cause: rank for rank, cause in enumerate(LAYER_OF)}


@dataclass(slots=True)
class Diagnosis:
    """Why a case is unscored, if it is, and what else was seen."""

    cause: str | None = None  # None: the case is scored
    reason: str | None = None
    text: str | None = None  # the text that could not be used
    call: int | None = None
    findings: list[Finding] = field(default_factory=list)


def precedence(diagnosis: Diagnosis) -> tuple[int, str, str]:
    """Return a sort key that puts the layer nearest the provider first, whatever the calls' order."""
    return _RANK[diagnosis.cause or "exception"], diagnosis.reason or "", diagnosis.text or ""


def brief(text: str, limit: int = 200) -> str:
    """Return one short line, to quote in a reason."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[:limit] + "…"


def listed(names: list[str], limit: int = 12) -> str:
    """Return the first few names, to quote in a reason."""
    shown = ", ".join(brief(name, 60) for name in names[:limit]) or "none"
    return f"{shown} and {len(names) - limit} more" if len(names) > limit else shown


def said(error: BaseException) -> str:
    """Return an exception's class and message on one line."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    try:
        message = brief(str(error), 400)
    except Exception:  # the app's own __str__
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
