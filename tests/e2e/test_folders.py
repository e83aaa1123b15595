"""Folders are collectors only from pytest 8. What depends on that is the same on pytest 7."""

import shutil

import pytest

from tests.support.project import UserProject

ASKS = "import app\nANSWER = app.ask('{}')"
TEST = "def test_it(): pass"
PING = "import app\napp.client.post(app.URL.replace('chat/completions', 'ping'), json=app.payload('ping'))"


@pytest.fixture
def inner(project):
    """A second project inside the first. Its suite is deleted, so that only its baseline shows it."""
    project.suite()
    project.prepare()
    inner = UserProject(project.root / "services/inner", project.provider)
    inner.suite()
    inner.prepare()
    shutil.rmtree(inner.root / "tests")
    return inner


def test_another_projects_gate_is_refused_before_its_conftest_is_imported(project, inner):
    inner.write("conftest.py", "raise SystemExit(9)")
    project.write("services/__init__.py", "")
    assert "(cd services/inner && pytest)" in project.pytest(code=2).stdout
    assert "(cd services/inner && pytest)" in project.harness("check", "-n", "1", code=2).text
    assert "demo: same" in project.pytest("--ignore=services/inner").stdout


def test_it_is_refused_when_its_path_follows_a_conftests_flag(project, inner):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--slow', action='count')")
    result = project.pytest("--slow", "services/inner", "tests", code=2)
    assert "(cd services/inner && pytest)" in result.stdout


def test_only_the_conftest_of_an_unmarked_folder_is_live(project):
    project.suite()
    project.write("tests/__init__.py", "")
    project.write("tests/live/conftest.py", PING)
    project.write("tests/live/test_live.py", TEST)
    project.write("tests/marked/conftest.py", ASKS.format("first"))
    project.write("tests/marked/test_marked.py", f"import pytest\n@pytest.mark.replay\n{TEST}")
    project.prepare()
    project.provider.heard.clear()
    project.pytest()
    project.write("tests/marked/conftest.py", ASKS.format("second"))
    project.pytest(env=project.keys, code=3)
    assert [heard.prompt for heard in project.provider.heard] == ["ping", "ping"]


def test_a_conftest_is_watched_although_pytests_root_is_an_unmarked_folder(project):
    project.suite()
    project.write("unit/pytest.ini", "[pytest]")
    project.write("unit/conftest.py", "")
    project.write("tests/marked/conftest.py", ASKS.format("first"))
    project.write("tests/marked/test_marked.py", f"import pytest\n@pytest.mark.replay\n{TEST}")
    project.prepare()
    project.provider.heard.clear()
    project.write("tests/marked/conftest.py", PING)
    project.pytest("-c", "unit/pytest.ini", "tests", code=3)
    assert project.provider.heard == []


def test_a_suite_does_not_pass_when_a_conftest_skips_its_folder(project):
    project.suite()
    project.write("evals/deep/test_demo.py", (project.root / "tests/test_demo.py").read_text())
    shutil.rmtree(project.root / "tests")
    project.prepare()
    project.write("evals/deep/conftest.py", "import pytest\npytest.importorskip('absent')")
    assert "demo: not checked" in project.pytest(code=1).stdout


def test_a_packages_fixture_is_named_for_its_folder(project):
    fixture = "import pytest\n@pytest.fixture(scope='package')\ndef index(): pass"
    project.write("tests/__init__.py", "")
    project.write("tests/conftest.py", fixture)
    project.suite(head="def demo(case, index)")
    names = {name for result in project.record_once().results for name in result.fixtures}
    assert "fixture index (conftest, for tests)" in names
