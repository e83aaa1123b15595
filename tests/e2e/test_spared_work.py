"""Work that pytest is spared must take nothing from the user."""

TESTS = """
import os, pytest
from app import ask

@pytest.fixture
def leaky():
    yield
    if "EDITED" in os.environ:
        raise OSError("the teardown broke")

@pytest.mark.replay
def test_misses(leaky):
    ask(os.environ.get("EDITED", "a"))

def helper(answer):
    assert "EDITED" not in os.environ, answer

@pytest.mark.replay
def test_fails():
    helper(ask("b"))
"""
NOTES_TRACEBACKS = """
import pytest

lay_out = pytest.ExceptionInfo.getrepr

def noted(self, *arguments, **options):
    if options.get("style") != "line":
        with open("laid-out", "a") as file:
            print(self.typename, file=file)
    return lay_out(self, *arguments, **options)

pytest.ExceptionInfo.getrepr = noted

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    if call.excinfo:
        report.longrepr.addsection("the app's log", "as other plugins add theirs")
"""


def test_only_the_users_own_failures_get_a_traceback(project):
    project.write("test_it.py", TESTS)
    project.record_once()
    project.write("conftest.py", NOTES_TRACEBACKS)

    result = project.pytest(code=3, env={"EDITED": "c"})

    assert (project.root / "laid-out").read_text().split() == ["OSError", "AssertionError"]
    assert '>           raise OSError("the teardown broke")' in result.text
    assert '>       helper(ask("b"))' in result.text
    assert "2 failed, 1 error" in result.text


def test_a_miss_behind_an_error_that_cannot_be_printed_is_no_verdict(project):
    test = """
    import pytest
    from app import ask

    class AppError(Exception):
        def __str__(self):
            return None

    @pytest.mark.replay
    def test_misses():
        try:
            ask("a")
        except BaseException:
            raise AppError
    """
    project.write("test_it.py", test)
    text = project.pytest(code=3, env=project.keys).text
    assert "no recording" in text and "INTERNALERROR" not in text


def test_pytest_passes_over_our_files_and_finds_the_tests_beside_them(project):
    project.suite()
    project.prepare()
    project.write("conftest.py", "def pytest_collect_file(file_path):\n    print('saw', file_path)")
    project.write("baselines/linear/test_linear.py", "def test_linear(): pass")
    project.write("baselines/demo/more/test_more.py", "def test_more(): pass")
    project.write("cassettes/other/scenario.json", "{}")
    project.write("baselines/golden/cases/run-202401011200.json", "{}")
    project.write("cassettes/golden/run_202401011201.json", "{}")

    result = project.pytest("-s")

    assert "4 passed" in result.text
    assert all(name in result.text for name in ("scenario.json", "202401011200.json", "202401011201.json"))
    assert project.recordings()[0].name not in result.text
    assert "baselines/demo/cases" not in result.text
