"""Only a whole run that equals its baseline is green."""

import pytest

from harness.errors import DamagedFile
from harness.gate.manifest import Manifest
from harness.models import Finding
from harness.recording.problem import Problem
from harness.suites.results.evidence import CallNote, Evidence
from harness.suites.results.result import CaseResult
from tests.support.runs import SOURCE, accepted, judged, manifest, marked, result, skipped, unscored

A, B = result("a"), result("b")
BASELINE = accepted(A, B)
MISS = Problem(kind="miss", message="It has no recording.", case="b")
DAMAGE = DamagedFile("baselines/demo.json is empty.")


def outcome(receipt):
    return receipt.suites[0].verdict, receipt.exit_code


def test_the_same_results_pass_in_any_order():
    assert outcome(judged(B, A, baseline=BASELINE)) == ("same", 0)


def test_a_suite_with_no_baseline_fails():
    assert outcome(judged(A, B)) == ("new", 1)


def test_a_changed_output_fails():
    assert outcome(judged(A, result("b", output="other"), baseline=BASELINE)) == ("changed", 1)


def test_a_deleted_case_fails():
    assert outcome(judged(A, baseline=BASELINE)) == ("changed", 1)


def test_a_skipped_case_counts_as_gone():
    [suite] = judged(A, skipped("b"), baseline=BASELINE).suites
    assert [(case.id, case.words) for case in suite.comparison.cases] == [("b", "the case is gone")]


def test_part_of_a_suite_passes_and_claims_no_figures():
    receipt = judged(A, baseline=BASELINE, collected=manifest("ab", selected="a"))
    assert (outcome(receipt), receipt.suites[0].card.figures) == (("same", 0), {})


def test_a_selected_case_with_no_result_gives_no_verdict():
    assert outcome(judged(A, baseline=BASELINE, collected=manifest("ab"))) == ("no_verdict", 3)


def test_a_run_that_stopped_at_its_first_failure_is_no_crash():
    receipt = judged(
        result("a", output="other"), baseline=BASELINE, collected=manifest("ab"), stopped_early=True
    )
    assert outcome(receipt) == ("changed", 1)


def test_a_miss_outranks_a_change_and_leaves_no_figures():
    receipt = judged(
        result("a", output="x"), result("b", status="no_verdict", problems=[MISS]), baseline=BASELINE
    )
    assert (outcome(receipt), receipt.suites[0].card.figures) == (("no_verdict", 3), {})


def test_a_problem_in_an_import_takes_the_verdict_from_a_suite_that_is_the_same():
    shared = CaseResult(problems=[Problem(kind="miss", message="At import.")])
    receipt = judged(A, B, shared, shared, baseline=BASELINE)
    assert (outcome(receipt), len(receipt.problems)) == (("no_verdict", 3), 1)


def test_a_result_under_a_fault_is_no_part_of_the_verdict():
    damaged = result("b", output="other").model_copy(update={"fault": "reorder"})
    assert outcome(judged(A, B, damaged, baseline=BASELINE, collected=manifest("ab"))) == ("same", 0)


def test_a_broken_floor_fails_a_suite_that_is_the_same():
    results, collected = (A, result("b", scores={"m": 0.0})), manifest("ab", floor=0.9)
    baseline = accepted(*results, collected=collected)
    assert outcome(judged(*results, baseline=baseline, collected=collected)) == ("same", 1)


def test_an_aggregate_that_raises_is_bad_input():
    assert judged(A, aggregates={"demo": {"m": lambda scores: 1 / 0}}).exit_code == 2


@pytest.mark.parametrize(("ended", "code"), [("passed", 0), ("skipped", 0), ("failed", 1)])
def test_a_marked_test_counts_as_it_ended(ended, code):
    assert judged(marked(ended)).exit_code == code


def test_a_marked_test_with_no_result_gives_no_verdict():
    assert judged(collected=Manifest(selected_tests=["test_it"])).exit_code == 3


def test_a_baseline_that_no_suite_runs_fails():
    receipt = judged(baseline=BASELINE, collected=Manifest())
    assert (outcome(receipt), receipt.suites[0].orphan) == (("changed", 1), True)


def test_a_baseline_whose_file_was_not_collected_fails_and_is_no_orphan():
    receipt = judged(baseline=BASELINE, collected=Manifest(uncollected_files=[SOURCE]))
    assert (outcome(receipt), receipt.suites[0].orphan) == (("changed", 1), False)


@pytest.mark.parametrize("collected", [manifest("a"), Manifest()])
def test_a_damaged_baseline_gives_no_verdict_claimed_or_not(collected):
    assert judged(A, baseline=DAMAGE, collected=collected).exit_code == 3


def test_setting_baselines_aside_makes_a_remark_of_their_damage_and_keeps_other_problems():
    recording = Problem(kind="damaged", message="A recording is empty.", case="a")
    receipt = judged(result("a", problems=[recording]), baseline=DAMAGE)
    receipt.set_baselines_aside()
    assert (receipt.all_problems(), receipt.suites[0].remarks) == ([recording], [str(DAMAGE)])


@pytest.mark.parametrize("baseline", [BASELINE, DAMAGE])
def test_setting_baselines_aside_drops_those_that_no_suite_runs(baseline):
    receipt = judged(baseline=baseline, collected=Manifest())
    receipt.set_baselines_aside()
    assert receipt.suites == receipt.problems == []


EASY = [result(name) for name in "cdefgh"]
HARD = [result(name, scores={"m": 0.0}) for name in "ab"]


def test_crashing_on_hard_cases_is_lost_coverage_and_no_improvement():
    comparison = judged(*map(unscored, "ab"), *EASY, baseline=accepted(*HARD, *EASY)).suites[0].comparison
    [metric] = comparison.metrics
    assert (metric.after, metric.paired.n, metric.paired.delta, metric.material) == (1.0, 6, 0, False)
    assert comparison.lost == ["a", "b"]


def test_a_corrected_label_is_no_improvement():
    relabelled = [result(name, case="2") for name in "ab"]
    comparison = judged(*relabelled, *EASY, baseline=accepted(*HARD, *EASY)).suites[0].comparison
    [metric] = comparison.metrics
    assert (comparison.differs, metric.paired.delta, metric.material) == (["cases"], 0, False)


@pytest.mark.parametrize(
    ("before", "had", "findings"),
    [
        (600, [], ["context_growth"]),
        (700, [], []),
        (0, [], []),
        (1000, ["context_growth"], ["context_growth"]),
        (1001, ["context_growth"], []),
    ],
)
def test_a_peak_of_1000_tokens_is_growth_against_some_baselines(before, had, findings):
    baseline = accepted(result("a", peak_prompt_tokens=before, findings=had))
    [suite] = judged(result("a", peak_prompt_tokens=1000), baseline=baseline).suites
    assert (suite.card.rows[0].findings, suite.verdict) == (
        findings,
        "same" if findings == had else "changed",
    )


def test_growth_names_the_largest_call_and_leaves_the_result_as_it_was():
    calls = [CallNote(key="k", method="POST", url="/", input_tokens=tokens) for tokens in (10, 1000, 20)]
    grown = result("a", peak_prompt_tokens=1000, evidence=Evidence(calls=calls))
    [suite] = judged(grown, baseline=accepted(result("a", peak_prompt_tokens=500))).suites
    words = "a turn's prompt has 1000 tokens, 2.0 times the baseline's 500"
    assert suite.evidence["a"].findings == [Finding("context_growth", words, 1)]
    assert grown.row.findings == grown.evidence.findings == []
