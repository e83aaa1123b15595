"""Merges, and other changes that a pull request meets, through real git and real runs."""

import json
from xml.etree import ElementTree

import pytest

from harness.baselines import journal
from harness.cli.starting import init
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.upkeep.accept import journal_for

CASES = [f"case-{number:02}" for number in range(20)]
PROMPT = "Be brief.\n" + "Some more words of the prompt, which make it a part.\n" * 30 + "Be kind.\n"


def unmerged(project):
    return project.git("diff", "--name-only", "--diff-filter=U").stdout.split()


def test_a_fall_that_only_the_merge_has_is_shown_against_both_parents(project):
    def answer(heard):
        is_confused = b"terse" in heard.body and b"warm" in heard.body and heard.prompt < "case-10"
        return "no" if is_confused else heard.prompt.upper()

    project.provider.answer = answer
    project.cases(*CASES)
    project.write("prompt.txt", PROMPT)
    project.write("notes.txt", "base\n")
    project.edit("app.py", '"Answer in one word."', 'open("prompt.txt").read()')
    project.suite()
    project.prepare()
    init(project.root)
    project.commit()
    for branch, old, new in (("left", "brief", "terse"), ("right", "kind", "warm")):
        project.git("switch", "-c", branch, "main")
        project.edit("prompt.txt", old, new)
        project.write("notes.txt", f"{branch}\n")
        for path in [*project.recordings(), *project.root.glob("cassettes/demo/parts/*")]:
            path.unlink()  # as `prune` would, after which git takes the new ones for renames
        ours = Project.at(project.root)
        journal.commit(ours, journal_for(Cassettes(ours), project.record_once(), [], f"be {new}"))
        project.commit(branch)
    assert project.git("merge", "left").code == 1
    notes, before = project.files()["notes.txt"], project.files("baselines") | project.files("cassettes")

    refused = project.check(code=3).stderr
    assert "harness rebuild demo" in refused
    assert project.files("baselines") | project.files("cassettes") == before

    [suite] = project.harness("rebuild", "demo", "--json", "--fail-on", "worse", code=1).json["suites"]
    assert [parent["ref"] for parent in suite["parents"]] == ["HEAD", "MERGE_HEAD"]
    for parent in suite["parents"]:
        figures = parent["metrics"]["correct"]
        assert (figures["baseline"], figures["value"], parent["decision"]) == (1.0, 0.5, "worse")
    project.harness("report", "demo", "--staged")
    assert "parent MERGE_HEAD" in (project.root / "harness-report.html").read_text()
    (project.root / "harness-report.html").unlink()

    said = project.harness("accept", "--reason", "both edits").stdout
    assert said.count("worse. correct moves -50.0 pts") == 3
    assert "Commit it first" in project.harness("prune", code=2).stderr
    assert "Conflict markers are still in notes.txt" in said
    assert (unmerged(project), project.files()["notes.txt"]) == (["notes.txt"], notes)
    project.write("notes.txt", "both\n")
    project.commit("merge")
    assert project.check("--base", "left").suite["base"]["reason"] == "be warm; both edits"


def test_a_request_that_both_sides_recorded_is_settled_and_the_merge_can_be_aborted(project):
    project.suite()
    project.prepare()
    init(project.root)
    project.commit()
    for branch in ("left", "right"):
        project.git("switch", "-c", branch, "main")
        project.provider.answer = lambda heard, branch=branch: branch
        project.cases("a", "b", "c", *(["d"] if branch == "left" else []))
        project.prepare()
        project.commit(branch)
    project.git("merge", "left")
    project.git("checkout", "--theirs", "fixtures")
    assert "git has recordings in conflict" in project.pytest(code=3).stdout

    said = project.record().text
    assert "Both sides recorded 1 file, and not alike" in said
    assert "Sent no calls" in said
    assert project.outputs()["c"] == "right"
    project.check(code=3)
    project.accept()
    assert unmerged(project) == ["fixtures/cases.jsonl"]
    assert project.git("merge", "--abort").code == 0
    assert project.git("status", "--porcelain").stdout == ""


