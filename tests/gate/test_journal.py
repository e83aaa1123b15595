"""An accept happens whole, or the next run finishes it."""

import json

import pytest

from harness.baselines.journal import Journal, commit, finish_interrupted, writing
from harness.errors import DamagedFile, HarnessError
from harness.files import write_whole

MOVES = [(f"cassettes/_staged/demo/{name}", f"cassettes/demo/{name}") for name in ("one", "two")]
JOURNAL = Journal(
    files={"baselines/demo.json": "new", "baselines/gone.json": None},
    moves=[*MOVES, (None, "cassettes/demo/old")],
    stages=["demo"],
)
DONE = {"baselines/demo.json": "new", "cassettes/demo/one": "before", "cassettes/demo/two": "before"}


@pytest.fixture
def project(cassettes, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    staged = [source for source, _ in MOVES] + ["cassettes/_staged/demo/STAGE"]
    for name in (*staged, "cassettes/demo/old", "baselines/demo.json", "baselines/gone.json"):
        write_whole(cassettes.project.root / name, "before")
    return cassettes.project


def files(project):
    paths = (path for folder in (project.baselines, project.cassettes) for path in folder.rglob("*"))
    return {project.shown(path): path.read_text() for path in paths if path.is_file()}


def test_a_commit_writes_moves_and_removes(project):
    commit(project, JOURNAL)
    assert files(project) == DONE


@pytest.mark.parametrize("moved", [0, 1, 2])
def test_the_next_run_finishes_a_killed_accept(project, moved):
    write_whole(project.baselines / "ACCEPTING", JOURNAL.model_dump_json())
    for source, target in MOVES[:moved]:
        (project.root / source).replace(project.root / target)
    finish_interrupted(project)
    assert files(project) == DONE


def test_the_first_releases_journal_is_finished(project):
    moves = [*MOVES, (None, "cassettes/demo/old")]
    left = {"baselines": {"demo": "new", "gone": None}, "moves": moves, "stages": ["demo"]}
    write_whole(project.baselines / "ACCEPTING", json.dumps(left))
    finish_interrupted(project)
    assert files(project) == DONE


def test_ci_finishes_no_accept_and_names_the_command_that_does(project, monkeypatch):
    write_whole(project.baselines / "ACCEPTING", JOURNAL.model_dump_json())
    before = files(project)
    monkeypatch.setenv("CI", "true")
    with pytest.raises(HarnessError, match=r"locally.*harness check"):
        finish_interrupted(project)
    assert files(project) == before


@pytest.mark.parametrize(
    "text",
    [
        "{",
        Journal(moves=[*MOVES, (None, "baselines/demo.json")]).model_dump_json(),
        Journal(moves=[("cassettes/../baselines/demo.json", "cassettes/demo/x")]).model_dump_json(),
        *(
            Journal(files={"baselines/demo.json": "new", path: "{}"}).model_dump_json()
            for path in (
                "package.json",
                "baselines/../package.json",
                "baselines/conftest.py",
                "baselines/link/x.json",
            )
        ),
    ],
)
def test_a_journal_that_is_damaged_or_leaves_our_folders_changes_nothing(project, text):
    (project.baselines / "link").symlink_to(project.scratch("elsewhere"))
    write_whole(project.baselines / "ACCEPTING", text)
    before = files(project)
    with pytest.raises(DamagedFile, match="ACCEPTING is damaged"):
        finish_interrupted(project)
    assert files(project) == before


def test_a_writer_first_clears_half_written_files(project):
    before = files(project)
    (project.cassettes / "demo/.0a1b.harness-tmp").write_text("half")
    with writing(project):
        assert files(project) == before
