"""What a suite or a metric can ask of, and tell about, the case that is running."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar, overload

from harness.capture.ledger import Ledger
from harness.diagnose.align import Alignment, By
from harness.diagnose.align import align as align_verdicts
from harness.diagnose.parse import parse as parse_text
from harness.errors import CAUSES, ParseError, Unscored, UsageError
from harness.models import Call, Finding
from harness.suites.parsers import note_failure, note_success

T = TypeVar("T")
_NO_REASON = "dropped"


@dataclass
class Running:
    """One sample of one case."""

    ledger: Ledger
    kept: dict[str, list[str]] = field(default_factory=dict)
    dropped: dict[str, dict[str, str]] = field(default_factory=dict)  # by stage, then item
    findings: list[Finding] = field(default_factory=list)

    def app_calls(self) -> list[Call]:
        ledger = self.ledger
        if ledger.calls > ledger.most_kept:
            raise UsageError(
                f"A marked test keeps only {ledger.most_kept:,} calls to look at. Raise max_calls."
            )
        return [entry.call for entry in ledger.answered(ledger.sample, by_metric=False)]

    def drops(self, stage: str) -> dict[str, list[str]]:
        by_reason = defaultdict(list)
        for item, reason in sorted(self.dropped[stage].items()):
            by_reason[reason].append(item)
        return dict(sorted(by_reason.items()))


_stack: list[Running] = []  # a process runs one case at a time, so its threads share this


@contextlib.contextmanager
def running(ledger: Ledger) -> Iterator[Running]:
    _stack.append(Running(ledger))
    try:
        yield _stack[-1]
    finally:
        _stack.pop()


def current() -> Running:
    if not _stack:
        raise UsageError("No case is running. Call this inside a suite, a metric or a marked test.")
    return _stack[-1]


def was_replayed() -> bool:
    """Whether the running case's newest call was served from a recording."""
    entries = _stack[-1].ledger.entries if _stack else []
    return bool(entries) and not entries[-1].live


def calls() -> list[Call]:
    """The app's calls in this case so far, decoded, in the order sent. A judge's are left out."""
    return current().app_calls()


def stage(name: str, kept: Iterable[Any], dropped: Mapping[Any, str] | str | None = None) -> None:
    """Note which items passed a stage, and why the others did not.

    `dropped` gives a reason for each item, or one for all that the stage before kept and this one did not.
    A stage that is noted again, as for each batch, adds to what it had.
    """
    if isinstance(kept, str | bytes):
        raise UsageError(f"harness.stage({name!r}): kept must be a list of ids, not one string.")
    if not isinstance(dropped, Mapping | str | None):
        raise UsageError(f"harness.stage({name!r}): dropped must be {{id: reason}} or one reason.")
    case = current()
    passed = case.kept[name] = list(dict.fromkeys([*case.kept.get(name, ()), *map(str, kept)]))
    names = list(case.kept)
    earlier = case.kept[names[names.index(name) - 1]] if names[0] != name else []
    reasons = dict.fromkeys(earlier, dropped if isinstance(dropped, str) else _NO_REASON)
    reasons |= case.dropped.get(name, {})
    if isinstance(dropped, Mapping):
        reasons |= {str(item): str(reason) for item, reason in dropped.items()}
    for item in passed:
        reasons.pop(item, None)
    case.dropped[name] = reasons


def unscored(layer: str, cause: str, reason: str | None = None) -> NoReturn:
    """End the case as unscored or, inside a metric, that metric."""
    for known, causes in CAUSES.items():
        if known == layer:
            if cause in causes:
                raise Unscored(cause, reason or "The suite called harness.unscored.")
            raise UsageError(
                f"harness.unscored: the causes of {layer} are {', '.join(causes)}, not {cause!r}."
            )
    raise UsageError(f"harness.unscored: the layers are {', '.join(CAUSES)}, not {layer!r}.")


@overload
def parse(text: str | None, shape: type[T]) -> T: ...
@overload
def parse(text: str | None, shape: Any = ...) -> Any: ...
def parse(text: str | None, shape: Any = Any) -> Any:
    """Read the JSON in `text`, whether bare, in a code fence or in prose, as a `shape`.

    `shape` is any type that pydantic validates. Raises `ParseError`, a `ValueError` with a layer
    and a cause, unless the text holds exactly one whole value of that shape.
    """
    try:
        value = parse_text(text, shape)
    except ParseError as error:
        note_failure(error)
        raise
    note_success(text or "", validated=shape is not Any)
    return value


def align(items: Iterable[Any], verdicts: Any, *, by: By = None) -> Alignment[Any, Any]:
    """Match verdicts to items, by position or by id. Ids that do not match become a finding of the case."""
    alignment: Alignment[Any, Any] = align_verdicts(items, verdicts, by=by)
    if alignment.problem and _stack:
        _stack[-1].findings.append(Finding("id_mismatch", alignment.problem, None))
    return alignment
