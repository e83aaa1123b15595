"""Shards make one run only if each case is in exactly one of them."""

import pytest

from harness.errors import UsageError
from harness.gate.merge import merged_results
from harness.gate.receipt import Provenance
from harness.recording.problem import Problem
from tests.support.runs import accepted, judged, manifest, result, skipped

HERE = Provenance(commit="c0ffee", edits="none")
A, B = result("a"), result("b")


@pytest.fixture
def shard(tmp_path):
    def write(case, **fields):
        receipt = judged(case, collected=manifest("ab", selected=[case.case]))
        path = tmp_path / f"{case.case}.json"
        receipt.model_copy(update={"command": "check", "git": HERE} | fields).write(path)
        return str(path)

    return write


@pytest.mark.parametrize(
    ("second", "code"),
    [
        (B, 0),
        (result("b", output="other"), 1),
        (skipped("b"), 1),
        (result("b", problems=[Problem(kind="miss", message="Missed.", case="b")]), 3),
    ],
)
def test_merged_shards_get_the_verdict_of_one_run(shard, second, code):
    results = merged_results([shard(A), shard(second)], manifest("ab"), HERE)
    assert judged(*results, baseline=accepted(A, B)).exit_code == code


@pytest.mark.parametrize(
    ("cases", "words"),
    [
        ("a", "in no result file"),
        ("abb", "in more than one result file"),
        ("abc", "in a result file and not in this run"),
    ],
)
def test_each_case_must_be_there_once(shard, cases, words):
    with pytest.raises(UsageError, match=words):
        merged_results([shard(result(name)) for name in cases], manifest("ab"), HERE)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"command": "record"}, "the result of `record`"),
        ({"git": Provenance(commit="other", edits="none")}, "another commit"),
        ({"git": Provenance(commit="c0ffee", edits="some")}, "other edits"),
    ],
)
def test_a_receipt_of_another_run_is_refused(shard, fields, words):
    with pytest.raises(UsageError, match=words):
        merged_results([shard(A), shard(B, **fields)], manifest("ab"), HERE)


def test_a_receipt_with_other_metrics_is_refused(shard):
    with pytest.raises(UsageError, match="other metrics"):
        merged_results([shard(A), shard(B)], manifest("ab", floor=0.5), HERE)
