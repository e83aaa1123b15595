"""A metric: a function of a case and its output, with its options."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, overload

from harness.errors import UsageError
from harness.suites.case import Case
from harness.suites.scorers import taking_case_and_output

ScoreFunction = Callable[[Case, Any], Any]
Aggregate = Callable[[list[Any]], float | None]


class Score(float):
    """A number that carries more: `counts` for an aggregate such as F1, and a judge's `reason`."""

    counts: tuple[float, ...]
    reason: str | None

    def __new__(cls, value: float, counts: Sequence[float] = (), reason: str | None = None) -> Self:
        score = super().__new__(cls, value)
        score.counts = tuple(counts)
        score.reason = reason
        return score


@dataclass(frozen=True)
class Metric:
    """A scoring function with its options."""

    function: ScoreFunction
    name: str
    better: Literal["higher", "lower"] = "higher"
    cutoff: float = 0.02
    floor: float | None = None
    ceiling: float | None = None
    aggregate: Aggregate | None = None

    def __post_init__(self) -> None:
        if self.better not in ("higher", "lower"):
            raise UsageError(f'metric {self.name}: better={self.better!r}. Use "higher" or "lower".')
        for option in ("cutoff", "floor", "ceiling"):
            value = getattr(self, option)
            if value is None and option != "cutoff":
                continue
            if not isinstance(value, int | float) or not math.isfinite(value):
                raise UsageError(f"metric {self.name}: {option}={value!r}. Give a finite number.")
        if self.cutoff < 0:
            raise UsageError(f"metric {self.name}: cutoff={self.cutoff}. Give a size, 0 or more.")
        if self.aggregate is not None and not callable(self.aggregate):
            raise UsageError(f"metric {self.name}: aggregate must be a function of the list of scores.")

    def __call__(self, case: Case, output: Any) -> Any:
        return self.function(case, output)


@overload
def metric(function: ScoreFunction, /, **options: Any) -> Metric: ...
@overload
def metric(**options: Any) -> Callable[[ScoreFunction], Metric]: ...
def metric(
    function: ScoreFunction | None = None, /, **options: Any
) -> Metric | Callable[[ScoreFunction], Metric]:
    """Set a metric's `name`, `better`, `cutoff`, `floor`, `ceiling` or `aggregate`. Also a decorator.

    `aggregate` takes the list of the cases' scores and replaces their mean.
    """
    if function is None:
        return functools.partial(metric, **options)
    if not callable(function):
        raise UsageError(f"{function!r} is not a metric. Give a function of (case, output).")
    known = [name for name in Metric.__dataclass_fields__ if name != "function"]
    if unknown := sorted(options.keys() - known):
        raise UsageError(f"harness.metric has no option {unknown[0]!r}. It takes: {', '.join(known)}.")
    if isinstance(function, Metric):
        return Metric(**vars(function) | options)
    named = function.func if isinstance(function, functools.partial) else function
    name = getattr(named, "__name__", type(named).__name__)
    adapted = taking_case_and_output(function, options.get("name", name))
    if adapted is not function and isinstance(own := getattr(named, "name", None), str):
        name = own  # several scorers of a library may be of one class
    options.setdefault("name", name)
    return Metric(adapted, **options)
