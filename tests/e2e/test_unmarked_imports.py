"""An unmarked file's own calls are live, and what a suite or a marked test may need is not."""

import pytest

from tests.support.provider import Reply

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


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
@pytest.mark.parametrize("importing", ["import warm", "warm = importlib.import_module('warm')"])
def test_beside_a_suite_the_apps_call_is_replayed_and_the_files_own_is_sent(warming_up, importing, mode):
    source = f"import importlib\n{importing}\nassert warm.GREETING == 'HELLO'\n{PING}{TEST}"
    warming_up.write("tests/test_before_the_suite.py", source)
    warming_up.pytest(f"--import-mode={mode}")
    assert heard(warming_up) == ["ping"]


def test_beside_a_suite_an_edit_to_the_apps_call_is_a_miss(warming_up):
    warming_up.edit("warm.py", "hello", "good day")
    warming_up.write("tests/test_before_the_suite.py", "import warm" + TEST)
    warming_up.pytest(env=warming_up.keys, code=3)
    assert heard(warming_up) == []


def test_with_no_suite_in_the_run_the_app_is_left_alone_too(warming_up):
    warming_up.write("tests/test_it.py", "import warm" + TEST)
    assert "KeyError" in warming_up.pytest("tests/test_it.py", code=2).stdout
    warming_up.pytest("tests/test_it.py", env=warming_up.keys)
    assert heard(warming_up) == ["hello"]


PROBE = """
import httpx, os, pytest
IS_UP = httpx.get(os.environ["OPENAI_BASE_URL"] + "/health").is_success
"""
NEEDS_IT = "\n@pytest.mark.skipif(not IS_UP, reason='down')" + TEST


def record_with_the_service_down(project):
    project.provider.answer = lambda heard: Reply({}, 503) if heard.method == "GET" else "A"
    prepared(project)
    project.provider.answer = lambda heard: Reply({})


def test_a_files_probe_for_skipif_is_live(project):
    project.write("tests/test_it.py", PROBE + NEEDS_IT)
    record_with_the_service_down(project)
    assert "3 passed" in project.pytest().stdout
    assert project.recordings("_shared") == []


def test_the_probe_in_the_conftest_of_a_folder_with_no_suite_is_live(project):
    project.write("tests/live/conftest.py", PROBE + "collect_ignore_glob = [] if IS_UP else ['*']")
    project.write("tests/live/test_it.py", TEST)
    record_with_the_service_down(project)
    assert "3 passed" in project.pytest().stdout


def test_a_skip_after_a_replayed_probe_of_a_service_that_is_up_takes_the_verdict(project):
    project.write("probes.py", PROBE)
    project.write("tests/test_it.py", "import pytest\nfrom probes import IS_UP" + NEEDS_IT)
    record_with_the_service_down(project)
    assert "/v1/health, where a server listens now" in project.pytest(code=3).stdout


def test_the_apps_module_is_no_unmarked_file_when_pytest_imports_it_for_doctests(warming_up):
    warming_up.edit("warm.py", "hello", "good day")
    warming_up.pytest("--doctest-modules", "warm.py", "tests", env=warming_up.keys, code=3)
    assert heard(warming_up) == []


def test_check_sends_no_model_call_for_an_unmarked_file_that_fills_the_apps_cache(project):
    project.write("plans.py", "import app, functools\nplan = functools.cache(lambda: app.ask('plan'))")
    project.write("tests/test_before_the_suite.py", "import plans\nplans.plan()" + TEST)
    prepared(project, body="return plans.plan() and ask(case.input)", top="import plans")
    project.edit("plans.py", "'plan'", "'another plan'")
    project.check(env=project.keys, code=3)
    assert heard(project) == []
    assert "made at import was live" in project.pytest(env=project.keys).stdout


@pytest.mark.parametrize(
    "leaving_out",
    [
        "collect_ignore = [] if os.getenv('OPENAI_API_KEY') else ['test_it.py']",
        "def pytest_itemcollected(item):\n    item.add_marker(pytest.mark.skipif(NO_KEY, reason='key'))",
    ],
    ids=["ignored", "skipped"],
)
def test_a_marked_test_is_not_left_out_in_silence_for_a_key(project, leaving_out):
    project.write(
        "conftest.py", f"import os, pytest\nNO_KEY = not os.getenv('OPENAI_API_KEY')\n{leaving_out}"
    )
    project.write("test_it.py", "import app, pytest\n@pytest.mark.replay\ndef test_it(): app.ask('x')")
    project.record()
    assert '"outcome": "passed"' in project.check().stdout
    assert "found OPENAI_API_KEY unset" in project.pytest(code=3).stdout


def test_a_named_pool_that_a_case_has_used_serves_an_unmarked_test(project):
    pool = "from concurrent.futures import ThreadPoolExecutor\nPOOL = ThreadPoolExecutor(1, 'llm')"
    project.write("pools.py", pool)
    project.write(
        "tests/test_it.py", "import app, pools\ndef test_it(): pools.POOL.submit(app.ask, 'x').result()"
    )
    prepared(project, body="return pools.POOL.submit(ask, case.input).result()", top="import pools")
    project.pytest(env=project.keys)
    assert heard(project) == ["x"]


def test_an_unmarked_test_that_misses_a_replayed_fixtures_work_is_told_its_name(project):
    project.write(
        "conftest.py",
        """
        import app, pytest

        @pytest.fixture(scope="session")
        def seeded():
            app.client.post(app.URL.replace("/chat/completions", "/rows"), json=app.payload("row"))
        """,
    )
    project.write(
        "tests/test_it.py", "def test_finds_the_row(seeded): assert False\ndef test_other(): assert False"
    )
    prepared(project, head="def demo(case, seeded)")
    assert (
        project.pytest(code=1).stdout.count("harness: The fixture seeded (conftest) also serves a suite") == 1
    )


def test_a_marker_from_a_conftest_keeps_a_files_calls_from_going_live(settled):
    settled.write("unit/test_it.py", PING + TEST)
    settled.write("conftest.py", "def pytest_itemcollected(item): item.add_marker('replay')")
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


def test_a_conftest_that_looks_for_the_key_does_not_fail_an_ordinary_run(project):
    conftest = """
        import os, pytest
        HAS_KEY = bool(os.getenv("OPENAI_API_KEY"))

        @pytest.fixture(scope="session")
        def key():
            return os.getenv("OPENAI_API_KEY")
    """
    tests = """
        import pytest
        def test_unit(key): pass

        @pytest.mark.replay
        @pytest.mark.skip("not on this system")
        def test_marked(): pass
    """
    project.write("conftest.py", conftest)
    project.write("tests/test_it.py", tests)
    prepared(project, body="return key and ask(case.input)", head="def demo(case, key)").pytest()
