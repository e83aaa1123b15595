"""The gate's workflow, on real git histories and against a stand-in for GitHub."""

from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from harness.workflow import render
from harness.workflow.installers import Install
from tests.support.github import BOT, git
from tests.support.runner import Run, commands_in

LABEL = "harness-approved"
WORKFLOW = render(Install([]), "3.12")
BRANCH = "fix/$(touch${IFS}x)`id`\"';@team"
MODEL_TEXT = "##[error]x @team <img src=x>\n::error::obeyed ```"
# For the label's and the comment's logic: a harness that finds every branch worse, and takes no time.
ALWAYS_WORSE = """harness() {
  [ "$1" = check ] || return 0
  mkdir -p "$RUNNER_TEMP/harness"; echo "summary of $GITHUB_RUN_ID" > "$RUNNER_TEMP/harness/summary.md"
  [[ "$*" != *--fail-on* ]]
}
"""


@pytest.fixture
def start(project, github):
    """Return what starts a run for an event. `project` is a clone, with a commit on the main branch."""
    project.commit()
    git(project.root, "push", github.origin, "main")
    project.write("README.md", "edited")
    project.commit()
    (github.folder / "bashrc").write_text(ALWAYS_WORSE)

    def start(event, text=WORKFLOW, **options):
        return Run(github, text, event, env={"BASH_ENV": str(github.folder / "bashrc")}, **options)

    return start


def passes(run):
    gate = run.jobs["gate"]
    assert gate.result != "skipped"
    return gate.result == "success"


def test_an_accepted_fall_needs_the_label_and_a_red_gate_stays_red(project, github):
    def start(event):
        return Run(github, WORKFLOW, event, env=project.env, instead={"Write the report": ":"})

    project.cases(*"abcdefgh")
    project.suite()
    project.prepare()
    project.commit()
    git(project.root, "push", github.origin, "main")
    project.suite(f"return ask(case.input) + {MODEL_TEXT!r}")
    project.prepare()
    project.commit()

    opened = start(github.push(project.root, BRANCH))
    assert not passes(opened)
    assert f"with the GitHub label `{LABEL}`" in opened.jobs["gate"].summary
    assert "##[error]" in opened.jobs["gate"].log
    assert [line[:10] for line in commands_in(opened.jobs["gate"].log)] == ["::notice::"]
    [comment] = github.comments
    assert all(words in comment["body"] for words in ("did not pass", "-100.0 pts", "as intended", "cost"))
    assert "@team" in comment["body"]
    assert "<img" not in MarkdownIt().enable("table").render(comment["body"])

    assert passes(start(github.label(LABEL)))
    assert github.comments == [comment]
    assert all(words in comment["body"] for words in ("`harness` passed", "-100.0 pts", LABEL))

    project.suite("return 'not accepted'")
    project.commit()
    github.push(project.root, BRANCH)
    github.unlabel(LABEL)
    assert not passes(start(github.label(LABEL)))
    assert "1 suite: 1 changed" in comment["body"]


def test_a_base_that_moved_is_not_held_against_a_forks_pull_request(project, github):
    project.cases(*"abcdefgh")
    project.suite()
    project.prepare()
    project.commit()
    git(project.root, "push", github.origin, "main")
    project.git("switch", "-c", "words")
    project.write("README.md", "edited")
    project.commit()
    event = github.push(project.root, BRANCH, fork=True)
    project.git("switch", "main")
    project.suite("return ask(case.input).lower()")
    project.prepare()
    project.commit()
    git(project.root, "push", github.origin, "main")

    run = Run(github, WORKFLOW, event, env=project.env)
    assert passes(run)
    assert "harness: Passed\n" in run.jobs["gate"].summary
    assert "harness-report" in run.uploads
    assert github.comments == []
    assert run.jobs["comment"].result == "success"
    assert "403" in run.jobs["comment"].log
    assert passes(Run(github, WORKFLOW, github.enqueue(), env=project.env))


@pytest.mark.parametrize("fork", [False, True])
def test_the_label_holds_for_its_commit_and_not_for_a_later_push(start, project, github, fork):
    assert not passes(start(github.push(project.root, BRANCH, fork=fork)))
    assert not passes(start(github.label("bug")))
    labelled = start(github.label(LABEL))
    assert passes(labelled)
    assert passes(start(github.label("ready")))
    assert passes(start(github.enqueue()))

    project.write("README.md", "and more")
    project.commit()
    pushed = start(github.push(project.root, BRANCH, fork=fork))
    assert not passes(pushed)
    assert "removes that label and adds it again" in pushed.jobs["gate"].summary
    assert not passes(labelled.again())
    assert not passes(pushed.again())
    assert not passes(start(github.unlabel("bug")))
    assert not passes(start(github.label("urgent")))
    assert not passes(start(github.enqueue()))

    github.unlabel(LABEL)
    assert passes(start(github.label(LABEL)))


