"""A case's row as a syrupy snapshot. `make between` and `make lowest` run this on the older majors."""

import json
import subprocess
import sys
from importlib.metadata import version
from xml.etree import ElementTree

import pytest

from harness.baselines import journal
from harness.baselines.baseline import read_baseline
from harness.baselines.files import case_file
from harness.baselines.snapshot import BaselineLocation, RowExtension, RowFiles, SuiteSnapshots
from harness.errors import UsageError
from harness.files import write_whole
from harness.upkeep import accept
from tests.support.runs import accepted, format_1, judged, result, write_baseline

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # as syrupy's about a snapshot's name

A, B = result("a", output={"é": 1.0}, cost=0.5), result("b")
CASE, USAGE = (f"baselines/demo/{part}/{case_file('a')}" for part in ("cases", "usage"))
MARKERS = "<<<<<<< ours\n=======\n>>>>>>> theirs\n"
CASE_TEXT = """{
 "id": "a",
 "case": "1",
 "status": "scored",
 "scores": {
  "m": 1.0
 },
 "output": {
  "é": 1.0
 },
 "calls": 1
}
"""
USAGE_TEXT = '{"id": "a", "cost": 0.5, "recordings": ["r:1"]}\n'


@pytest.fixture
def stored(cassettes):
    write_baseline(cassettes.project, accepted(A, B))
    return cassettes.project


def snapshot_of(project, case="a", *, checks_replies=False):
    return SuiteSnapshots(project, "demo", checks_replies=checks_replies).read(case)


def changes(project, *, checks_replies=False, **fields):
    """Return the words for how case `a`, with these fields, differs from its snapshot."""
    snapshot = snapshot_of(project, checks_replies=checks_replies)
    assert snapshot.row is not None
    _, found = snapshot.compare(A.row.model_copy(update=fields))
    return [words for _, words in found]


def files_in(project):
    return {project.shown(path): path.read_bytes() for path in project.baselines.rglob("*") if path.is_file()}


def test_a_snapshot_has_the_name_and_the_bytes_that_earlier_releases_wrote(stored):
    name = "a-ac8d8342bbb2.json"
    assert files_in(stored)[f"baselines/demo/cases/{name}"] == CASE_TEXT.encode()
    assert files_in(stored)[f"baselines/demo/usage/{name}"] == USAGE_TEXT.encode()


def test_a_snapshot_is_the_row_that_the_verdict_reads(stored):
    assert [snapshot_of(stored, case).row for case in "ab"] == read_baseline(stored, "demo").rows


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, []),
        ({"cost": 9.0, "seconds": 2.0}, []),
        ({"output": {"é": 1}}, ["the output changed"]),
        ({"recordings": ["r:2"]}, ["the one recording is new"]),
        ({"scores": {"m": 0.0}}, ["m scores the same output differently"]),
    ],
)
def test_a_row_is_compared_by_meaning_over_both_files(stored, fields, words):
    assert changes(stored, **fields) == words


def test_the_same_bytes_do_not_excuse_effects_that_are_out_of_step(stored):
    write_baseline(stored, accepted(result("a", output={"é": 1.0}, cost=0.5, out_of_step=True)))
    assert "another order" in changes(stored, out_of_step=True)[0]


def test_other_line_ends_and_a_byte_order_mark_are_no_change(stored):
    write_whole(stored.root / CASE, "\ufeff" + CASE_TEXT.replace("\n", "\r\n"))
    write_whole(stored.root / USAGE, json.dumps(json.loads(USAGE_TEXT), indent=4))
    assert changes(stored) == []


def test_a_formatters_change_is_named_by_file(stored):
    write_whole(stored.root / CASE, json.dumps(json.loads(CASE_TEXT.replace("1.0", "1"))))
    assert changes(stored) == [f"{CASE} has been rewritten, as by a formatter that turns 1.0 into 1"]


def test_what_an_older_diagnosis_did_not_see_or_keep_is_no_change(stored):
    write_baseline(stored, accepted(A).model_copy(update={"diagnosis": 3}))
    assert changes(stored, findings=["loop"], output_extras="1") == []
    assert changes(stored, findings=["loop"], checks_replies=True) == ["findings went from none to loop"]


