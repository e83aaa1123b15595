"""Declaring a suite, and loading its cases."""

import inspect
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from harness.errors import UsageError
from harness.findings.thresholds import Thresholds
from harness.settings import checked_regex
from harness.suites.case import Case
from harness.suites.metric import Metric, ScoreFunction, metric
from harness.suites.origins.case_file import CaseFile
from harness.suites.origins.places import made_at, place_in
from harness.suites.outputs.plain import digest, plain
from harness.suites.reply_check import ReplyCheck, reply_check
from harness.suites.results.scorecard import MetricOptions

ATTRIBUTE = "__harness_suite__"
MOST_SAMPLES = 1000
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Suite:
    """A suite as it was declared."""

    function: Callable[..., Any]
    name: str
    cases: Path | Sequence[Case]
    input: str | Sequence[str] | None
    expected: str | None
    metrics: Sequence[Metric]
    variants: Mapping[str, Mapping[str, Any]]  # by full name: `suite`, or `suite.variant`
    samples: int
    now: datetime | None
    normalize: Callable[[Any], Any] | None
    score_degraded: bool
    thresholds: Thresholds
    reply: ReplyCheck | None
    mask: tuple[str, ...]
    tools: tuple[str, ...]
    places: dict[str, str] = field(default_factory=dict)  # each case's `path:line` by id, once loaded

    def options(self) -> dict[str, MetricOptions]:
        """Return each metric's options, by name."""
        return {
            each.name: MetricOptions(
                better=each.better,
                cutoff=each.cutoff,
                floor=each.floor,
                ceiling=each.ceiling,
                aggregate=getattr(each.aggregate, "__name__", "custom") if each.aggregate else None,
            )
            for each in self.metrics
        }

    def fixtures(self, variant: str) -> list[str]:
        """Return the names of the pytest fixtures that a variant needs."""
        parameters = list(inspect.signature(self.function).parameters.values())[1:]
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        return [p.name for p in named if p.default is p.empty and p.name not in self.variants[variant]]

    def case_file(self) -> CaseFile | None:
        """Return the file of the suite's cases, or None if they are given in Python. Call `load` first."""
        if not isinstance(self.cases, Path):
            return None
        from harness.suites.casefile.labels import reads_of

        reads = reads_of(self.function, [each.function for each in self.metrics])
        return CaseFile(
            path=self.cases.as_posix(),
            input=self.input if isinstance(self.input, str | None) else list(self.input),
            expected=self.expected,
            reads_expected=reads.expected,
            reads_keys=sorted(reads.keys),
        )

    def load(self, root: Path) -> list[tuple[Case, str]]:
        """Return each case, with its id filled in, and its digest."""
        if isinstance(self.cases, Path):
            from harness.suites.casefile import read_with_lines
            from harness.suites.casefile.labels import reads_of

            place = self.cases.as_posix()
            reads = reads_of(self.function, [each.function for each in self.metrics])
            found = read_with_lines(root / self.cases, place, self.input, self.expected, reads)
            cases: Sequence[Case] = [case for case, _ in found]
            places = [f"{place}:{line}" for _, line in found]
        else:
            place, cases = f"suite {self.name}", self.cases
            declared = self._declared_at(root)
            places = [made_at(case, root) or declared for case in cases]
        if not cases:
            raise UsageError(f"{place} has no cases. A gate over nothing would always pass: add one.")
        loaded = [identified(case, f"{place}, case {number}") for number, case in enumerate(cases, 1)]
        [(commonest, times)] = Counter(case.id for case, _ in loaded).most_common(1)
        if times > 1:
            first, second, *_ = [number for number, (case, _) in enumerate(loaded, 1) if case.id == commonest]
            shared = f"the id {commonest!r}" if cases[first - 1].id else "one input and no id"
            raise UsageError(
                f"{place}: cases {first} and {second} have {shared}. Give each an id of its own."
            )
        self.places.update(zip((case.id for case, _ in loaded), places, strict=True))
        return loaded

    def _declared_at(self, root: Path) -> str:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        if code is None:
            return ""
        return place_in(root, code.co_filename, code.co_firstlineno) or ""


