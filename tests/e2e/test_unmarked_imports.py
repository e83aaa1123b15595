"""A run of unmarked files is left alone, and nothing that a suite or a marked test needs goes live for it."""

import pytest

PING = """
import httpx, os
httpx.post(os.environ["OPENAI_BASE_URL"] + "/ping", json={"messages": [{"content": "ping"}]})
"""
RAW = """
import os, socket, urllib.parse
with socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"]).port)) as s:
    s.sendall(b'POST / HTTP/1.1\\r\\ncontent-length: 33\\r\\n\\r\\n{"messages":[{"content":"ping"}]}')
    s.recv(1)
"""
TEST = "\ndef test_it(): pass"
ALIAS = "import pytest\nrecorded = pytest.mark.replay"


def heard(project):
    return [each.prompt for each in project.provider.heard]


def prepared(project, **suite):
    project.suite(**suite)
    project.prepare()
    project.provider.heard.clear()
    return project


@pytest.fixture
def settled(project):
    return prepared(project)


@pytest.fixture
def warming_up(project):
    """The app calls the model as it is imported."""
    project.write("warm.py", "import app\nGREETING = app.ask('hello')")
    return prepared(project, top="import warm")


@pytest.mark.parametrize(
    "files",
    [
        {"unit/test_it.py": PING + TEST},
        {"unit/test_it.py": RAW + TEST},
        {"unit/test_it.py": "import helper" + TEST, "helper.py": PING},
        {"unit/test_it.py": TEST, "unit/conftest.py": PING},
    ],
    ids=["itself", "socket", "helper", "conftest"],
)
def test_an_unmarked_module_that_is_run_alone_pings_for_real(settled, files):
    for name, text in files.items():
        settled.write(name, text)
    settled.pytest("unit")
    assert heard(settled) == ["ping"]


def test_the_apps_call_is_replayed_and_the_modules_own_is_sent(warming_up):
    warming_up.write("tests/test_it.py", f"import warm\nassert warm.GREETING == 'HELLO'\n{PING}{TEST}")
    warming_up.pytest("tests/test_it.py::test_it", env=warming_up.keys)
    assert heard(warming_up) == ["ping"]


def test_an_edit_to_the_apps_call_is_a_miss(warming_up):
    warming_up.edit("warm.py", "hello", "good day")
    warming_up.write("tests/test_it.py", "import warm" + TEST)
    warming_up.pytest("tests/test_it.py", env=warming_up.keys, code=3)
    assert heard(warming_up) == []


@pytest.mark.parametrize(
    "files",
    [
        {"unit/test_it.py": PING + TEST, "unit/test_z.py": "import pytest\n@pytest.mark.replay" + TEST},
        {"unit/test_it.py": f"from helper import recorded\n{PING}@recorded{TEST}", "helper.py": ALIAS},
        {
            "unit/test_it.py": PING + TEST,
            "conftest.py": "def pytest_itemcollected(item): item.add_marker('replay')",
        },
    ],
    ids=["beside it", "by another name", "from a conftest"],
)
def test_with_a_marked_test_in_the_run_nothing_goes_live(settled, files):
    for name, text in files.items():
        settled.write(name, text)
    settled.pytest("unit", code=3)
    assert heard(settled) == []


def test_a_file_that_only_imports_its_suite_is_known_by_the_baseline(settled):
    (settled.root / "tests/test_demo.py").rename(settled.root / "evals.py")
    settled.write("tests/test_demo.py", PING + "from evals import demo")
    settled.pytest("tests", code=3)
    assert heard(settled) == []


def test_a_marker_that_shows_only_after_a_live_call_takes_the_verdict(settled):
    settled.write("helper.py", ALIAS)
    settled.write("unit/test_it.py", f"{PING}from helper import recorded\n@recorded{TEST}")
    assert "was not watched" in settled.pytest("unit", code=3).stdout


CHILD = """
import subprocess, sys
subprocess.run([sys.executable, "-c", "import app; app.ask('warm')"], check=True)
"""


def test_a_recorded_call_is_replayed_whoever_makes_it(project):
    project.write("unit/test_it.py", "import app\nGREETING = app.ask('hello')" + TEST)
    prepared(project).pytest("unit", env=project.keys)
    assert heard(project) == []


def test_the_value_of_a_conftests_option_is_not_taken_for_a_path_to_test(project):
    project.write("data/rows.txt", "")
    project.write("conftest.py", CHILD + "\ndef pytest_addoption(parser): parser.addoption('--data')")
    prepared(project).pytest("--data", "data", env=project.keys)
    assert heard(project) == []


def test_an_inherited_marked_test_is_known_by_its_recording(project):
    contract = (
        "import app, pytest\nclass Base:\n    @pytest.mark.replay\n    def test_asks(self): app.ask('x')"
    )
    project.write("contract.py", contract)
    project.write("unit/test_it.py", "import contract\nclass TestIt(contract.Base): pass")
    project.write("conftest.py", CHILD)
    prepared(project).pytest("unit", env=project.keys)
    assert heard(project) == []


def test_a_child_that_was_not_watched_takes_the_verdict_of_a_marker_that_shows_later(settled):
    settled.write("helper.py", ALIAS)
    settled.write("unit/test_it.py", f"{CHILD}\nfrom helper import recorded\n@recorded{TEST}")
    assert "was not watched" in settled.pytest("unit", env=settled.keys, code=3).stdout
