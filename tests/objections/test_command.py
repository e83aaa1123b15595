"""`check --base REF --fail-on worse`, through the real command."""

import re
from xml.etree import ElementTree

import pytest

HELD = ("--base", "main", "--fail-on", "worse")


def test_nobody_can_accept_their_way_to_green(project):
    project.cases(*"abcdefghijkl")
    project.suite(metrics="harness.metric(correct, floor=0.9), harness.metric(lambda c, o: 1, name='one')")
    project.prepare()
    project.commit()
    project.git("switch", "-c", "work")
    project.check(*HELD)

    project.cases(*"abcdefghijk")
    project.suite("return ask(case.input).lower()", options="mask=['in one word']")
    project.harness("accept", "--reason", "update @everyone's snapshots")
    project.commit()
    files = ("--markdown", "comment.md", "--junitxml", "junit.xml")
    text = project.harness("check", *HELD, *files, code=1).text
    comment = (project.root / "comment.md").read_text()
    assert "demo, accepted because: update @everyone's snapshots" in text
    for said in (
        "correct is worse: 100.0% to 0.0%, a paired change of -100.0 pts.",
        "1 case removed: l.",
        "The floor of correct (0.9) was removed.",
        "The metric one was removed.",
        "in one word",
    ):
        assert said in text.partition("Failed: worse than its base")[2]
        assert said in comment
    assert comment.startswith("## ❌ harness: Failed: worse than its base, and the gate is loosened")
    assert "update `@everyone's` snapshots" in comment
    [failure] = ElementTree.parse(project.root / "junit.xml").iter("failure")
    assert "correct is worse" in failure.text

    let_through = project.check("--base", "main").json
    assert let_through["objections"][0]["kind"] == "worse"


def test_a_mask_is_found_wherever_its_module_was_imported_from(project):
    project.write("backend/rules.py", "MASKS = []")
    project.write("conftest.py", "import sys; sys.path.append('backend')")
    project.suite(top="from rules import MASKS", options="mask=MASKS")
    project.prepare()
    project.commit()
    project.write("backend/rules.py", "MASKS = ['Answer in .*']")
    project.edit("app.py", "in one word", "in French")
    project.check()
    assert "Answer in .*" in project.check(*HELD, code=1).json["objections"][0]["words"]


def test_shards_are_judged_where_they_are_merged(project):
    project.suite()
    project.prepare()
    project.commit()
    project.settings("ignore_fields = ['model']")
    for part in "12":
        project.check("--shard", f"{part}/2", "--receipt", f"{part}.json")
    [objection] = project.check("--merge", "1.json", "2.json", *HELD, code=1).json["objections"]
    assert "ignore_fields" in objection["words"]


@pytest.mark.parametrize("arguments", [HELD[2:], (*HELD, "-k", "a"), (*HELD, "--shard", "1/2")])
def test_a_run_that_could_not_fail_so_is_refused(project, arguments):
    assert "--fail-on worse" in project.harness("check", *arguments, code=2).text


def test_junit_of_merged_shards_is_red_when_they_are(project):
    project.suite()
    project.prepare()
    project.suite("return ask(case.input).lower()")
    project.check("--shard", "1/1", "--receipt", "1.json", code=1)
    project.check("--merge", "1.json", "--junitxml", "junit.xml", code=1)
    assert "demo: changed" in ElementTree.parse(project.root / "junit.xml").find(".//failure").text


def test_a_new_suite_is_offered_a_mask_that_needs_no_maintainer(project):
    project.provider.answer = lambda heard: "OK"
    project.suite()
    project.prepare()
    project.commit()
    suite = """
        import harness, uuid
        from app import ask
        @harness.suite(cases=[harness.Case(id="a", input="q")])
        def fresh(case):
            return ask(f"ticket {uuid.uuid4()} now")
        """
    project.write("tests/test_new.py", suite)
    [mask] = re.findall(r"mask=\[.*", project.record("fresh", code=3).text)
    project.edit("tests/test_new.py", "(cases=", f"({mask}, cases=")
    project.prepare()
    project.check(*HELD)
