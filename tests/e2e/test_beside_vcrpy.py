"""vcrpy never answers for a case, a marked test or a block, and a `vcr` marker never goes live unasked."""

import pytest

HEAD = "import harness, pytest, vcr\nfrom app import *\n"
ASKS = """
@pytest.mark.vcr
def test_asks():
    assert ask("a") == "A"
"""
# By plugin: its option to record, and the one to go live.
OPTIONS = {
    "recording": ("--record-mode=once", "--disable-recording"),
    "vcr": ("--vcr-record=once", "--disable-vcr"),
}
both_plugins = pytest.mark.parametrize("plugin", OPTIONS)
IN_PLACE = "vcrpy would answer in place of harness"
GOES_LIVE = "its calls would go live"


@pytest.fixture
def project(project):
    project.env |= project.keys | {"PYTHONPATH": f"{project.env['PYTHONPATH']}:{project.root}"}
    return project


def outcomes(result):
    """By test, from pytest's summary under `-rA`. An error in its set-up counts as a failure."""
    lines = (line.split() for line in result.stdout.splitlines())
    return {
        words[1].partition("::")[2]: words[0] == "PASSED"
        for words in lines
        if words[1:] and words[0] in ("PASSED", "FAILED", "ERROR")
    }


@both_plugins
def test_both_markers_fail_before_vcrpy_answers_an_edited_prompt(project, plugin):
    project.turn_on(plugin)
    project.write("tests/test_it.py", HEAD + ASKS)
    project.pytest(OPTIONS[plugin][0])
    project.edit("tests/test_it.py", "@pytest.mark.vcr", "@pytest.mark.replay\n@pytest.mark.vcr")
    project.edit("app.py", "in one word", "at length")
    project.write("tests/test_later.py", "import pytest\n@pytest.mark.vcr\ndef test_unmoved(): pass")
    theirs = project.files("tests/cassettes")

    replayed = project.pytest("-rA", code=3)
    assert outcomes(replayed) == {"test_asks": False, "test_unmoved": True}
    for result in (replayed, project.record(code=3)):
        assert IN_PLACE in result.stdout
        assert "test_asks.yaml is open" in result.stdout
    assert len(project.provider.heard) == 1
    assert project.files("tests/cassettes") == theirs


EVERY_WAY = """
def cassette():
    return vcr.use_cassette("theirs.yaml", allow_playback_repeats=True)

@pytest.fixture(scope="module")
def answered_once():
    with cassette():
        return ask("a")

@pytest.fixture
def sends():
    ask("from a fixture")

def test_unmarked(answered_once):
    assert answered_once == "A"

@pytest.mark.replay
def test_fixture_that_has_closed_it(answered_once):
    pass

@pytest.mark.replay
@cassette()
def test_decorator():
    ask("a")

@pytest.mark.replay
def test_block_that_hides_the_error():
    try:
        with cassette():
            ask("a")
    except BaseException:
        pass

@harness.suite(cases=[harness.Case(id="a", input="a")])
def demo(case):
    with cassette():
        return ask(case.input)

@pytest.mark.replay
def test_clear_of_it():
    pass

class TestAutouse:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def wide(cls):
        with cassette():
            yield

    @pytest.mark.replay
    def test_first(self, sends):
        ask("a")

    def test_unmarked(self):
        assert ask("a") == "A"

    @pytest.mark.replay
    def test_later(self):
        ask("a")
"""


def record_theirs(project):
    script = "import vcr\nfrom app import *\nwith vcr.use_cassette('theirs.yaml'): ask('a')"
    project.run("python", "-c", script)
    project.provider.heard.clear()


def test_a_cassette_fails_ours_however_it_is_opened_and_unmarked_tests_keep_it(project):
    record_theirs(project)
    project.write("tests/test_it.py", HEAD + EVERY_WAY)
    result = project.pytest("-rA", code=3)
    passed = [name for name, has_passed in outcomes(result).items() if has_passed]
    assert passed == ["test_unmarked", "test_clear_of_it", "TestAutouse::test_unmarked"]
    problems = [*project.receipt()["problems"], *project.receipt()["suites"][0]["problems"]]
    assert [IN_PLACE in problem["message"] for problem in problems] == [True] * 6
    assert "theirs.yaml was opened by the fixture answered_once" in result.stdout

    project.record_once(code=3)
    assert project.provider.heard == []


def test_a_cassette_at_import_fails_the_marked_test_alone(project):
    record_theirs(project)
    tests = """
with vcr.use_cassette("theirs.yaml"):
    ANSWER = ask("a")

def test_unmarked():
    assert ANSWER == "A"

@pytest.mark.replay
def test_marked():
    assert ANSWER == "A"
"""
    project.write("tests/test_it.py", HEAD + tests)
    result = project.pytest("-rA", code=3)
    assert outcomes(result) == {"test_unmarked": True, "test_marked": False}
    assert "was opened by the imports" in result.stdout


def test_a_block_refuses_a_cassette_inside_it_and_around_it(project):
    record_theirs(project)
    script = """
import inspect

def inside():
    with harness.replay("notes", record=True), vcr.use_cassette("theirs.yaml"):
        ask("edited")

def around(**options):
    with vcr.use_cassette("theirs.yaml", **options), harness.replay("notes", record=True):
        ask("edited")

def around_with_fewer_patches():
    can_skip = "skip_patchers" in inspect.signature(vcr.cassette.Cassette).parameters
    around(**{"skip_patchers": ["httplib"]} if can_skip else {})

for way in (inside, around, around_with_fewer_patches):
    with pytest.raises(harness.ReplayError, match="cassette theirs.yaml is open"):
        way()
with vcr.use_cassette("theirs.yaml"):
    assert ask("a") == "A"
"""
    project.run("python", "-c", HEAD + script)
    assert project.provider.heard == []


LEFT_OVER = """
@pytest.fixture
def sends():
    try:
        ask("from a fixture")
    except Exception:
        pass

@pytest.mark.vcr
def test_fixture(sends):
    pass

@pytest.fixture
def own_cassette():
    with vcr.use_cassette("theirs.yaml"):
        yield

@pytest.mark.vcr
def test_served_by_the_project(own_cassette):
    assert ask("a") == "A"

@pytest.mark.vcr
@pytest.mark.replay
def test_replayed():
    pass
"""


def test_a_marker_that_nothing_serves_fails_before_anything_is_sent(project):
    record_theirs(project)
    project.settings("")
    project.write("tests/test_it.py", HEAD + ASKS + LEFT_OVER)
    result = project.pytest("-rA", code=1)
    assert outcomes(result) == {
        "test_served_by_the_project": True,
        "test_replayed": True,
        "test_fixture": False,
        "test_asks": False,
    }
    assert GOES_LIVE in result.stdout
    assert project.provider.heard == []


@both_plugins
def test_a_person_may_ask_for_live_calls(project, plugin):
    project.turn_on(plugin)
    project.settings("")
    project.write("tests/test_it.py", HEAD + ASKS)
    project.pytest(OPTIONS[plugin][1])
    assert len(project.provider.heard) == 1


def test_a_project_that_does_not_use_us_keeps_its_marker_as_it_is(project):
    project.write("tests/test_it.py", "import pytest\nfrom app import *\n" + ASKS)
    project.pytest()
    assert len(project.provider.heard) == 1
