"""A live run that comes to nothing but exceptions fails, and shows them."""

import pytest


@pytest.mark.parametrize("command", ["record", "rebuild"])
def test_a_suite_whose_every_case_raises_fails_with_the_exception(project, command):
    project.suite("return ask(case.input, 'extra')")
    said = project.harness(command, "demo", code=1).stdout
    assert "TypeError: ask() takes 1 positional argument" in said
    assert f"Once that exception is mended:  harness {command} demo" in said
    assert "API key" not in said


def test_an_exception_that_names_a_key_asks_for_it(project):
    project.suite()
    assert "With the API key set:  harness record demo" in project.pytest(code=1).stdout


def test_an_exception_after_the_call_fails_and_the_replies_are_kept(project):
    project.suite("return ask(case.input) + 1")
    said = project.record(code=1).stdout
    assert "Failed: demo raised TypeError" in said
    assert "harness accept" not in said
    assert len(project.recordings()) == 2


def test_a_sound_suite_does_not_excuse_a_broken_one(project):
    project.suite(
        "return 1 / 0", top="@harness.suite(cases='fixtures/cases.jsonl')\ndef sound(case): return 1"
    )
    assert "Failed: demo raised ZeroDivisionError" in project.record(code=1).stdout


def test_when_only_some_raise_it_passes_and_shows_each_kind(project):
    project.cases("a", "b", "c")
    project.suite("return 1 / 0 if case.id == 'a' else [][0] if case.id == 'b' else ask('c')")
    said = project.record().stdout
    assert "a: ZeroDivisionError" in said
    assert "b: IndexError" in said


def test_exceptions_that_were_accepted_do_not_fail(project):
    project.suite("return 1 / 0")
    project.prepare()
    assert "demo: same" in project.record().stdout


def test_marked_tests_that_all_fail_before_a_call_fail(project):
    project.write("test_it.py", "import pytest\n@pytest.mark.replay\ndef test_it(): len(1)")
    assert "TypeError" in project.record(code=1).stdout
