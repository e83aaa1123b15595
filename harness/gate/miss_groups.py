"""Explains a whole run's misses, so that one edit is told once however many suites and tests it reaches."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness.explain.groups import Miss, by_cause, describe
from harness.explain.misses import Explainer
from harness.gate.receipt import Receipt, SuiteResult
from harness.recording.problem import Problem
from harness.store.cassettes import Cassettes
from harness.suites.results.scorecard import Row

_Owner = SuiteResult | Receipt  # the receipt has the misses of marked tests, imports and wide fixtures


def add_miss_groups(cassettes: Cassettes, receipt: Receipt) -> None:
    """Give the receipt and each of its suites their parts of the run's groups of misses."""
    explainer = functools.cache(lambda folder: Explainer(cassettes.store(folder)))
    owners: dict[Miss, _Owner] = dict.fromkeys(_compared(explainer, receipt.problems, []), receipt)
    for suite in receipt.suites:
        before = suite.baseline.rows if suite.baseline else []
        owners |= dict.fromkeys(_compared(explainer, suite.problems, before), suite)

    ignored = cassettes.project.settings.ignore_fields
    for misses in by_cause(list(owners)):
        parts: dict[int, list[Miss]] = defaultdict(list)
        for miss in misses:
            parts[id(owners[miss])].append(miss)
        whole = None
        if misses[0].hint is None and len({_suite_of(owners[miss]) for miss in misses}) > 1:
            whole = describe(_under_full_names(misses, owners), ignored)
        for part in parts.values():
            group = describe(part, ignored)
            group.part_of = whole
            owners[part[0]].misses.append(group)
    everyone: list[_Owner] = [receipt, *receipt.suites]
    for owner in everyone:
        owner.misses.sort(key=lambda group: -group.count)


def _compared(
    explainer: Callable[[str], Explainer], problems: Sequence[Problem], before: Sequence[Row]
) -> list[Miss]:
    missed = defaultdict(list)
    for problem in problems:
        if problem.request and problem.folder:
            missed[problem.folder].append((problem.case or "an import or a shared fixture", problem.request))
    used = {row.id: row.recordings for row in before if missed}
    return [miss for folder, asked in missed.items() for miss in explainer(folder).compare(asked, used)]


def _suite_of(owner: _Owner) -> str:
    """Return the name that a suite's variants share, as they do their recordings."""
    if isinstance(owner, SuiteResult):
        return owner.card.suite
    return ""


def _under_full_names(misses: Sequence[Miss], owners: dict[Miss, _Owner]) -> list[Miss]:
    """Return the misses with their cases named as pytest names them, and once where variants share one."""
    named = {}
    for miss in misses:
        suite = _suite_of(owners[miss])
        case = f"{suite}[{miss.case}]" if suite else miss.case
        named[case, miss.request.model_dump_json()] = replace(miss, case=case)
    return list(named.values())
