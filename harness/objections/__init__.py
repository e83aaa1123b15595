"""What a branch may not do without a maintainer: be worse than its base, or loosen the gate."""

from collections.abc import Iterable
from typing import get_args

from harness.baselines import removals
from harness.gate.git import objects_at
from harness.gate.job import Job
from harness.gate.receipt import Objection, ObjectionKind, Receipt
from harness.loading import collector_paused
from harness.objections import accepted_drift, results, settings
from harness.objections.options import Declarations
from harness.settings import Project

_TOO_DEEP = "Its code is nested too deeply to compare with the base's. Shorten the longest elif chain or sum."


@collector_paused()  # which would go through the growing syntax trees again and again
def add_objections(project: Project, job: Job, receipt: Receipt, at_base: Iterable[str]) -> None:
    """List them in a receipt whose suites have been compared with the merge base.

    `at_base` names the baselines there.
    """
    assert job.base is not None
    commit = job.base[1]
    declarations = Declarations(project.root, commit, receipt.manifest.import_folders)
    collected = {suite.name: suite for suite in receipt.manifest.suites}
    found = []
    for suite in receipt.suites:
        if suite.base is None or suite.base.baseline is None:
            continue
        try:
            declared = declarations.of(suite.base.baseline, collected[suite.name])
            loosened = [*results.loosened(suite.base, suite.card, declared), *declared.loosened()]
        except RecursionError:
            loosened = [_TOO_DEEP]
        reason = suite.baseline.reason if suite.baseline and suite.has_moved_baseline else None
        sentences: dict[ObjectionKind, Iterable[str]] = {
            "worse": results.worse(suite.base, suite.card),
            "fell": results.fell(suite.base),
            "loosened": loosened,
        }
        for kind, words in sentences.items():
            found += [Objection(kind=kind, suite=suite.name, words=each, reason=reason) for each in words]
    found += _removed(project, commit, list(filter(job.covers, receipt.removed_baselines)))
    if any(map(job.covers, at_base)):  # a project's first baselines bring their settings with them
        found += [Objection(kind="loosened", words=each) for each in settings.loosened(project, commit)]
    if job.only is None:
        found += accepted_drift.loosened(project.root, commit)
    receipt.fails_on_objections = job.fails_on_worse
    receipt.objections = sorted(found, key=lambda objection: get_args(ObjectionKind).index(objection.kind))


def _removed(project: Project, commit: str, names: list[str]) -> list[Objection]:
    if not names:
        return []
    reasons = removals.removal_reasons(project, but_for=objects_at(project.root, commit, removals.FOLDER))
    return [
        Objection(kind="loosened", suite=name, words="Its baseline was removed.", reason=reasons.get(name))
        for name in names
    ]
