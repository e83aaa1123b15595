import importlib.util
import json
import re
from pathlib import Path

import pytest

from tests.support.project import KEY
from tests.support.vcr_project import VcrProject, failed, statuses


@pytest.mark.parametrize("opener", ["recording", "vcr", "bare"])
def test_once_accepted_only_further_drift_fails_and_shows_the_new_edit(project, opener):
    app = VcrProject(project, opener)
    app.write(
        test_stale='ask("Name a cat.\\nKeep it short.", max_tokens=10)',
        test_exact='ask("Name a dog.")',
        test_other='ask("Name an owl.", max_tokens=10)',
        test_varies='ask(f"Ticket {uuid.uuid4()} is late.")',
    )
    app.record()
    project.edit("tests/test_app.py", "max_tokens=10", "max_tokens=99")
    project.edit("tests/test_app.py", "Keep it short", f"Keep it private, {KEY}")
    app.pytest()  # a project that has not accepted is untouched

    app.accept(reason="the first day")

    app.pytest()
    written = b"".join(project.files("baselines").values()).decode()
    assert len(project.files("baselines")) == 4
    assert "the first day" in written
    assert "private" not in written
    project.edit("tests/test_app.py", "a cat", "a lion")
    project.edit("tests/test_app.py", "a dog", "a wolf")
    project.edit("tests/test_app.py", "is late", "is lost")
    result = app.pytest(code=1)
    assert failed(result) == {"test_stale", "test_exact", "test_varies"}
    assert "- Name a cat.\n  + Name a lion." in result.stdout
    assert "- Name a dog.\n  + Name a wolf." in result.stdout
    assert "max_tokens\n" not in result.stdout
    assert len(project.provider.heard) == 4


def test_nothing_hides_the_failure(project):
    app = VcrProject(project)
    top = """
        @pytest.fixture(scope="module")
        def index():
            with recorder.use_cassette("tests/cassettes/index.yaml"):
                ask("word")

        @pytest.fixture
        def cleanup(vcr):
            yield
            ask("word")

        def test_wide_fixture(index): pass

        @pytest.mark.vcr
        def test_teardown(cleanup): pass

        @pytest.mark.xfail
        @pytest.mark.vcr
        def test_xfail():
            assert not ask("word")
    """
    app.write(
        top=top,
        test_skips='ask("word"); pytest.skip()',
        test_swallows='ask("a")  # more',
        test_fails_too='assert ask("word") == ask.__dict__.get("WORD", "WORD")',
        test_sound='ask("a")',
    )
    app.record()
    app.accept()
    project.edit("tests/test_app.py", '"word"', '"edited"')
    project.edit("tests/test_app.py", '"WORD")', '"other")')
    project.edit("tests/test_app.py", "  # more", '\n    with contextlib.suppress(Exception): ask("a")')
    everyone = {
        "test_wide_fixture",
        "test_teardown",
        "test_xfail",
        "test_skips",
        "test_swallows",
        "test_fails_too",
    }

    result = app.pytest("-n", "2", code=1)

    assert failed(result) == everyone
    assert result.stdout.count("  + edited") >= 5
    assert "more often than it was recorded" in result.stdout
    if importlib.util.find_spec("pytest_rerunfailures"):
        project.turn_on("rerunfailures")
        assert failed(app.pytest("--reruns=1", "-k", "wide", code=1)) == {"test_wide_fixture"}


def test_recording_again_goes_on_as_before_and_ends_what_was_accepted(project):
    app = VcrProject(project)
    app.write(test_a='ask("first")', test_b='ask("one")')
    app.record()
    project.edit("tests/test_app.py", "first", "second")
    project.edit("tests/test_app.py", '"one"', '"two"')
    app.accept(reason="old")
    before = project.files("baselines")
    assert "nothing to accept" in app.accept(reason="again").text
    assert all(test["is_accepted"] for test in app.audit(code=1)["tests"])

    project.edit("tests/test_app.py", "second", "third")
    app.pytest("--record-mode=rewrite", "-k", "test_a")
    project.edit("tests/test_app.py", "third", "second")
    assert failed(app.pytest(code=1)) == {"test_a"}

    project.edit("tests/test_app.py", "second", "third")
    app.accept("tests/test_app.py::test_a", reason="new")
    assert project.files("baselines") == {
        name: text for name, text in before.items() if "test_a-" not in name
    }


def test_two_branches_merge_and_a_conflict_fails_until_it_is_accepted(project):
    app = VcrProject(project)
    app.write(test_a='ask("a")', test_b='ask("b")')
    app.record()
    app.accept()
    project.commit()
    for branch in "ab":
        project.git("checkout", "-b", branch, "main")
        project.edit("tests/test_app.py", f'ask("{branch}")', f'ask("{branch} edited")')
        app.accept(reason=branch)
        project.commit()
    assert project.git("merge", "a").code == 0
    app.pytest()

    [path] = project.root.glob("baselines/_vcr/test_a-*.json")
    path.write_text("<<<<<<< HEAD\n" + path.read_text())
    result = app.pytest(code=1)
    assert failed(result) == {"test_a"}
    assert f"{path.name} is damaged" in result.stdout
    app.accept(reason="merged")
    assert [each["reason"] for each in json.loads(path.read_text())["requests"]] == ["merged"]


