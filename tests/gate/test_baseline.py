"""A baseline's files: what changes in them, their damage, and format 1."""

import hashlib
import shutil

import pytest
from hypothesis import given

from harness.baselines import journal, staging
from harness.baselines.baseline import Conflicted, parse_baseline, read_baseline
from harness.baselines.changes import changes_to
from harness.baselines.files import BaselineFiles, baseline_names, case_file
from harness.baselines.rows import compare_row
from harness.baselines.snapshot import SuiteSnapshots
from harness.errors import DamagedFile
from harness.files import write_whole
from harness.gate.comparison import compare
from harness.settings import Project
from harness.suites.outputs.plain import plain
from harness.upkeep import accept
from tests.support.properties import json_values, quick
from tests.support.runs import accepted, judged, manifest, result, write_baseline

A, B = result("a"), result("b", tags=["hard"], scores={"m": 0.0}, cost=None, effects=1, write_order="1")
BASELINE = accepted(A, B)
CASE, USAGE = (f"baselines/demo/{part}/{case_file('a')}" for part in ("cases", "usage"))
MARKERS = "<<<<<<< ours\n=======\n>>>>>>> theirs\n"
FORMAT_1 = """{
"harness_baseline": 1,
"name": "demo",
"source": "test_demo.py",
"reason": "long ago",
"commit": "fc4dcf68",
"diagnosis": %d,
"metrics": {"m": {"better": "higher", "cutoff": 0.02, "floor": null, "ceiling": null, "aggregate": null}},
"figures": {"m": {"value": 1.0, "scored": 1}},
"by_tag": {},
"rows": [
{"id": "a", "case": "1", "status": "scored", "scores": {"m": 1.0}, "output": "A", "calls": 1, \
"recordings": ["r:1"]}
]
}
""".replace("%d", str(BASELINE.diagnosis))


@pytest.fixture
def project(cassettes):
    write_baseline(cassettes.project, BASELINE)
    return cassettes.project


@pytest.fixture
def released(cassettes):
    write_whole(cassettes.project.baseline("demo"), FORMAT_1)
    return cassettes.project


def note(project):
    return project.shown(max(project.baselines.glob("demo/reasons/*")))


def test_a_baseline_reads_back_whole(project):
    assert read_baseline(project, "demo") == BASELINE


@quick
@given(json_values)
def test_any_output_reads_back_the_same_with_either_line_end(tmp_path_factory, output):
    made = accepted(result("a", output=plain(output)), reason="two\nlines")
    texts = changes_to(Project.at(tmp_path_factory.mktemp("project")), "demo", made)
    texts = {path.removeprefix("baselines/"): text for path, text in texts.items()}
    for end in ("\n", "\r\n"):
        parts = {path.removeprefix("demo/"): text.replace("\n", end).encode() for path, text in texts.items()}
        files = BaselineFiles("demo.json", parts.pop("demo.json"), parts)
        assert compare(parse_baseline(files), made, {}).differs == []


@quick
@given(json_values, json_values)
def test_a_snapshot_and_the_verdict_agree_on_any_output(tmp_path_factory, first, second):
    project = Project.at(tmp_path_factory.mktemp("project"))
    before, after = result("a", output=plain(first)), result("a", output=plain(second))
    write_baseline(project, accepted(before))
    snapshot = SuiteSnapshots(project, "demo", checks_replies=False).read("a")
    for row in (before.row, after.row):
        assert snapshot.compare(row) == compare_row(before.row, row, upgraded=False)


def test_no_file_is_no_baseline(tmp_path):
    assert read_baseline(Project.at(tmp_path), "demo") is None


@pytest.mark.parametrize("damage", [lambda path: path.touch(), lambda path: path.mkdir()])
def test_a_baseline_that_cannot_be_read_is_not_taken_for_none(damage, tmp_path):
    (tmp_path / "baselines").mkdir()
    damage(tmp_path / "baselines/demo.json")
    with pytest.raises(DamagedFile, match=r"baselines/demo\.json"):
        read_baseline(Project.at(tmp_path), "demo")


def test_a_new_prompt_changes_the_reviewed_file_only_where_behaviour_did(project):
    asked_anew = {"recordings": ["new:1"], "input_tokens": 9, "seconds": 2.0, "cost": 0.1}
    after = accepted(
        result("a", **asked_anew, output="other"),
        result("b", **B.row.model_dump(exclude={"id"}) | asked_anew),
    )
    changes = write_baseline(project, after)
    assert {path for path in changes if "/usage/" not in path} == {note(project), CASE}


def test_other_line_ends_are_not_rewritten(project):
    for path in project.baselines.rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert list(write_baseline(project, BASELINE)) == [note(project)]


def test_a_removed_case_loses_both_its_files(project):
    write_baseline(project, accepted(B))
    assert [row.id for row in read_baseline(project, "demo").rows] == ["b"]


def test_the_newest_reason_stands_and_the_older_note_stays(project):
    first = note(project)
    assert first not in write_baseline(project, accepted(A, reason="drop b"))
    assert read_baseline(project, "demo").reason == "drop b"


def test_ids_that_a_file_system_would_join_or_refuse_get_their_own_files(project):
    ids = ["a", "A", "../up", ".hidden", "con", "é" * 300, "é" * 301]
    write_baseline(project, accepted(*map(result, ids)))
    assert len({case_file(name).lower() for name in ids}) == len(ids)
    assert [row.id for row in read_baseline(project, "demo").rows] == sorted(ids)