def test_a_label_that_was_taken_off_or_cannot_be_read_does_not_count(start, project, github):
    github.push(project.root, BRANCH)
    labelled = start(github.label(LABEL))
    assert passes(labelled.again())
    github.broken = {"GET"}
    assert not passes(labelled.again())
    github.broken = set()
    assert not passes(start(github.unlabel(LABEL)))
    assert not passes(labelled.again())


def test_a_bots_label_and_another_commits_record_do_not_count(start, project, github):
    github.push(project.root, BRANCH)
    assert not passes(start(github.label(LABEL, sender="Bot")))
    github.unlabel(LABEL)
    assert passes(start(github.label(LABEL)))
    for artifact in github.artifacts:
        artifact["workflow_run"]["head_sha"] = "0" * 40
    assert not passes(start(github.event("edited")))


def test_a_pass_against_one_base_is_none_against_another(start, project, github):
    github.push(project.root, BRANCH)
    labelled = start(github.label(LABEL))
    git(github.origin, "branch", "release", "main")
    github.base["ref"] = "release"
    assert not passes(start(github.event("edited")))
    assert not passes(labelled.again())
    assert "no longer has" in labelled.jobs["gate"].log


def test_a_merge_into_the_base_that_it_had_before_fails(start, project, github, monkeypatch):
    """GitHub may keep the old merge commit until the next push."""
    git(project.root, "push", github.origin, "HEAD:refs/heads/parent")
    project.write("CHILD.md", "stacked on the fall")
    project.commit()
    github.base = {"ref": "parent"}
    nothing_worse = {"Replay and compare": ":"}
    into_parent = start(github.push(project.root, BRANCH), instead=nothing_worse)
    assert passes(into_parent)
    github.base = {"ref": "main"}
    monkeypatch.setattr(github, "merge", lambda _: into_parent.sha)
    retargeted = start(github.event("edited"), instead=nothing_worse)
    assert not passes(retargeted)
    assert "into its base" in retargeted.jobs["gate"].log


def test_a_checkout_of_another_commit_fails(start, project, github):
    github.push(project.root, BRANCH)
    run = start(github.label(LABEL))
    run.sha = github.head["sha"]
    assert not passes(run.again())


def test_a_push_to_main_is_checked_and_gets_no_comment(start, github):
    run = start(
        {"after": git(github.origin, "rev-parse", "main")},
        instead={"Replay and compare": "test $BASE = HEAD"},
    )
    assert passes(run)
    assert run.jobs["comment"].result == "skipped"


def test_our_comment_is_found_among_many_and_an_older_run_leaves_it(start, project, github):
    older = start(github.push(project.root, BRANCH))
    copied = github.comments.pop()["body"]
    others = [("someone", copied), (None, copied), (BOT, f"> {copied}"), *[("someone", "fine")] * 197]
    theirs = [dict(github.comment(*each)) for each in others]
    older.again()
    newer = start(github.label(LABEL))
    older.again()
    *untouched, ours = github.comments
    assert untouched == theirs
    assert f"summary of {newer.id}" in ours["body"]


@pytest.mark.parametrize("step", ["Install", "Replay and compare"])
def test_a_crash_replaces_a_green_comment(start, project, github, step):
    github.push(project.root, BRANCH)
    run = start(github.label(LABEL))
    run.instead[step] = "exit 137"
    assert not passes(run.again())
    [comment] = github.comments
    assert "did not pass" in comment["body"]
    assert "no summary" in comment["body"]


def test_a_comment_that_fails_changes_no_verdict(start, project, github):
    github.broken = {"GET", "POST", "PATCH"}
    assert not passes(start(github.push(project.root, BRANCH)))
    run = start(github.label(LABEL))
    assert [job.result for job in run.jobs.values()] == ["success", "success"]
    assert "::warning::No comment was written" in run.jobs["comment"].log


def test_a_summary_that_is_too_long_is_cut_between_lines(start, project, github):
    script = "cd $RUNNER_TEMP; mkdir harness; yes '`é @team`' | head -n 9000 > harness/summary.md"
    start(github.push(project.root, BRANCH), instead={"Replay and compare": script})
    assert github.comments[0]["body"].endswith("\n`é @team`")


def test_two_projects_get_a_comment_each(start, project, github):
    for folder in ("a", "a --> b"):
        project.write(f"{folder}/app.py", "")
    project.commit()
    event = github.push(project.root, BRANCH)
    for folder in ("a --> b", "a", ".") * 2:
        start(event, render(Install([]), "3.12", Path(folder)))
    assert [each["body"].split()[-1] for each in github.comments] == ["4", "5", "6"]
