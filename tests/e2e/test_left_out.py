"""A suite that pytest's settings hide never passes for checked."""

import pytest

DESELECTING = "import pytest\n@pytest.hookimpl(wrapper=True, tryfirst=True)\n" + (
    "def pytest_collection_modifyitems(items):\n    yield\n    items.clear()"
)


@pytest.fixture
def changed(project):
    project.suite()
    project.write(
        "unit/test_unit.py", "import pytest\n@pytest.mark.filterwarnings('default')\ndef test_unit(): pass"
    )
    project.prepare()
    project.suite("return ask(case.input) + '!'")
    return project


@pytest.mark.parametrize(
    "options",
    ["-k test_unit", "-m filterwarnings", "--ignore tests", "--deselect tests/test_demo.py", "unit"],
)
def test_pytest_names_a_baseline_that_addopts_leaves_out_and_check_fails(changed, options):
    changed.write("pytest.ini", f"[pytest]\naddopts = {options}")
    assert "Not checked: the baseline of demo." in changed.pytest("-q").stdout
    changed.check(code=1)


@pytest.mark.parametrize(
    ("file", "text"),
    [("pytest.ini", "[pytest]\ntestpaths = unit"), ("conftest.py", "collect_ignore = ['tests']")],
)
def test_a_suite_whose_file_is_never_collected_fails(changed, file, text):
    changed.write(file, text)
    assert "demo: not checked. pytest did not collect tests/test_demo.py" in changed.pytest(code=1).stdout
    changed.check(code=1)


def test_it_is_named_beside_a_suite_that_passed_on_workers(project):
    project.suite(top="@harness.suite(cases='fixtures/cases.jsonl')\ndef other(case): return 1")
    project.prepare()
    project.write("pytest.ini", "[pytest]\naddopts = -k other")
    said = project.pytest("-n", "1", env={"GITHUB_STEP_SUMMARY": "summary.md"}).stdout
    assert "Not checked: the baseline of demo." in said
    assert "Passed, in part" in (project.root / "summary.md").read_text()


def test_a_run_that_is_sent_elsewhere_says_nothing(changed):
    assert "demo" not in changed.pytest("-q", "unit").stdout


def test_check_fails_when_a_conftest_has_the_last_word(changed):
    changed.write("conftest.py", DESELECTING)
    assert "deselected every case of demo" in changed.check(code=2).stderr


def test_check_counts_a_marked_test_that_addopts_deselects_as_skipped(project):
    project.suite(top="@pytest.mark.replay\ndef test_marked(): ask('m')")
    project.prepare()
    project.write("pytest.ini", "[pytest]\naddopts = --deselect tests/test_demo.py::test_marked")
    assert [test["outcome"] for test in project.check().json["tests"]] == ["skipped"]
