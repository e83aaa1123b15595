"""Any change of behaviour fails the gate, and only `accept` moves a baseline."""

import shutil
from importlib.metadata import version
from xml.etree import ElementTree

import pytest

from harness.baselines.baseline import read_baseline
from harness.settings import Project


@pytest.fixture
def settled(project):
    project.suite()
    project.prepare()
    return project


def test_record_accept_then_plain_pytest_replays_with_no_key(project):
    project.suite()
    recorded = project.record()
    assert "[2/2] demo b" in recorded.stderr
    assert not (project.root / "baselines").exists()
    assert project.check(code=1).suite["verdict"] == "new"
    project.accept()
    assert "2 passed" in project.pytest().stdout
    suite = project.check().suite
    assert (suite["verdict"], suite["differs"], suite["calls"], suite["misses"]) == ("same", [], 2, 0)
    assert suite["metrics"]["correct"]["value"] == 1.0
    before = project.files("cassettes")
    assert "Sent no calls" in project.record().stdout
    assert len(project.provider.heard) == 2
    assert project.files("cassettes") == before


def test_a_changed_output_fails_though_its_score_is_the_same(project):
    project.suite("return ask(case.input) + '!'")
    project.prepare()
    project.suite("return ask(case.input) + ('?' if case.id == 'b' else '!')")
    result = project.pytest(code=1)
    assert "1 failed, 1 passed" in result.stdout
    assert "this is your code" in result.stdout
    assert '+ "B?"' in result.stdout
    assert "harness accept demo --reason" in result.stdout
    assert "1 passed" in project.pytest("tests/test_demo.py::demo[a]").stdout
    part = project.check("-k", "b]", code=1).suite
    assert (part["differs"], part["metrics"]["correct"]["value"]) == (["outputs"], None)


def test_a_deleted_case_fails_in_junit_xml_though_it_has_no_item(settled):
    settled.cases("a")
    settled.pytest("--junitxml=out.xml", code=1)
    assert "1 case removed" in ElementTree.parse(settled.root / "out.xml").find(".//failure").text


def test_a_skipped_case_fails_the_gate(settled):
    settled.suite("pytest.skip('no key')")
    assert settled.check(code=1).suite["differs"] == ["cases"]


def test_a_deleted_suite_fails_where_pytest_looked_for_it_until_that_is_accepted(settled):
    settled.write("tests/test_demo.py", "def test_other(): pass")
    settled.write("elsewhere/test_more.py", "def test_more(): pass")
    assert "No suite runs this baseline" in settled.pytest("tests", code=1).stdout
    settled.pytest("elsewhere")
    assert "Removed baselines/demo.json" in settled.accept().stdout
    assert [path.split("/")[1] for path in settled.files("baselines")] == ["_removed"]


def test_nothing_but_accept_with_a_reason_touches_a_baseline(settled):
    before = settled.files("baselines")
    settled.suite("return ask(case.input).lower()")
    settled.write("tests/test_snap.py", "def test_snap(snapshot): assert 1 == snapshot")
    settled.pytest("--snapshot-update", code=1)
    has_dirname_option = int(version("syrupy").partition(".")[0]) >= 5
    for folder in ("baselines", "../baselines", "..", "") if has_dirname_option else ():
        assert (
            "would delete" in settled.pytest("--snapshot-update", f"--snapshot-dirname={folder}", code=2).text
        )
    settled.record()
    assert "CI is set" in settled.accept(env={"CI": "true"}, code=2).stderr
    settled.harness("accept", code=2)
    deselecting = settled.env["PYTEST_ADDOPTS"] + " --deselect tests/test_demo.py::demo[a]"
    assert "only part" in settled.accept(env={"PYTEST_ADDOPTS": deselecting}, code=1).stdout
    assert settled.files("baselines") == before
    settled.accept()
    assert read_baseline(Project.at(settled.root), "demo").reason == "as intended"


def test_the_baseline_has_the_same_bytes_with_and_without_workers(project):
    project.cases(
        *({"id": f"c{n}", "input": "x" * n, "expected": "XX", "tags": [f"t{n % 2}"]} for n in range(1, 9))
    )
    project.suite(
        "return {'set': set(ask(case.input) + 'abc'), 1: 0.1 + 0.2}",
        top="def size(case, output): return len(case.input)",
        metrics="harness.metric(size, aggregate=lambda scores: max(scores))",
    )
    project.prepare()
    serial = project.files("baselines")
    assert vars(read_baseline(Project.at(project.root), "demo").by_tag["t1"]["size"]) == {
        "value": 7.0,
        "scored": 4,
    }
    shutil.rmtree(project.root / "baselines")
    project.accept("-n", "2")
    assert project.files("baselines") == serial
    assert "8 passed" in project.pytest("-n", "2").stdout


def test_variants_share_recordings_and_samples_do_not(project):
    replies = iter("123456")
    project.provider.answer = lambda heard: next(replies)
    project.cases({"id": "a", "input": "a", "expected": "2"})
    project.suite(
        "return (await ask_async(case.input)) * times + suffix",
        top="@pytest.fixture\ndef suffix(): return ''",
        head="async def demo(case, times, suffix)",
        options="samples=3, variants={'once': {'times': 1}, 'gpt/4:x': {'times': 2}}",
    )
    project.prepare()
    assert len(project.provider.heard) == 3
    assert sorted(name for name in project.files("baselines") if name.count("/") == 1) == [
        "baselines/demo.gpt%2F4%3Ax.json",
        "baselines/demo.once.json",
    ]
    [once] = project.check("demo.once").json["suites"]
    assert once["cases"][0]["output"] == ["1", "2", "3"]
    assert once["metrics"]["correct"]["value"] == pytest.approx(1 / 3)


