"""Deciding on a staged change, through the real command."""

import random
import re

import pytest

from tests.support.provider import failure

CASES = [f"case-{n}" for n in range(40)]


@pytest.fixture
def settled(project, provider):
    project.cases(*CASES)
    project.suite(metrics="correct, short", top="def short(case, output):\n    return len(output) < 20")
    project.prepare()
    provider.heard.clear()
    return project


def break_the_prompt(project, provider):
    project.edit("app.py", "one word", "a riddle")
    provider.answer = lambda heard: "no idea"


def test_a_broken_prompt_stops_early_cannot_be_accepted_and_resumes(settled, provider):
    break_the_prompt(settled, provider)
    stopped = settled.harness("rebuild", "demo", "--until-clear", "--json", "--fail-on", "worse", code=1)
    [suite], asked = stopped.json["suites"], [heard.prompt for heard in provider.heard]
    assert (suite["decision"], suite["lead"], suite["stopped_early"]) == ("worse", "correct", True)
    assert [suite["metrics"][name]["decision"] for name in ("correct", "short")] == ["worse", "unclear"]
    assert sorted(asked) == sorted(case["id"] for case in suite["cases"]) != sorted(CASES[: len(asked)])
    assert f"clear after {len(asked)} cases" in stopped.stderr
    assert len(asked) < 12
    assert "stopped once the decision was clear" in settled.accept(code=2).text
    assert "Decision: worse" in settled.harness("rebuild", "demo").text
    assert sorted(heard.prompt for heard in provider.heard) == sorted(CASES)
    settled.accept()


def test_workers_stop_at_the_same_case(settled, provider):
    break_the_prompt(settled, provider)
    parallel = settled.harness("rebuild", "demo", "--until-clear", "--json", "-n", "2")
    paid = len(provider.heard)
    serial = settled.harness("rebuild", "demo", "--until-clear", "--json")
    assert parallel.suite["cases"] == serial.suite["cases"]
    assert len(provider.heard) == paid < len(CASES)


def test_a_run_that_never_gets_clear_goes_to_the_end_and_can_be_accepted(settled, provider):
    break_the_prompt(settled, provider)
    whole = settled.harness("rebuild", "demo", "--until-clear", "--metric", "short", "--fail-on", "worse")
    assert "Decision: same. short moves" in whole.text
    assert "But correct is worse." in whole.text
    settled.accept()


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--metric", "corect"], "It has: correct, short."), (["--until-clear", "-k", "1"], "takes no -k")],
)
def test_a_mistaken_option_costs_nothing(settled, provider, options, words):
    break_the_prompt(settled, provider)
    assert words in settled.harness("rebuild", "demo", *options, code=2).text
    assert (provider.heard, list(settled.root.glob("cassettes/_staged/*"))) == ([], [])


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (lambda heard: heard.prompt.upper(), 0),
        (lambda heard: "moved", 1),
        (lambda heard: failure(404, "The model has been retired.", "model_not_found"), 3),
    ],
    ids=["steady", "moved", "retired"],
)
def test_the_check_for_drift(settled, provider, answer, code):
    provider.answer = answer
    settled.harness("rebuild", "demo", "--fresh", "--fail-on", "worse", code=code, env={"CI": "true"})


def test_a_noisy_model_on_unchanged_code_is_seldom_called_better_or_worse(project, provider):
    noise = random.Random(0)
    provider.answer = lambda heard: "".join(noise.choices("01", k=30))
    project.cases(*CASES)
    bits = "*(harness.metric(lambda case, output, n=n: output[n] == '1', name=f'm{n}') for n in range(30))"
    project.suite(metrics=bits)
    project.prepare()
    metrics = project.harness("rebuild", "demo", "--fresh", "--json").suite["metrics"].values()
    assert sum(each["material"] for each in metrics) > 20
    assert sum(each["decision"] in ("better", "worse") for each in metrics) <= 3


def test_good_news_does_not_stop_a_run_that_another_metric_may_fail(project, provider):
    project.cases(*CASES)
    project.suite(
        metrics="correct, safe",
        top="def safe(case, output):\n    return not output.endswith(('1', '2', '3'))",
    )
    provider.answer = lambda heard: "no"
    project.prepare()
    project.edit("app.py", "one word", "capitals")
    provider.answer = lambda heard: heard.prompt.upper()
    assert (
        "demo safe" in project.harness("rebuild", "demo", "--until-clear", "--fail-on", "worse", code=1).text
    )


def test_a_run_that_skips_cases_is_not_stopped_or_decided(settled, provider):
    break_the_prompt(settled, provider)
    settled.edit("tests/test_demo.py", "return ask(", "return pytest.skip() if len(case.id) > 6 else ask(")
    skipping = settled.harness("rebuild", "demo", "--until-clear", "--fail-on", "worse", "--json", code=3)
    assert (skipping.suite["decision"], skipping.suite["stopped_early"]) == (None, False)


def test_last_weeks_stage_does_not_pass_for_a_check_of_drift(settled):
    settled.harness("rebuild", "demo", "--fresh")
    for path in settled.root.glob("cassettes/_staged/demo/*.json"):
        path.write_text(re.sub(r'"recorded_at": "\d+', '"recorded_at": "2020', path.read_text()))
    assert "--discard" in settled.harness("rebuild", "demo", "--fresh", "--fail-on", "worse", code=3).text