def test_the_gate_holds_from_a_folder_above_and_beside_a_suite(project):
    app = VcrProject(project)
    app.write(test_a='ask("vcr")')
    app.record()
    project.suite()
    project.prepare()
    assert statuses(app.audit(code=0)) == {"test_a": "exact"}
    app.accept()
    project.edit("tests/test_app.py", '"vcr"', '"edited"')

    assert failed(app.pytest(code=1)) == {"test_a"}
    project.check()
    project.root = project.root.parent
    project.env["PYTHONPATH"] += f":{app.root}"
    assert failed(app.pytest("project/tests/test_app.py", code=1)) == {"test_a"}


def test_a_test_that_expects_no_server_can_be_accepted(project):
    app = VcrProject(project, "vcr")
    app.write(test_down="with pytest.raises(Exception): ask('down')", test_up="ask('up')")
    app.record("-k", "test_up")
    assert statuses(app.audit(code=3)) == {"test_down": "unrecorded", "test_up": "exact"}

    app.accept()

    app.audit(code=0)
    app.pytest("--vcr-record=none")
    project.edit("tests/test_app.py", "'down'", "'edited'")
    assert failed(app.pytest("--vcr-record=none", code=1)) == {"test_down"}


def test_accept_needs_a_person_and_a_reason(project):
    app = VcrProject(project)

    assert "CI is set" in app.accept(code=2, env={"CI": "1"}).text
    assert "Say why" in app.accept(reason="...", code=2).text
    assert "one suite" in project.accept("a", "b", code=2).text


def test_the_manual_shows_what_is_printed(project):
    page = (Path(__file__).parents[2] / "docs/guides/vcrpy.md").read_text(encoding="utf-8")
    audit, failure = re.findall(
        r"^```(?:console|text)\n(?:\$.*?\n)?(.*?)^```", page, re.MULTILINE | re.DOTALL
    )
    app = VcrProject(project)
    app.write(
        test_cat='ask("cat")',
        test_dog='ask("dog")',
        test_get="app.client.post(app.URL, json={'messages': [{'content': ''}]})",
    )
    project.provider.answer = lambda heard: "fine"
    app.record()
    project.edit("app.py", "one word", "two words")

    assert app.harness("audit", code=1).stdout == audit
    app.accept()
    project.edit("tests/test_app.py", '"cat"', '"lion"')
    assert failure in app.pytest(code=1).stdout.replace(project.provider.url, "https://api.openai.com")


def test_a_second_accept_shows_what_is_new_and_a_date_of_today_holds_tomorrow(project):
    app = VcrProject(project)
    app.write(
        test_old='ask("Name a cat.")',
        test_new='ask("Never give refunds.")',
        test_date='ask(f"Patient Jane is due on {datetime.date.today() + AHEAD:%d-%m-%Y}.")',
        top="AHEAD = datetime.timedelta(int(os.environ.get('AHEAD', 0)))",
    )
    app.record()
    project.edit("tests/test_app.py", "a cat", "a dog")
    app.accept()
    app.pytest(env={"AHEAD": "400"})
    assert b"Jane" not in b"".join(project.files("baselines").values())
    project.edit("tests/test_app.py", "Never", "Always")

    assert [group["is_accepted"] for group in app.audit(code=1)["groups"]] == [False, True]
    said = app.accept().stdout

    assert "+ Always give refunds." in said
    assert "a dog" not in said


def test_the_gate_shows_no_credential_and_nothing_that_is_redacted(project):
    app = VcrProject(project)
    project.settings("redact = ['\\w+@example.com']")
    hook = """
        url = app.URL + "?access_key=" + os.environ["WHO"]
        app.client.post(url, json=app.payload("Mail ann@example.com"))
    """
    app.write("dict(match_on=['path'])", test_hook=hook)
    app.record(env={"WHO": "q8Zr2LmN4vXy01aB"})
    project.env["WHO"] = "made-up-0000"
    assert statuses(app.audit(code=0)) == {"test_hook": "exact"}
    app.accept()
    project.edit("tests/test_app.py", "Mail", "Ring")

    said = app.pytest(code=1).stdout + app.harness("audit", code=1).stdout

    assert said.count("+ Ring [redacted") >= 2
    assert "q8Zr" not in said
    assert "ann@" not in said


def test_a_marker_that_no_plugin_serves_needs_the_tests_own_cassette(project):
    app = VcrProject(project, "bare")
    app.write(test_own='ask("a")')
    project.edit("tests/test_app.py", "@recorder", "@pytest.mark.vcr\n@recorder")
    app.record()
    app.accept()
    app.pytest()
    project.edit("tests/test_app.py", "@recorder", "# ")

    assert "its calls would go live" in app.pytest(code=1).stdout
    assert len(project.provider.heard) == 1
