"""The syrupy extension, as the gate calls it and under syrupy's own fixture."""

import pytest

from harness.errors import DamagedFile
from harness.gate.baseline import read_baseline
from harness.settings import Project

USES_THE_FIXTURE = """
from pathlib import Path
from harness.gate.baseline import read_baseline
from harness.gate.snapshot import BaselineExtension
from harness.suites.scorecard import Scorecard
from harness.settings import Project

def test_card(snapshot):
    project = Project.at(Path.cwd())
    accepted = read_baseline(project, "demo")
    card = Scorecard(**{name: getattr(accepted, name) for name in Scorecard.model_fields})
    card.rows[0].output = "A"
    assert snapshot(name="demo", extension_class=BaselineExtension.for_project(project)) == card
"""


def test_syrupy_s_fixture_compares_a_card_and_cannot_update_its_baseline(project):
    project.suite()
    project.prepare()
    before = project.files("baselines")
    project.write("test_card.py", USES_THE_FIXTURE)
    project.pytest("test_card.py")
    project.pytest("test_card.py", "--snapshot-update")
    project.edit("test_card.py", '"A"', '"changed"')
    project.pytest("test_card.py", code=1)
    updated = project.pytest("test_card.py", "--snapshot-update", code=None)
    assert updated.code != 0
    assert project.files("baselines") == before


def test_no_file_is_no_baseline(tmp_path):
    assert read_baseline(Project.at(tmp_path), "demo") is None


@pytest.mark.parametrize("damage", [lambda path: path.touch(), lambda path: path.mkdir()])
def test_a_baseline_that_cannot_be_read_is_not_taken_for_none(damage, tmp_path):
    (tmp_path / "baselines").mkdir()
    damage(tmp_path / "baselines/demo.json")
    with pytest.raises(DamagedFile, match=r"baselines/demo\.json"):
        read_baseline(Project.at(tmp_path), "demo")
