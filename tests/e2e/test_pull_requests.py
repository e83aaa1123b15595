"""A reviewer sees what changed, what it cost, and whether the comparison is fair."""

import json
import shlex

import pytest
import yaml

from harness.baselines.files import case_file
from harness.cli.starting import init
from harness.workflow import render
from harness.workflow.installers import Install

CASES = [f"case-{letter}" for letter in "abcdefgh"]


def test_a_fix_a_prompt_change_and_a_merge_in_a_real_repository(project):
    project.provider.answer = lambda heard: heard.prompt.upper() + ("." if heard.prompt < "case-e" else "")
    project.cases(*CASES)
    project.suite()
    project.prepare()
    project.commit()

    project.git("switch", "-c", "fix")
    project.suite("return ask(case.input).rstrip('.')")
    red = project.check(code=1).suite
    assert red["differs"] == ["outputs"]
    correct = red["metrics"]["correct"]
    assert (correct["baseline"], correct["value"], correct["material"]) == (0.5, 1.0, True)
    assert correct["paired"]["n"] == 8
    assert correct["paired"]["low"] < correct["paired"]["delta"] == 0.5 < correct["paired"]["high"]
    assert ".gitattributes" in project.harness("accept", "--reason", "strip the full stop").stdout
    project.commit()
    project.write("summary.md", "")
    green = project.harness("check", "--base", "main", env={"GITHUB_STEP_SUMMARY": "summary.md"})
    for text in (green.stdout, (project.root / "summary.md").read_text()):
        assert "strip the full stop" in text
        assert "+50.0" in text
    (project.root / "summary.md").unlink()
    assert "this is your code" in project.harness("diff", "main", "HEAD").stdout

    project.edit("app.py", "one word", "capitals")
    gate = project.files("cassettes/demo") | project.files("baselines")
    assert "about 8 calls, $" in project.harness("rebuild", "demo", "--plan").stdout
    assert len(project.provider.heard) == 8
    assert "8 of 8 recordings are new" in project.harness("rebuild", "demo").stdout
    assert project.files("cassettes/demo") | project.files("baselines") == gate
    project.commit()
    assert "A rebuild has recorded these" in project.check(code=3).stderr
    project.harness("accept", "--reason", "ask for capitals")
    assert not (project.root / "cassettes/_staged").exists()
    project.commit()

    project.git("switch", "main")
    project.cases({"id": "case-a", "input": "case-aa", "expected": "CASE-AA"}, *CASES[1:], "case-i")
    project.prepare()
    project.commit()
    assert project.git("merge", "fix").code == 1
    conflicted = project.git("diff", "--name-only", "--diff-filter=U").stdout.split()
    assert conflicted == [f"baselines/demo/{half}/{case_file('case-a')}" for half in ("cases", "usage")]
    assert "conflict markers" in project.check(code=3).stderr
    project.record()
    project.harness("accept", "--reason", "merge the fix")
    project.commit()
    assert project.check().suite["metrics"]["correct"] | {"paired": None} == {
        "value": 1.0, "baseline": 1.0, "scored": 9, "material": False, "paired": None, "breach": None,
        "decision": "same", "lost": 0, "needed": None,
    }  # fmt: skip


def test_after_a_prompt_edit_only_the_cases_that_changed_are_left_to_read(project):
    cases = [f"case-{number:03}" for number in range(200)]
    moved = cases[:180:5]
    project.provider.answer = lambda heard: (
        "other" if b"single" in heard.body and heard.prompt in moved else heard.prompt.upper()
    )
    project.cases(*cases)
    project.suite()
    project.prepare()
    init(project.root)
    project.commit()

    project.edit("app.py", "one word", "single word")
    assert "36 cases changed, the worst first" in project.harness("rebuild", "demo").stdout
    assert ".gitattributes" not in project.harness("accept", "--reason", "ask for a single word").stdout
    project.harness("prune")
    project.commit()

    unfolded = ["HEAD~1", "HEAD", "--", ":(exclude,attr:linguist-generated)"]
    code, *files, note = project.git("diff", "--name-only", *unfolded).stdout.split()
    assert (code, files) == ("app.py", [f"baselines/demo/cases/{case_file(case)}" for case in moved])
    assert "ask for a single word" in (project.root / note).read_text()
    # Two lines of each case, its score and its output; one of the prompt; and the note.
    assert "81 insertions(+), 73 deletions(-)" in project.git("diff", "--shortstat", *unfolded).stdout


