"""Score a ranked list of ids. `of` is a key of `case.expected`, or a function of the case."""

from collections.abc import Callable, Mapping, Sequence, Set
from numbers import Integral
from typing import Any
from uuid import UUID

from harness.errors import UsageError
from harness.metrics.checks import require_count, require_text, wrong_shape
from harness.suites import running
from harness.suites.case import Case
from harness.suites.metric import Metric, metric

Labels = str | Callable[[Case], Any]


def recall_at(k: int, of: Labels = "relevant") -> Metric:
    """Return a metric: relevant items in the top k, over as many as could fit there (capped recall)."""

    def share(top: set[str], labels: Any) -> float | None:
        relevant = _ids("The set of expected ids", labels)
        return _ratio(len(top & relevant), min(len(relevant), k))

    return _at("recall_at", k, of, "relevant", share)


def unwanted_rate(k: int, of: Labels = "unwanted") -> Metric:
    """Return a metric: the share of what was delivered in the top k that is unwanted."""

    def share(top: set[str], labels: Any) -> float | None:
        return _ratio(len(top & _ids("The set of expected ids", labels)), len(top))

    return _at("unwanted_rate", k, of, "unwanted", share, better="lower")


def needle_recall(k: int, of: Labels = "needles") -> Metric:
    """Return a metric: the share of planted relevant items that are in the top k."""
    return _at("needle_recall", k, of, "needles", _share_found)


def lookalike_rate(k: int, of: Labels = "lookalikes") -> Metric:
    """Return a metric: the share of planted decoys that are in the top k."""
    return _at("lookalike_rate", k, of, "lookalikes", _share_found, better="lower")


def cluster_delivery(k: int, of: Labels = "clusters") -> Metric:
    """Return a metric: the share of clusters, given as {name: [ids]}, with a member in the top k."""

    def share(top: set[str], clusters: Any) -> float | None:
        if not isinstance(clusters, Mapping):
            raise wrong_shape("The set of clusters", clusters, "a mapping of names to lists of ids")
        members = [_ids(f"Cluster {name!r}", ids) for name, ids in clusters.items()]
        return _ratio(sum(bool(top & ids) for ids in members), sum(map(bool, members)))

    return _at("cluster_delivery", k, of, "clusters", share)


def reached(stage: str, of: Labels = "relevant") -> Metric:
    """Return a metric: the share of the labelled items that `harness.stage(stage, kept)` kept."""
    require_text("reached", "a stage's name", stage)
    suffix = _suffix("reached", of, "relevant")

    def score(case: Case, output: Any) -> float | None:
        kept = running.notes().kept
        if stage not in kept:
            noted = ", ".join(map(repr, kept)) or "none"
            raise LookupError(f"No stage {stage!r} was noted with harness.stage(). This case noted: {noted}.")
        labels = _labels(case, of)
        return None if labels is None else _share_found(set(kept[stage]), labels)

    return metric(score, name=f"reached_{stage}{suffix}")


def _at(
    factory: str,
    k: int,
    of: Labels,
    usual: str,
    share: Callable[[set[str], Any], float | None],
    better: str = "higher",
) -> Metric:
    require_count(factory, k)
    name = f"{factory.removesuffix('_at')}_at_{k}{_suffix(factory, of, usual)}"

    def score(case: Case, output: Any) -> float | None:
        if not isinstance(output, Sequence) or isinstance(output, str | bytes):
            raise wrong_shape("The output", output, "a list of ids, best first")
        top = _ids("The output", list(output)[:k])  # a repeat takes up a place, and counts once
        labels = _labels(case, of)
        return None if labels is None else share(top, labels)

    return metric(score, name=name, better=better)


def _suffix(factory: str, of: Labels, usual: str) -> str:
    if callable(of) or of == usual:
        return ""
    if not isinstance(of, str) or not of:
        raise UsageError(
            f"metrics.{factory}: of={of!r}. Give a key of case.expected, or a function of the case."
        )
    return f"_{of}"


def _labels(case: Case, of: Labels) -> Any:
    if callable(of):
        return of(case)
    if isinstance(case.expected, Mapping):
        return case.expected.get(of)
    if case.expected is None or of == "relevant":
        return case.expected
    raise wrong_shape("case.expected", case.expected, f"a mapping with the key {of!r}")


def _ids(what: str, value: Any) -> set[str]:
    """Ids compare as text, so the 7 of a database is the "7" of a case file."""
    if not isinstance(value, Sequence | Set) or isinstance(value, str | bytes):
        raise wrong_shape(what, value, "a list of ids")
    for item in value:
        if not isinstance(item, str | Integral | UUID) or isinstance(item, bool):
            raise wrong_shape(f"An id in {what[0].lower()}{what[1:]}", item, "text or a whole number")
    return set(map(str, value))


def _share_found(found: set[str], labels: Any) -> float | None:
    wanted = _ids("The set of expected ids", labels)
    return _ratio(len(found & wanted), len(wanted))


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
