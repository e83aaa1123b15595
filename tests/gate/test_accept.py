"""What accept refuses, and how it promotes a stage."""

import pytest

from harness.errors import DamagedFile, UsageError
from harness.files import write_whole
from harness.gate import accept, journal, staging
from harness.gate.baseline import read_baseline
from harness.gate.manifest import Manifest
from tests.support.runs import accepted, judged, manifest, result, skipped, unscored

A, B = result("a"), result("b")
BASELINE = accepted(A, B)


@pytest.fixture
def project(cassettes):
    write_whole(cassettes.project.baseline("demo"), BASELINE.dump())
    return cassettes.project


@pytest.mark.parametrize(
    ("ci", "reason", "keyword", "words"),
    [("true", "why", None, "CI is set"), ("", " ... ", None, "Say why"), ("", "why", "a", "takes no -k")],
)
def test_accept_needs_a_person_a_reason_and_a_whole_suite(monkeypatch, ci, reason, keyword, words):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(UsageError, match=words):
        accept.check_accept_allowed(reason, keyword)


@pytest.mark.parametrize(
    ("receipt", "words"),
    [
        (judged(A, skipped("b")), "only part of demo ran"),
        (judged(A, collected=manifest("ab", selected="a")), "only part of demo ran"),
        (judged(A, collected=manifest("a", ceiling=0.5)), "above its ceiling of 0.5"),
        (judged(A, unscored("b"), baseline=BASELINE), "newly has no score for 1 of 2 cases"),
    ],
)
def test_each_refusal_is_named(receipt, words):
    [refusal] = accept.refusals(receipt, allow_unscored=False)
    assert words in refusal


def test_lost_coverage_can_be_allowed():
    assert list(accept.refusals(judged(A, unscored("b"), baseline=BASELINE), allow_unscored=True)) == []


@pytest.mark.parametrize(("text", "code"), [("<<<<<<< ours\n=======\n>>>>>>> theirs\n", 1), ("", 3)])
def test_conflict_markers_are_the_only_damage_that_accept_writes_over(project, text, code):
    write_whole(project.baseline("demo"), text)
    with pytest.raises(DamagedFile) as raised:
        read_baseline(project, "demo")
    receipt = judged(A, baseline=raised.value)
    accept.excuse_conflicts(project, receipt)
    assert receipt.exit_code == code


def test_a_baseline_that_is_the_same_keeps_its_reason(cassettes):
    assert accept.journal_for(cassettes, judged(A, B, baseline=BASELINE), [], "another").baselines == {}


def test_a_baseline_that_no_suite_runs_is_removed(cassettes):
    receipt = judged(baseline=BASELINE, collected=Manifest())
    assert accept.journal_for(cassettes, receipt, [], "why").baselines == {"demo": None}


def test_promotion_puts_staged_recordings_in_the_gates_place(cassettes, project, put_recording):
    staging.write_stage(project, "demo", fresh=True)
    old, kept = (put_recording(project.folder("demo"), prompt) for prompt in ("asked again", "kept"))
    new = put_recording(project.stage("demo"), "asked again", seconds=2).read_bytes()
    shared = put_recording(project.stage("demo") / "_shared", "at import")
    journal.commit(project, accept.journal_for(cassettes, judged(A, B), ["demo"], "why"))
    assert old.read_bytes() == new
    assert set(project.cassettes.rglob("*.*")) == {old, kept, project.folder("_shared") / shared.name}


@pytest.mark.parametrize(
    ("only", "stages"), [(None, {"demo": True}), ("demo", {"demo": True}), ("other", {})]
)
def test_only_the_named_suites_stage_is_promoted(project, only, stages):
    staging.write_stage(project, "demo", fresh=True)
    assert accept.stages_to_promote(project, only) == stages


def test_a_stage_made_against_another_baseline_is_refused(project):
    staging.write_stage(project, "demo", fresh=False)
    write_whole(project.baseline("demo"), accepted(A).dump())
    with pytest.raises(UsageError, match="another baseline"):
        accept.stages_to_promote(project, None)


def test_other_line_ends_do_not_make_a_stage_stale(project):
    staging.write_stage(project, "demo", fresh=False)
    write_whole(project.baseline("demo"), BASELINE.dump().replace("\n", "\r\n"))
    assert accept.stages_to_promote(project, None) == {"demo": False}


def test_one_variant_cannot_take_a_fresh_stage_from_its_siblings(project):
    write_whole(project.baseline("demo.two"), BASELINE.dump())
    staging.write_stage(project, "demo", fresh=True)
    with pytest.raises(UsageError, match="Accept all of demo"):
        accept.stages_to_promote(project, "demo.one")


def test_a_damaged_stage_is_named(project):
    write_whole(project.stage("demo") / "STAGE", "{")
    with pytest.raises(DamagedFile, match="rebuild demo --discard"):
        accept.stages_to_promote(project, None)


def test_a_discarded_stage_leaves_nothing_behind(project, put_recording):
    staging.write_stage(project, "demo", fresh=False)
    put_recording(project.stage("demo"), "new")
    staging.discard(project, "demo")
    assert list(project.cassettes.iterdir()) == []
