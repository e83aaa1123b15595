"""The public functions by which a suite or a metric asks of, and tells about, the running case."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar, cast, overload

from harness.diagnose.align import Alignment, By
from harness.diagnose.align import align as align_verdicts
from harness.diagnose.asides import RAISED_ASIDE
from harness.diagnose.parse import parse as parse_text
from harness.errors import CAUSES, ParseError, Unscored, UsageError
from harness.host.off_loop import off_loop
from harness.intercept.parsers import note_failure, note_success
from harness.models import Call, Finding
from harness.recording.scope import Notes, Scope, current, current_case

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
_NO_REASON = "dropped"


def _running() -> tuple[Scope, Notes]:
    if (scope := current_case()) is None or scope.notes is None:
        raise UsageError("No case is running. Call this inside a suite, a metric or a marked test.")
    return scope, scope.notes


def notes() -> Notes:
    """Return what the running sample has noted."""
    return _running()[1]


def was_replayed() -> bool:
    """Return whether the running case's newest call was served from a recording."""
    entries = scope.ledger.entries if (scope := current()) else []
    return bool(entries) and not entries[-1].live


def calls() -> list[Call]:
    """Return the app's calls in this case so far, decoded, in order, without a judge's or those aside."""
    return calls_of(_running()[0])


@off_loop
def calls_of(scope: Scope) -> list[Call]:
    """Return the same for any scope, open or closed."""
    ledger = scope.ledger
    if ledger.calls > ledger.most_kept:
        raise UsageError(
            f"A marked test or a block keeps only {ledger.most_kept:,} calls to look at. Raise max_calls."
        )
    return [entry.call for entry in ledger.answered() if entry.sample == scope.sample and not entry.by_metric]


@contextmanager
def _set_aside() -> Iterator[None]:
    with _running()[0].setting_aside():
        try:
            yield
        except Exception as error:
            error.add_note(RAISED_ASIDE)
            raise


class _Aside:
    """A block, or a decorator. contextlib's own would close before an async function had begun."""

    def __enter__(self) -> None:
        self._block = _set_aside()
        self._block.__enter__()

    def __exit__(self, *raised: Any) -> None:
        self._block.__exit__(*raised)

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError(
                f"@harness.aside() cannot cover the generator {function.__name__}. "
                "Put `with harness.aside():` round its calls, and yield after the block."
            )
        if not inspect.iscoroutinefunction(function):
            return _set_aside()(function)

        @functools.wraps(function)
        async def awaited(*arguments: Any, **keywords: Any) -> Any:
            with _set_aside():
                return await function(*arguments, **keywords)

        return cast(F, awaited)


def aside() -> _Aside:
    """Set the calls of a `with` block or a decorated function aside. It is for a simulated user.

    They are recorded and paid for, and are no turns of the app's. If they fail, the case is unscored.

    The block covers its own thread or task, the tasks that it starts, and every child process while it is
    open. In a generator, close it before `yield`, or it covers the caller's calls too.
    """
    return _Aside()


def stage(name: str, kept: Iterable[Any], dropped: Mapping[Any, str] | str | None = None) -> None:
    """Note which items passed a stage, and why the others did not.

    `dropped` gives a reason for each item, or one for all that the stage before kept and this one did not.
    A stage that is noted again, as for each batch, adds to what it had.
    """
    if isinstance(kept, str | bytes):
        raise UsageError(f"harness.stage({name!r}): kept must be a list of ids, not one string.")
    if not isinstance(dropped, Mapping | str | None):
        raise UsageError(f"harness.stage({name!r}): dropped must be {{id: reason}} or one reason.")
    case = notes()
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
    note_success(text or "", value, validated=shape is not Any)
    return value


def align(items: Iterable[Any], verdicts: Any, *, by: By = None) -> Alignment[Any, Any]:
    """Match verdicts to items, by position or by id. Ids that do not match become a finding of the case.

    `by` is a field's name or a function. Verdicts may also be a mapping that is keyed by id.
    Raises `AlignError` when the counts differ by position, or when no verdict is good by id.
    """
    alignment: Alignment[Any, Any] = align_verdicts(items, verdicts, by=by)
    if alignment.problem and (scope := current_case()) and scope.notes:
        scope.notes.findings.append(Finding("id_mismatch", alignment.problem))
    return alignment
