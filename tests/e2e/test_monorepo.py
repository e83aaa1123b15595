"""From the top of a repository with two projects, each is checked, or the run fails and says how."""

import shutil

import pytest

from tests.support.project import UserProject


@pytest.fixture
def top(project):
    for name in ("app.py", "pyproject.toml"):
        (project.root / name).unlink()
    first = UserProject(project.root / "services/a", project.provider)
    first.suite()
    first.write("unit/test_unit_a.py", "def test_unit(): pass")
    first.prepare()
    shutil.copytree(
        first.root, project.root / "services/b", ignore=shutil.ignore_patterns("unit", "__pycache__")
    )
    return project


def says_how(result):
    return all(f"(cd services/{name} && pytest)" in result.text for name in "ab")


@pytest.mark.parametrize("marker", ["README.md", ".git/HEAD", "pyproject.toml", "pytest.ini"])
def test_a_run_from_the_top_gives_the_command_for_each(top, marker):
    top.write(marker, "")
    result = top.pytest(code=2)
    assert says_how(result)
    assert "rename" not in result.text.lower()


def test_it_fails_with_both_suites_deleted(top):
    for name in "ab":
        shutil.rmtree(top.root / f"services/{name}/tests")
    assert says_how(top.pytest(code=2))


def test_the_harness_command_says_the_same(top):
    assert says_how(top.harness("check", code=2))


def test_naming_both_is_refused_before_a_conftest_is_imported(top):
    top.write("services/a/conftest.py", "raise SystemExit(9)")
    assert says_how(top.pytest("services/a", "services/b", code=4))


def test_testpaths_that_lead_to_both_are_refused(top):
    top.write("pytest.ini", "[pytest]\ntestpaths = services/*/tests")
    assert says_how(top.pytest(code=4))


def test_naming_one_checks_it_although_the_top_has_settings(top):
    top.write("pytest.ini", "[pytest]")
    top.edit("services/b/tests/test_demo.py", "ask(case.input)", "ask(case.input) + '!'")
    assert "demo: same" in top.pytest("services/a").stdout
    assert "demo: changed" in top.pytest("services/b/tests", code=1).stdout


def test_unmarked_tests_still_run_from_the_top(top):
    assert "1 passed" in top.pytest("--ignore=services/a/tests", "--ignore=services/b").stdout


def test_a_package_with_no_recordings_of_its_own_belongs_to_the_top(project):
    project.suite()
    project.write("tests/pyproject.toml", '[project]\nname = "member"')
    project.prepare()
    assert "demo: same" in project.pytest().stdout


def test_two_new_projects_with_one_name_for_a_suite_are_not_told_to_rename(project):
    suite = "import harness\n@harness.suite(cases=[harness.Case(id='a', input=1)])\ndef demo(case): return 1"
    for name in "ab":
        project.write(f"services/{name}/pyproject.toml", "")
        project.write(f"services/{name}/test_{name}.py", suite)
    assert says_how(project.pytest(code=2))


def test_a_project_that_the_top_ignores_misses_its_suite_when_it_is_named(top):
    top.write("pytest.ini", "[pytest]\naddopts = --ignore=services/a")
    shutil.rmtree(top.root / "services/a/tests")
    assert "No suite runs this baseline" in top.pytest("services/a", code=1).stdout


def test_a_member_with_settings_belongs_to_the_top_that_holds_its_baseline(project):
    project.suite()
    project.prepare()
    project.write("tests/pyproject.toml", "[tool.harness]")
    project.check()
