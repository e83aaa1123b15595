"""The example that has a judge."""

import re

from harness.labels.files import read_labels
from harness.settings import Project
from tests.e2e.test_examples import REPOSITORY, with_example


def test_the_manual_shows_its_real_agreement(project):
    said = with_example(project, "replies").harness("check", "replies").stdout
    page = (REPOSITORY / "docs/guides/judges.md").read_text(encoding="utf-8")
    shown = page.split("$ harness check replies\n")[1].split("```")[0]
    assert re.fullmatch(".*".join(map(re.escape, shown.split("…"))), said)


def test_its_labels_are_marked_as_a_models():
    labels, damage = read_labels(Project.at(REPOSITORY), "fixtures/replies.labels")
    assert (len(labels), damage) == (12, [])
    assert all(label.model for label in labels.values())
