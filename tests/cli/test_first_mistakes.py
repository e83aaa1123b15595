"""A newcomer's usual mistakes each end with the step that mends them."""

import pytest

from tests.support.provider import failure

NEW_PROMPT = ("app.py", "Answer in one word.", "Be brief.")
FAILS_ON_B = "def picky(case, output):\n    return 1 / (case.id != 'b' or 'one word' in SYSTEM)"


def last_line(result):
    return result.stdout.strip().splitlines()[-1]


@pytest.mark.parametrize("command", ["record", "rebuild"])
def test_a_key_that_is_forgotten_after_the_first_baseline_is_asked_for(project, command):
    project.suite()
    project.prepare()
    project.edit(*NEW_PROMPT)
    project.keys = {}
    said = last_line(project.harness(command, "demo", code=1))
    assert said.startswith("If the API key is not set, set it and try again.")


def test_accept_with_no_key_and_no_recordings_points_to_record(project):
    project.suite()
    result = project.accept(code=1)
    assert last_line(result).endswith("harness record demo")
    assert "--allow" not in result.text
    assert not project.files("baselines")


@pytest.mark.parametrize("asker", ["the app", "a judge"])
@pytest.mark.parametrize(
    ("status", "advice"), [(404, "The model was not found."), (401, "The API key is missing or was refused.")]
)
def test_a_wrong_model_or_key_is_not_waited_for(project, provider, asker, status, advice):
    if asker == "a judge":
        project.suite(
            "return 'A'", top="def judged(case, output): return bool(ask(output))", metrics="judged"
        )
    else:
        project.suite()
    provider.answer = lambda _: failure(status, "No.")
    assert last_line(project.record(code=3)).startswith(advice)


def test_a_package_that_is_not_installed_gets_the_command_that_installs_it(project):
    project.suite(top="import orders")
    assert "pip install -e ." in project.record(code=2).text


def test_a_first_run_with_a_failed_metric_points_to_the_case(project):
    project.edit(*NEW_PROMPT)
    project.suite(top=FAILS_ON_B, metrics="picky")
    assert "`harness show demo b`" in last_line(project.record())


def test_the_accept_that_a_rebuild_names_is_not_refused(project):
    project.suite(top=FAILS_ON_B, metrics="picky")
    project.prepare()
    project.edit(*NEW_PROMPT)
    assert 'harness accept demo --reason "..." --allow-unscored' in project.harness("rebuild", "demo").stdout
    project.accept("demo", "--allow-unscored")


def test_a_second_metric_that_falls_is_in_the_decision_even_if_unclear(project):
    top = "def brief(case, output):\n    return case.id != 'b' or 'one word' in SYSTEM"
    project.suite(top=top, metrics="correct, brief")
    project.prepare()
    project.edit(*NEW_PROMPT)
    assert "brief moved the wrong way, which may be chance." in project.harness("rebuild", "demo").stdout