def test_format_1_is_compared_from_its_one_file(cassettes):
    project = cassettes.project
    write_whole(project.baseline("demo"), format_1(accepted(A)))
    before = files_in(project)
    assert changes(project, key_order="1") == []
    assert changes(project, output="other") == ["the output changed"]
    assert (snapshot_of(project, "b").has_baseline, snapshot_of(project, "b").row) == (True, None)
    assert files_in(project) == before


def test_a_new_case_is_told_from_a_new_suite(stored):
    new_case = snapshot_of(stored, "c")
    new_suite = SuiteSnapshots(stored, "other", checks_replies=False).read("a")
    assert (new_case.has_baseline, new_suite.has_baseline) == (True, False)
    assert new_case.compare(A.row) == new_suite.compare(A.row) == (None, [])


@pytest.mark.parametrize("name", [CASE, USAGE, "baselines/demo.json"])
@pytest.mark.parametrize("text", [MARKERS, "", '{"id": "b"}', "no file", "a folder"])
def test_a_file_that_cannot_be_read_is_no_baseline_for_the_cases_that_need_it(stored, name, text):
    path = stored.root / name
    path.unlink()
    if text == "a folder":
        path.mkdir()
    elif text != "no file":
        path.write_text(text)
    assert (snapshot_of(stored).has_baseline, snapshot_of(stored).row) == (False, None)
    assert snapshot_of(stored, "b").has_baseline == (name != "baselines/demo.json")


def test_the_extension_refuses_to_write_for_anything_but_accept(stored):
    before, location = files_in(stored), BaselineLocation(stored, "demo")
    with pytest.raises(UsageError, match="harness accept"):
        RowExtension.write_snapshot(
            snapshot_location=str(stored.root / CASE), snapshots=[(RowFiles(b"", b""), location, "a")]
        )
    assert files_in(stored) == before


def test_accept_writes_through_the_extension_and_only_with_its_journal(cassettes, monkeypatch):
    monkeypatch.setattr(RowExtension, "get_snapshot_name", lambda *, test_location, index: f"{index}.json")
    monkeypatch.setattr(RowExtension, "serialize", lambda row: RowFiles(b"the case", b"its usage"))
    project = cassettes.project
    change = accept.journal_for(cassettes, judged(A), [], "why")
    assert files_in(project) == {}
    journal.commit(project, change)
    assert files_in(project)["baselines/demo/cases/a.json"] == b"the case"
    assert files_in(project)["baselines/demo/usage/a.json"] == b"its usage"


def test_a_command_that_only_reads_baselines_loads_no_syrupy():
    code = "import sys, harness.cli.checking, harness.cli.diffing; print('syrupy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def failures(project, *arguments, code=1):
    """Run pytest, and return the first line of each failure by the item's name."""
    project.pytest("--junitxml=out.xml", *arguments, code=code)
    items = ElementTree.parse(project.root / "out.xml").iter("testcase")
    return {
        item.get("name"): failure.text.splitlines()[0] for item in items for failure in item.iter("failure")
    }


def test_each_item_fails_on_its_own_snapshot_and_no_syrupy_flag_mends_that(project):
    project.suite()
    project.prepare()
    before = project.files("baselines")
    project.cases("a", "b", "c")
    project.suite("return ask('a') + '!' if case.id == 'a' else ask('b')")
    project.write("tests/test_snap.py", "def test_snap(snapshot): assert 1 == snapshot")
    flags = ["--snapshot-update", "--snapshot-default-extension=syrupy.extensions.json.JSONSnapshotExtension"]
    if int(version("syrupy").partition(".")[0]) >= 5:
        flags.append("--snapshot-dirname=shots")
    assert failures(project, *flags) == {
        "demo[a]": "Changed: the output changed.",
        "demo[c]": "This case is not in the baseline.",
    }
    assert project.files("baselines") == before
    assert [path.name for path in project.root.glob("tests/*/*/*.json")] == ["test_snap.json"]


def test_damage_to_another_cases_snapshot_still_leaves_no_verdict(project):
    project.suite()
    project.prepare()
    project.write(CASE, MARKERS)
    found = failures(project, "-k", "demo[b]", "-p", "no:syrupy", code=3)
    assert list(found) == ["demo"]