def test_a_prompt_with_conflict_markers_is_not_sent(project):
    project.write("prompt.txt", "base\n")
    project.edit("app.py", '"Answer in one word."', 'open("prompt.txt").read()')
    project.suite()
    project.commit()
    for branch in ("left", "right"):
        project.git("switch", "-c", branch, "main")
        project.write("prompt.txt", branch)
        project.commit(branch)
    project.git("merge", "left")
    assert "Conflict markers are still in prompt.txt" in project.record(code=2).stderr
    assert not project.provider.heard


def test_a_repository_that_git_refuses_is_told_in_gits_words(project):
    project.suite()
    project.prepare()
    project.commit()
    foreign = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}
    for arguments in (["check", "--base", "main"], ["diff", "main", "demo"]):
        said = project.harness(*arguments, env=foreign, code=2).stderr
        assert "dubious ownership" in said
        assert "safe.directory" in said
    assert "dubious ownership" in project.check(env=foreign).json["warnings"][0]


def test_junit_has_a_deleted_case_and_a_broken_floor_beside_a_failed_case(project):
    project.suite(metrics="harness.metric(correct, floor=1)")
    project.prepare()
    project.cases("a")
    project.suite("return ask(case.input) + '!'", metrics="harness.metric(correct, floor=1)")
    project.check("--junitxml=out.xml", code=1)
    tests = ElementTree.parse(project.root / "out.xml").findall(".//testcase[failure]")
    failures = {test.get("name"): test.find("failure").text for test in tests}
    assert failures.keys() == {"demo[a]", "demo[b]", "demo"}
    assert "no longer in the suite" in failures["demo[b]"]
    assert "below its floor" in failures["demo"]


INDEX = """
import openai

def summarize():
    messages = [{"role": "user", "content": open("document.txt").read()}]
    reply = openai.OpenAI(max_retries=0).chat.completions.create(model="gpt-4o-mini", messages=messages)
    return reply.choices[0].message.content
"""
IN_A_FIXTURE = {
    "top": INDEX + "index = pytest.fixture(summarize, scope='session', name='index')",
    "head": "def demo(case, index)",
}


@pytest.mark.parametrize(
    "where", [IN_A_FIXTURE, {"top": INDEX + "index = summarize()"}], ids=["fixture", "import"]
)
def test_an_edit_to_what_is_indexed_once_is_shown_and_can_be_rebuilt(project, where):
    project.write("document.txt", "Refunds take five days.")
    project.suite("return ask(index + case.input)", **where)
    project.prepare()
    project.write("document.txt", "Refunds take nine days.")
    said = project.harness("check", "--markdown", "summary.md", code=3).stdout
    for text in (said, (project.root / "summary.md").read_text()):
        assert "+ Refunds take nine days." in text
        assert "harness rebuild demo" in text
        assert "APIConnectionError" not in text
        assert "harness record" not in text
    gate = project.files("cassettes/_shared")
    assert "NINE DAYS" in json.dumps(project.harness("rebuild", "demo", "--json").cases)
    assert project.files("cassettes/_shared") == gate
    project.accept()
    project.check()


def test_suites_that_share_an_edited_fixture_are_rebuilt_on_one_reply(project):
    project.provider.answer = lambda heard: f"reply {len(project.provider.heard)}"
    project.write("document.txt", "Refunds take five days.")
    top = """
        index = pytest.fixture(lambda: ask(open("document.txt").read()), scope="session", name="index")

        @harness.suite(cases="fixtures/cases.jsonl", metrics=[harness.metric(lambda case, _: 1, name="m")])
        def other(case, index):
            return ask(index + case.input)
    """
    project.suite("return ask(index + case.input)", top=top, head="def demo(case, index)")
    project.prepare()
    project.write("document.txt", "Refunds take nine days.")
    project.harness("rebuild", "demo")
    project.harness("rebuild", "other")
    assert sum("nine" in heard.prompt for heard in project.provider.heard) == 1
    project.accept()
    project.check()