def test_the_workflows_report_shows_a_drop_that_was_accepted(project):
    project.cases(*CASES[:5])
    project.suite()
    project.prepare()
    project.commit()
    project.git("switch", "-c", "drop")
    project.suite("return ask(case.input).replace('-A', '')")
    project.prepare()
    project.commit()
    job = yaml.safe_load(render(Install([]), "3.12"))["jobs"]["gate"]
    [step] = [step for step in job["steps"] if step.get("name") == "Write the report"]
    project.run(*shlex.split(step["run"].splitlines()[-1].replace("$BASE", "main")))
    assert "-20.0" in (project.root / "harness-report.html").read_text(encoding="utf-8")


def test_two_branches_that_each_add_a_case_merge_and_pass(project):
    def tagged(names):
        return [{"id": name, "input": name, "expected": "A", "tags": [name, "all"]} for name in names]

    project.cases(*tagged("ab"))
    project.suite(metrics="correct, harness.metrics.f1(positive='A')")
    project.prepare()
    init(project.root)
    project.commit()
    for case in "cd":
        project.git("switch", "-c", case, "main")
        project.cases(*tagged("abc" if case == "c" else "dab"))  # apart, so that the case file merges too
        project.record_once()
        project.harness("accept", "--reason", f"add {case}")
        project.commit()
    assert project.git("merge", "c").code == 0
    shown = project.harness("check", "--base", "main", "--markdown", "summary.md").stdout
    for text in (shown, (project.root / "summary.md").read_text(encoding="utf-8")):
        assert "add c; add d" in text or "add d; add c" in text


def test_a_fresh_rebuild_measures_drift_and_a_stale_stage_is_refused(project):
    project.suite()
    project.prepare()
    assert "nothing to rebuild" in project.harness("rebuild", "demo").stdout
    assert "about 2 calls" in project.harness("rebuild", "demo", "--plan", "--fresh").stdout
    project.provider.answer = lambda heard: "drifted" if heard.prompt == "a" else "B"
    drift = project.harness("rebuild", "demo", "--fresh").stdout
    assert "-50.0 pts" in drift
    assert "the model alone" in drift
    project.check()

    [note] = project.root.glob("baselines/demo/reasons/*")
    note.write_text(note.read_text().replace("as intended", "moved on another branch"))
    assert "another baseline" in project.accept(code=2).stderr
    project.harness("rebuild", "demo")
    assert len(project.provider.heard) == 4
    project.accept()
    assert project.outputs()["a"] == "drifted"
    assert len(project.recordings()) == 2


def test_merging_shards_demands_every_case_exactly_once(project):
    project.cases(*CASES[:5])
    project.suite(metrics="harness.metric(correct, aggregate=lambda scores: sum(scores))")
    project.prepare()
    for part in ("1", "2"):
        assert (
            project.check("--shard", f"{part}/2", "--receipt", f"{part}.json").suite["metrics"]["correct"][
                "value"
            ]
            is None
        )
    assert project.check("--merge", "1.json", "2.json").suite["metrics"]["correct"]["value"] == 5
    assert "in no result file" in project.check("--merge", "1.json", code=2).stderr
    project.suite("return ask(case.input) * 2", metrics="harness.metric(correct, aggregate=lambda s: sum(s))")
    project.check("--shard", "2/2", "--receipt", "2.json", code=1)
    project.check("--merge", "1.json", "2.json", "--receipt", "all.json", code=1)
    assert json.loads(project.harness("diff", "demo", "all.json", "--json").stdout)["suites"][0][
        "differs"
    ] == ["outputs"]


@pytest.mark.parametrize(
    "arguments", [("--shard", "3/2"), ("--base", "nowhere"), ("--merge",), ("-n", "many")]
)
def test_a_bad_option_exits_2(project, arguments):
    assert "Traceback" not in project.harness("check", *arguments, code=2).text


def test_discard_drops_the_stage(project):
    project.write("cassettes/_staged/demo/STAGE", "{}")
    assert "Dropped the rebuild" in project.harness("rebuild", "demo", "--discard").stdout
    assert project.files("cassettes") == {}
