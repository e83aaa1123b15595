"""What accept refuses, and how it promotes a stage."""

import pytest

from harness.baselines import journal, removals, staging
from harness.baselines.baseline import read_baseline
from harness.errors import DamagedFile, UsageError
from harness.files import write_whole
from harness.gate.manifest import Manifest
from harness.report.summary import RunSummary
from harness.upkeep import accept
from tests.support.runs import accepted, judged, manifest, result, skipped, unscored, write_baseline

A, B = result("a"), result("b")
BASELINE = accepted(A, B)
IDLE, REPEATING = result("a", calls=0, recordings=[]), result("b", calls=5, repeats=4)


@pytest.fixture
def project(cassettes):
    write_baseline(cassettes.project, BASELINE)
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
        (judged(A, collected=manifest("a", ceiling=0.5)), "above its ceiling of 50%"),
        (judged(A, unscored("b"), baseline=BASELINE), "newly has no score for 1 of 2 cases"),
        (judged(IDLE), "--allow-no-calls"),
        (judged(IDLE, baseline=BASELINE), "a cache answered"),
        (judged(A, REPEATING, baseline=BASELINE), "in b.\nGet the real ones:  harness record demo"),
        (judged(A, result("b", out_of_step=True), baseline=BASELINE), "harness record demo"),
    ],
)
def test_each_refusal_is_named(receipt, words):
    [refusal] = accept.refusals(receipt, allow_unscored=False)
    assert words in refusal


def test_lost_coverage_can_be_allowed():
    assert list(accept.refusals(judged(A, unscored("b"), baseline=BASELINE), allow_unscored=True)) == []


def test_a_suite_with_no_calls_can_be_allowed():
    assert list(accept.refusals(judged(IDLE), allow_unscored=False, allow_no_calls=True)) == []


@pytest.mark.parametrize(
    "receipt",
    [
        judged(result("a", calls=0, recordings=[], output="B"), baseline=accepted(IDLE)),
        judged(IDLE, B),
        judged(REPEATING, baseline=accepted(REPEATING)),
        judged(baseline=BASELINE, collected=Manifest()),
    ],
    ids=["never had calls", "one case has calls", "repeats, and not written", "orphan"],
)
def test_what_is_not_refused(receipt):
    assert list(accept.refusals(receipt, allow_unscored=False)) == []


def test_repeats_under_a_stage_ask_for_rebuild():
    [refusal] = accept.refusals(judged(REPEATING), allow_unscored=False, stages=["demo"])
    assert refusal.endswith("harness rebuild demo")


@pytest.mark.parametrize(
    ("receipt", "command"),
    [
        (judged(IDLE), 'harness accept demo --reason "..." --allow-no-calls'),
        (judged(A, REPEATING, baseline=BASELINE), "harness record demo"),
        (judged(A, result("b", out_of_step=True), baseline=BASELINE), "harness record demo"),
        (
            judged(REPEATING, baseline=accepted(REPEATING).model_copy(update={"diagnosis": 1})),
            "harness record demo",
        ),
        (judged(A, result("b", write_order="1"), baseline=BASELINE), 'harness accept demo --reason "..."'),
    ],
)
def test_check_advises_the_step_that_accept_will_not_refuse(receipt, command):
    assert [step.command for step in RunSummary(receipt).next_steps()] == [command]


@pytest.mark.parametrize(("text", "code"), [("<<<<<<< ours\n=======\n>>>>>>> theirs\n", 1), ("", 3)])
def test_conflict_markers_are_the_only_damage_that_accept_writes_over(project, text, code):
    write_whole(project.baseline("demo"), text)
    with pytest.raises(DamagedFile) as raised:
        read_baseline(project, "demo")
    receipt = judged(A, baseline=raised.value)
    accept.excuse_conflicts(project, receipt)
    assert receipt.exit_code == code


def test_a_baseline_that_is_the_same_keeps_its_reason(cassettes):
    assert accept.journal_for(cassettes, judged(A, B, baseline=BASELINE), [], "another").files == {}


def test_a_baseline_that_no_suite_runs_is_removed_with_its_folder(cassettes, project):
    receipt = judged(baseline=BASELINE, collected=Manifest())
    journal.commit(project, accept.journal_for(cassettes, receipt, [], "why"))
    assert [path.name for path in project.baselines.iterdir()] == ["_removed"]
    assert removals.removal_reasons(project, but_for=()) == {"demo": "why"}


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
    write_baseline(project, accepted(A))
    with pytest.raises(UsageError, match="another baseline"):
        accept.stages_to_promote(project, None)


def test_other_line_ends_do_not_make_a_stage_stale(project):
    staging.write_stage(project, "demo", fresh=False)
    for path in project.baselines.rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert accept.stages_to_promote(project, None) == {"demo": False}


def test_one_variant_cannot_take_a_fresh_stage_from_its_siblings(project):
    write_baseline(project, BASELINE, "demo.two")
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