@pytest.mark.parametrize("name", ["demo.json", "ACCEPTING", "demo.gpt/4:x"])
def test_a_folder_never_takes_the_name_of_another_file(project, name):
    write_baseline(project, accepted(A), name)
    assert baseline_names(project) == sorted(["demo", name])
    assert len(read_baseline(project, name).rows) == 1


def test_other_tools_files_are_left_alone(project):
    others = ["baselines/demo/cases/.DS_Store", "baselines/demo/plot.png", "baselines/shots/cases/1.json"]
    for name in others:
        write_whole(project.root / name, "")
    assert (baseline_names(project), read_baseline(project, "demo")) == (["demo"], BASELINE)
    write_baseline(project, None)
    assert sorted(project.shown(path) for path in project.baselines.rglob("*.*")) == others


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        (CASE, None, "is missing"),
        (USAGE, None, "is missing"),
        ("baselines/demo.json", None, "is missing"),
        ("baselines/demo/cases/a.json.orig", "{}", "is no part of a baseline"),
        ("baselines/demo/reasons/README.md", "", "is no part of a baseline"),
        ("baselines/demo.json", '{"harness_baseline": 3}', "has format 3"),
        ("baselines/demo.json", FORMAT_1, "has format 1"),
        (CASE, "", "is damaged"),
        (CASE, '{"id": "b", "case": "1", "status": "scored"}', "is damaged (it holds the case 'b'"),
        (CASE, "[]", "is damaged (it has no case's id"),
        (CASE, '{"id": "a", "case": "1", "status": "fine"}', "is damaged (status"),
        (USAGE, '{"id": "b"}', "is damaged (it holds the usage of 'b'"),
        (USAGE, '{"id": "a", "output": 1}', "is damaged"),
        (USAGE, '{"id": "a", "cost": "free"}', "is damaged (cost"),
        ("baselines/demo/reasons/0002-0123456789ab.json", "{}", "is damaged"),
    ],
)
def test_damage_is_named_by_file_even_beside_a_conflict(project, name, text, words):
    write_whole(project.baselines / "demo/cases" / case_file("b"), MARKERS)
    (project.root / name).unlink() if text is None else write_whole(project.root / name, text)
    with pytest.raises(DamagedFile) as raised:
        read_baseline(project, "demo")
    assert str(raised.value).startswith(f"{name} {words}")
    assert not isinstance(raised.value, Conflicted)
    assert baseline_names(project) == ["demo"]


@pytest.mark.parametrize("folders", [[""], ["cases", "usage"], ["reasons"]])
def test_a_missing_folder_is_not_taken_for_an_empty_baseline(project, folders):
    for folder in folders:
        shutil.rmtree(project.baselines / "demo" / folder)
    with pytest.raises(DamagedFile, match=r"baselines/demo/\w+/ is missing"):
        read_baseline(project, "demo")


@pytest.mark.parametrize("name", ["baselines/demo.json", CASE, USAGE, None])
def test_conflict_markers_in_any_file_are_named_and_written_over(project, name):
    name = name or note(project)
    write_whole(project.root / name, MARKERS)
    with pytest.raises(Conflicted, match=f"{name} has merge conflict markers"):
        read_baseline(project, "demo")
    write_baseline(project, BASELINE)
    assert read_baseline(project, "demo") == BASELINE


def test_a_custom_aggregates_figure_is_kept_and_gated(project):
    def run(aggregate, **options):
        return {
            "collected": manifest("ab", aggregate="mine"),
            "aggregates": {"demo": {"m": aggregate}},
            **options,
        }

    write_baseline(project, accepted(A, B, **run(max)))
    [suite] = judged(A, B, **run(min, baseline=read_baseline(project, "demo"))).suites
    assert suite.comparison.differs == ["metrics"]


def test_format_1_opens_whole_and_stays_as_it_is(released):
    expected = accepted(result("a", key_order=None), reason="long ago").model_copy(
        update={"commit": "fc4dcf68"}
    )
    assert read_baseline(released, "demo") == expected
    assert [path.read_text() for path in released.baselines.iterdir()] == [FORMAT_1]


def test_format_1_with_two_rows_of_a_case_is_damaged(released):
    write_whole(
        released.baseline("demo"), FORMAT_1.replace("[\n", '[{"id": "a", "case": "1", "status": "scored"},')
    )
    with pytest.raises(DamagedFile, match="a case has two rows"):
        read_baseline(released, "demo")


def test_what_format_1_lacks_passes_and_can_be_accepted(released):
    run = result("a", effects=1, write_order="1", key_order="2")
    [suite] = judged(run, baseline=read_baseline(released, "demo")).suites
    assert suite.passed
    assert suite.comparison.unchecked == ["the order of an OrderedDict", "the order of writes"]
    assert accept.needs_writing(suite)


@pytest.mark.parametrize(("results", "version"), [([A], 1), ([A, B], 2)])
def test_format_1_becomes_2_at_an_accept_that_changes_something(cassettes, released, results, version):
    receipt = judged(*results, baseline=read_baseline(released, "demo"))
    journal.commit(released, accept.journal_for(cassettes, receipt, [], "why"))
    assert f'"harness_baseline": {version}' in released.baseline("demo").read_text()
    assert judged(*results, baseline=read_baseline(released, "demo")).exit_code == 0


def test_the_first_releases_stage_stays_current(released):
    digests = {"demo": hashlib.sha256(FORMAT_1.encode()).hexdigest()[:16]}
    stage = staging.StageNote(harness_stage=1, fresh=False, baselines=digests)
    write_whole(released.stage("demo") / "STAGE", stage.model_dump_json())
    assert accept.stages_to_promote(released, None) == {"demo": False}
