"""A metric's reason, in the JSON and in the terminal."""

from harness.report import json_output, terminal
from harness.suites.results.evidence import Evidence
from tests.support.runs import accepted, judged, result


def moved():
    after = result("a", scores={"m": 0.0}, evidence=Evidence(metric_notes={"m": "It is rude."}))
    return judged(after, baseline=accepted(result("a")))


def test_each_case_in_the_json_has_its_reasons():
    [case] = json_output.check_json(moved())["suites"][0]["cases"]
    assert case["metric_notes"] == {"m": "It is rude."}


def test_a_score_that_moved_is_shown_with_its_reason():
    assert "m: 100.0% -> 0.0% (It is rude.)" in terminal.render(moved())