def identified(case: Case, place: str) -> tuple[Case, str]:
    """Return a case with its id filled in, and its digest. `place` is for the message of a mistake."""
    if not isinstance(case, Case):
        raise UsageError(f"{place} is a {type(case).__name__}. Write it as harness.Case(id=..., input=...).")
    tags = [case.tags] if isinstance(case.tags, str) else case.tags
    try:
        parts = plain([case.input, case.expected, case.extra, str(case.id), sorted(map(str, tags))])
    except UsageError as error:
        raise UsageError(f"{place}: {error}. Use plain data.") from None
    name = parts[3] if case.id not in ("", None) else digest(parts[0])[:12]
    return replace(case, id=name, tags=parts[4]), digest(parts)


def suite(
    *,
    cases: str | os.PathLike[str] | Iterable[Case],
    metrics: Sequence[Metric | ScoreFunction] = (),
    input: str | Sequence[str] | None = None,
    expected: str | None = None,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
    samples: int = 1,
    now: str | datetime | None = None,
    normalize: Callable[[Any], Any] | None = None,
    score_degraded: bool = False,
    thresholds: Mapping[str, float] | None = None,
    reply: Any = None,
    mask: Sequence[str] = (),
    tools: Sequence[str] = (),
) -> Callable[[Function], Function]:
    """Make a function of a case into a suite. Its further parameters are pytest fixtures.

    The function's name is the suite's. docs/reference/settings.md describes the options.
    """

    def declare(function: Function) -> Function:
        name = function.__name__
        try:
            if not name.isidentifier() or name.startswith("_"):
                raise UsageError("names that start with _ are kept for our own folders. Rename the function.")
            if type(samples) is not int or not 1 <= samples <= MOST_SAMPLES:
                raise UsageError(f"samples={samples!r}. Give a whole number from 1 to {MOST_SAMPLES:,}.")
            declared = Suite(
                function=function,
                name=name,
                cases=Path(cases) if isinstance(cases, str | os.PathLike) else list(cases),
                input=input,
                expected=expected,
                metrics=_metrics(metrics),
                variants=_variants(function, variants),
                samples=samples,
                now=None if now is None else _moment(now),
                normalize=normalize,
                score_degraded=score_degraded,
                thresholds=Thresholds.of(thresholds or {}),
                reply=None if reply is None else reply_check(reply),
                mask=_masks(mask),
                tools=_texts("tools", tools, "shop.db:lookup"),
            )
        except UsageError as error:
            raise UsageError(f"suite {name}: {error}") from None
        setattr(function, ATTRIBUTE, declared)
        return function

    return declare


def _texts(name: str, given: Sequence[str], example: str) -> tuple[str, ...]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
        raise UsageError(f'{name} must be a list of texts, as in {name}=["{example}"].')
    return tuple(dict.fromkeys(given))


def _masks(given: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(map(checked_regex, _texts("mask", given, "ticket-[0-9]+")))
    except ValueError as error:
        raise UsageError(f"mask: {error}.") from None


def _metrics(given: Sequence[Metric | ScoreFunction]) -> list[Metric]:
    if not isinstance(given, list | tuple):
        raise UsageError("metrics must be a list, as in metrics=[correct].")
    metrics = [metric(each) for each in given]
    for each in metrics:
        if sum(other.name == each.name for other in metrics) > 1:
            raise UsageError(f'two metrics are named {each.name}. Use harness.metric(fn, name="...").')
    return metrics


def _variants(function: Callable[..., Any], given: Mapping[str, Mapping[str, Any]] | None) -> dict[str, Any]:
    name = function.__name__
    if given is not None and not (
        isinstance(given, Mapping)
        and given
        and all(key and isinstance(v, Mapping) for key, v in given.items())
    ):
        raise UsageError('variants must name dicts of keyword arguments, as in {"small": {"model": "a"}}.')
    variants = {f"{name}.{key}": value for key, value in given.items()} if given else {name: {}}
    if len({variant.casefold() for variant in variants}) < len(variants):
        raise UsageError(
            "two variants differ only in letter case, and would share a file on macOS. Rename one."
        )
    for variant, arguments in variants.items():
        try:
            inspect.signature(function).bind_partial(None, **arguments)
        except TypeError as error:
            raise UsageError(
                f"{variant} cannot be called with the case and its arguments: {error}."
            ) from None
    return variants


def _moment(now: str | datetime) -> datetime:
    try:
        moment = now if isinstance(now, datetime) else datetime.fromisoformat(now)
    except (ValueError, TypeError):
        raise UsageError(f'now={now!r} is not a time. Write it as "2026-09-02T08:00Z".') from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
