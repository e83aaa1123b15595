"""A run checks the project that holds its tests, wherever pytest's own settings are."""

import pytest

from replay_harness_roots import find_root

ORPHAN = "No suite runs this baseline"
BASELINE = '{"harness_baseline": 2, "source": "tests/test_demo.py"}'


@pytest.fixture
def deleted(project):
    """A project whose one suite has been deleted."""
    project.suite()
    project.write("tests/test_unit.py", "def test_unit(): pass")
    project.prepare()
    (project.root / "tests/test_demo.py").unlink()
    return project


@pytest.mark.parametrize(
    ("file", "text"), [("pytest.ini", "[pytest]"), ("pyproject.toml", "[tool.pytest.ini_options]")]
)
def test_a_deleted_suite_fails_with_pytests_settings_in_the_tests_folder(deleted, file, text):
    deleted.write(f"tests/{file}", text)
    assert ORPHAN in deleted.pytest("tests", code=1).stdout
    deleted.root /= "tests"
    assert ORPHAN in deleted.pytest(code=1).stdout


def test_a_deleted_suite_fails_with_pytests_settings_outside_the_project(deleted):
    deleted.write("../ci/pytest.ini", "[pytest]")
    assert ORPHAN in deleted.pytest("-c", "../ci/pytest.ini", "tests", code=1).stdout


def test_testpaths_in_the_tests_folder_say_nothing_of_a_suite_outside_it(deleted):
    deleted.write("unit/pytest.ini", "[pytest]\ntestpaths = .")
    deleted.write("unit/test_other.py", "def test_other(): pass")
    deleted.root /= "unit"
    assert "demo" not in deleted.pytest().stdout


@pytest.mark.parametrize(
    ("files", "root"),
    [
        (["pyproject.toml", "tests/pytest.ini"], "tests"),
        (["pyproject.toml", "cassettes/_shared/a", "tests/tox.ini"], "."),
        (["pyproject.toml", "cassettes/_shared/a", "tests/pyproject.toml"], "tests"),
        (["pyproject.toml", "baselines/demo.json", "tests/pyproject.toml"], "."),
        (["baselines/demo.json"], "."),
        (["baselines/demo.json", "tests/.git"], "tests"),
        (["baselines/demo.json", "tests/pytest.ini", "tests/cassettes/_shared/a"], "tests"),
    ],
)
def test_the_root_of_a_tests_folder(tmp_path, files, root):
    (tmp_path / "tests").mkdir()
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(BASELINE)
    assert find_root(tmp_path / "tests") == tmp_path / root
