"""Matches a model's verdicts to the items that it was asked about."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar, overload
from uuid import UUID

from harness.diagnose.diagnosis import listed
from harness.errors import AlignError

Item = TypeVar("Item")
Verdict = TypeVar("Verdict")
By = str | Callable[[Any], Any] | None


@dataclass(frozen=True)
class Alignment(Generic[Item, Verdict]):
    """The good verdicts. Iterating gives `(item, verdict)` in the items' order."""

    pairs: list[tuple[Item, Verdict]]
    ids: list[Any]  # of the pairs; positions, when matched by position
    missing: list[Any] = field(default_factory=list)  # asked about and not answered
    unknown: list[Any] = field(default_factory=list)  # answered and not asked about; None for no id
    duplicate: list[Any] = field(default_factory=list)  # answered more than once

    def __iter__(self) -> Iterator[tuple[Item, Verdict]]:
        return iter(self.pairs)

    def __len__(self) -> int:
        return len(self.pairs)

    def __contains__(self, id: object) -> bool:
        return _key(id) in self._by_key

    def __getitem__(self, id: object) -> Verdict:
        return self._by_key[_key(id)]

    def get(self, id: object, default: Any = None) -> Verdict | Any:
        """Return the verdict for an id, or `default`."""
        return self._by_key.get(_key(id), default)

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict for _, verdict in self.pairs]

    @property
    def problem(self) -> str | None:
        kinds = {"missing": self.missing, "unknown": self.unknown, "duplicate": self.duplicate}
        said = [f"{name} ids: {listed([str(id) for id in ids])}" for name, ids in kinds.items() if ids]
        return "; ".join(said) or None

    @cached_property
    def _by_key(self) -> dict[str, Verdict]:
        return dict(zip(map(_key, self.ids), self.verdicts, strict=True))


@overload
def align(
    items: Iterable[Item], verdicts: Mapping[Any, Verdict], *, by: By = None
) -> Alignment[Item, Verdict]: ...
@overload
def align(
    items: Iterable[Item], verdicts: Iterable[Verdict], *, by: By = None
) -> Alignment[Item, Verdict]: ...
def align(items: Iterable[Any], verdicts: Any, *, by: By = None) -> Alignment[Any, Any]:
    """Match `verdicts` to `items`: by position, or by the id that `by` names or computes.

    A mapping of verdicts is keyed by id. Raises `AlignError` when the counts differ by position,
    or when no verdict is good by id.
    """
    items = list(items)
    if isinstance(verdicts, Mapping):
        return _by_id(items, list(verdicts.items()), by or "id")
    if isinstance(verdicts, str | bytes) or not isinstance(verdicts, Iterable):
        raise AlignError("invalid_fields", f"expected a list of verdicts, got {type(verdicts).__name__}")
    verdicts = list(verdicts)
    if by is not None:
        return _by_id(items, [(_verdict_id(verdict, by), verdict) for verdict in verdicts], by)
    if len(verdicts) != len(items):
        raise AlignError("count_mismatch", f"{len(verdicts)} verdicts for {len(items)} items")
    return Alignment(list(zip(items, verdicts, strict=True)), list(range(len(items))))


def _by_id(
    items: list[Any], answers: list[tuple[Any, Any]], by: str | Callable[[Any], Any]
) -> Alignment[Any, Any]:
    asked: dict[str, tuple[Any, Any]] = {}
    for item in items:
        id = _id(item, by)
        if id is None:
            raise ValueError(f"align(): an item has no id (by={by!r})")
        if _key(id) in asked:
            raise ValueError(f"align(): two items have the id {id!r}")
        asked[_key(id)] = id, item

    given: dict[str, list[Any]] = {}
    unknown: dict[str, Any] = {}
    for id, verdict in answers:
        if id is not None and _key(id) in asked:
            given.setdefault(_key(id), []).append(verdict)
        else:
            unknown.setdefault(_key(id), id)

    result: Alignment[Any, Any] = Alignment([], [], unknown=list(unknown.values()))
    for key, (id, item) in asked.items():
        if key not in given:
            result.missing.append(id)
            continue
        first, *others = given[key]
        if others:
            result.duplicate.append(id)
        if all(_without_id(other, by) == _without_id(first, by) for other in others):
            result.pairs.append((item, first))
            result.ids.append(id)
    if items and not result.pairs:
        raise AlignError("id_mismatch", f"no good verdict for any of {len(items)} items; {result.problem}")
    return result


def _id(thing: Any, by: str | Callable[[Any], Any]) -> Any:
    is_id = isinstance(thing, str | int | float | UUID)
    if isinstance(by, str):
        if is_id:
            return thing
        return thing.get(by) if isinstance(thing, Mapping) else getattr(thing, by, None)
    try:
        return by(thing)
    except (LookupError, AttributeError, TypeError):
        if is_id:
            return thing
        raise


def _verdict_id(verdict: Any, by: str | Callable[[Any], Any]) -> Any:
    # A bare number among verdicts is more likely a score that lost its id than an id.
    if isinstance(by, str) and isinstance(verdict, str | int | float):
        return None
    try:
        return _id(verdict, by) if isinstance(by, str) else by(verdict)
    except (LookupError, AttributeError, TypeError):
        return None


def _without_id(verdict: Any, by: By) -> Any:
    return {k: v for k, v in verdict.items() if k != by} if isinstance(verdict, Mapping) else verdict


def _key(id: object) -> str:
    return str(int(id) if isinstance(id, float) and id.is_integer() else id)