def test_a_floor_cannot_be_accepted(project):
    project.suite("return 'wrong'", metrics="harness.metric(correct, floor=0.9)")
    assert "below its floor of 90%" in project.accept(code=1).stdout
    assert project.files("baselines") == {}


def test_accept_refuses_output_that_varies_until_it_is_normalized(project):
    body = "return {'answer': case.input, 'at': time.time()}"
    project.suite(body)
    assert "output.at varies" in project.accept("--allow-no-calls", code=3).stdout
    assert not (project.root / "baselines").exists()
    project.suite(body, options="normalize=lambda o: o['answer']")
    project.accept("--allow-no-calls")


def test_one_call_that_becomes_a_vote_is_accepted_only_with_its_real_takes(settled):
    settled.suite("return max(ask(case.input) for _ in range(5))")
    assert "harness record demo" in settled.accept(code=1).stdout
    settled.record_once()
    settled.accept()


def test_a_reversed_ordered_dict_is_changed(project):
    body = "return {'top': OrderedDict(sorted({ask(case.input): 1, 'z': 2}.items(), reverse=False))}"
    project.suite(body, top="from collections import OrderedDict")
    project.prepare()
    project.edit("tests/test_demo.py", "reverse=False", "reverse=True")
    assert "the order of an OrderedDict in the output changed" in project.pytest(code=1).stdout


@pytest.mark.parametrize("command", [("pytest",), ("harness", "check")])
def test_in_ci_an_unfinished_accept_is_refused_and_nothing_is_written(project, command):
    project.suite()
    project.write("baselines/ACCEPTING", '{"baselines": {"demo": "{}"}}')
    project.settings("")
    before = project.files()
    assert "harness check" in project.run(*command, env={"CI": "true"}, code=3).stderr
    assert project.files() == before


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda p: p.cases("a", "a"), "fixtures/cases.jsonl"),
        (lambda p: (p.root / "fixtures/cases.jsonl").unlink(), "fixtures/cases.jsonl"),
        (lambda p: p.suite(options="samples=0"), "samples=0"),
        (lambda p: p.suite("return object()"), "cannot be compared"),
        (lambda p: p.settings("masks = []"), "Did you mean mask?"),
        (lambda p: p.write("tests/test_demo.py", ""), "no suite"),
        (lambda p: p.write("harness.py", ""), "rename this project's module"),
    ],
)
def test_bad_input_exits_2_in_words(project, change, said):
    project.suite("return 1")
    change(project)
    result = project.harness("check", code=2)
    assert said in result.text
    assert "Traceback" not in result.text


def test_a_mistyped_suite_or_case_is_named(project):
    project.suite()
    assert "Did you mean demo?" in project.harness("check", "dmeo", code=2).text
    assert "no case 'c'" in project.harness("show", "demo", "c", code=2).text
    assert "-k" in project.harness("check", "-k", "nothing", code=2).text


def test_show_tells_the_stages_and_keeps_a_reply_from_driving_the_terminal(project):
    project.provider.answer = lambda heard: "\x1b[2Jcleared"
    project.suite(
        """
        harness.stage("fetched", ["x", "y", "z"])
        harness.stage("fresh", ["x", "y"], "too old")
        harness.stage("ranked", ["x"], {"y": "low score"})
        return ask(case.input)
        """,
        options="score_degraded=True",
    )
    assert "Funnel: fetched 6 -> fresh 4 -> ranked 2" in project.record().stdout
    story = project.harness("show", "demo", "a").stdout
    assert "too old: z" in story
    assert "low score: y" in story
    assert "\\x1b[2Jcleared" in story
    assert "\x1b" not in story + project.harness("calls", "demo").stdout


def test_a_marked_test_is_recorded_and_an_unmarked_one_is_left_alone(project):
    project.write(
        "tests/test_plain.py",
        """
        import httpx, pytest
        from app import *

        @pytest.mark.replay
        def test_sync():
            assert ask("a") == "A"

        @pytest.mark.replay
        async def test_async():
            assert await ask_async("b") == "B"

        def test_live():
            assert httpx.post(URL, json=payload("live")).status_code == 200
        """,
    )
    project.record_once()
    assert len(project.recordings("test_sync")) == len(project.recordings("test_async")) == 1
    assert "3 passed" in project.pytest().stdout
    assert [heard.prompt for heard in project.provider.heard] == ["a", "b", "live"]
    project.edit("app.py", "one word", "few words")
    assert "+ Answer in few words." in project.pytest("-k", "sync", code=3).stdout


def test_a_first_accept_says_what_it_wrote(project):
    project.suite()
    project.record_once()
    said = project.accept().stdout
    assert said.startswith("demo: accepted. Its baseline now holds 2 cases.")
    assert "Wrote baselines/demo.json" in said


@pytest.mark.parametrize("head", ["def demo(case)", "async def demo(case)"])
def test_an_endless_output_is_refused(project, head):
    project.cases("a")
    project.suite("while True:\n    yield 1", head=head)
    assert "an iterator had not ended after 250,000 items" in project.pytest(code=2).stdout
