"""A recording goes only when a whole, clean replay did not use it."""

import pytest

from harness.baselines.staging import write_stage
from harness.gate.manifest import Manifest
from harness.recording.problem import Problem
from harness.suites.results.result import CaseResult
from harness.upkeep.prune import is_clean, unused
from tests.support.runs import accepted, judged, manifest, marked, result, skipped, unscored

A = result("a")


@pytest.fixture
def put(cassettes, put_recording):
    return lambda folder, prompt="old", **take: put_recording(
        cassettes.project.cassettes / folder, prompt, **take
    )


def test_what_no_case_used_goes(cassettes, put):
    used, old = put("demo", "used"), put("demo")
    assert list(unused(cassettes, judged(result("a", used=[("demo", used.stem)])))) == [old]


def test_what_an_import_used_stays(cassettes, put):
    used, old = put("_shared", "used"), put("_shared")
    receipt = judged(A, CaseResult(used=[("_shared", used.stem)]))
    assert list(unused(cassettes, receipt, is_cold=True)) == [old]


@pytest.mark.parametrize(
    ("owner", "fixtures", "is_spared"),
    [
        ("imports", set(), True),
        (None, set(), True),
        ("fixture index (conftest)", {"fixture index (conftest)"}, True),
        ("fixture index (conftest)", {"fixture renamed (conftest)"}, True),
        ("fixture index (conftest)", set(), False),
    ],
)
def test_a_shared_recording_stays_while_its_owner_may_be_there(cassettes, put, owner, fixtures, is_spared):
    old = put("_shared", case=owner)
    assert list(unused(cassettes, judged(A, CaseResult(fixtures=fixtures)))) == ([] if is_spared else [old])


def test_a_call_that_a_case_made_for_its_baseline_stays_unless_another_took_its_place(cassettes, put):
    old = put("demo")
    baseline = accepted(result("a", recordings=["r:1", f"{old.stem[:12]}:1"]))
    assert list(unused(cassettes, judged(A, baseline=baseline))) == []
    edited = result("a", recordings=["r:1", "new:1"])
    assert list(unused(cassettes, judged(edited, baseline=baseline))) == [old]


def test_the_folder_of_a_deleted_test_goes(cassettes, put):
    old = put("test_gone")
    assert list(unused(cassettes, judged(A))) == [old]


@pytest.mark.parametrize(
    ("folder", "receipt"),
    [
        ("demo", judged(A, skipped("b"))),
        ("demo", judged(A, collected=manifest("ab", selected="a"))),
        ("test_it", judged(marked("skipped"), collected=Manifest(tests={"test_it": "test_it"}))),
        ("test_it", judged(collected=Manifest(skipped_files=["test_it.py"]))),
    ],
)
def test_what_did_not_run_keeps_its_own_and_the_shared_recordings(cassettes, put, folder, receipt):
    put(folder), put("_shared")
    assert list(unused(cassettes, receipt)) == []


def test_pruning_one_suite_leaves_the_others(cassettes, put):
    old, _, _ = put("demo"), put("other"), put("_shared")
    assert list(unused(cassettes, judged(A), "demo")) == [old]


def test_a_suite_with_a_stage_keeps_everything(cassettes, put):
    put("demo")
    write_stage(cassettes.project, "demo", fresh=False)
    assert list(unused(cassettes, judged(A))) == []


def test_a_token_exchange_stays_since_a_warm_cache_hides_its_use(cassettes, put):
    put("demo", token=True)
    assert list(unused(cassettes, judged(A))) == []


@pytest.mark.parametrize(
    ("results", "clean"),
    [
        ([A], True),
        ([A, result("new")], True),
        ([A, unscored("new")], False),
        ([result("a", output="other")], False),
        ([A, marked("failed")], False),
        ([result("a", problems=[Problem(kind="miss", message="Missed.")])], False),
    ],
)
def test_a_replay_is_clean_unless_something_broke(results, clean):
    assert is_clean(judged(*results, baseline=accepted(A))) is clean
