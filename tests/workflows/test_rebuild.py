"""The rebuild by label, on real git histories and against a stand-in for GitHub."""

import json
import shutil
from pathlib import Path

import pytest

from harness.workflow import render_rebuild
from harness.workflow.installers import Install
from tests.support.github import git
from tests.support.provider import completion
from tests.support.runner import Run, commands_in

LABEL = "harness-rebuild"
BRANCH = "-edit/$(touch${IFS}x)`id`\"';@team"
OWN_KEY = "sk-written-in-the-app-0123456789"
MAKE_A_STAGE = """mkdir -p cassettes/_staged/demo; echo {} | tee cassettes/_staged/demo/{STAGE,new.json}
echo staged=true >> "$GITHUB_OUTPUT"
"""


def workflow(folder="."):
    return render_rebuild(Install([]), "3.12", Path(folder), LABEL, ["OPENAI_API_KEY"])


def tip(github):
    return git(github.origin, "rev-parse", f"refs/heads/{BRANCH}")


def committed(github):
    return git(
        github.origin, "diff", "--name-only", "--no-renames", github.head["sha"], tip(github)
    ).splitlines()


def open_pull_request(project, github, **options):
    project.git("commit", "--allow-empty", "-m", "first")
    git(project.root, "push", github.origin, "HEAD:main")
    project.write("README.md", "edited")
    project.commit()
    github.push(project.root, BRANCH, **options)


def rebuild(project, github, text=None):
    return Run(github, text or workflow(), github.label(LABEL), env=project.env, secrets=project.keys)


def pull(project, github):
    git(project.root, "pull", "--ff-only", github.origin, f"refs/heads/{BRANCH}")


def test_a_prompt_change_is_staged_and_a_person_accepts_it_with_no_key(project, github):
    project.cases(*"abcdefgh")
    project.suite()
    project.prepare()
    project.commit()
    project.write(".gitignore", "__pycache__/\nparts/\n")
    project.edit("app.py", '"Answer in one word."', '"Answer at length. " * 300')
    project.suite(f"""
        answer = ask(case.input + " {OWN_KEY}")
        client.post(URL, json=payload("hello"), headers={{"authorization": "Bearer {OWN_KEY}"}})
        return answer""")
    project.provider.answer = lambda heard: "##[error]\n::error::obeyed ``` @team"
    open_pull_request(project, github)

    run = rebuild(project, github)
    assert [job.result for job in run.jobs.values()] == ["success"] * 3, run.jobs
    assert commands_in("".join(job.log for job in run.jobs.values())) == []
    assert all(path.startswith("cassettes/_staged/demo/") for path in committed(github))
    assert any("/parts/" in path for path in committed(github))
    [comment] = github.comments
    assert all(words in comment["body"] for words in ("Nothing was sent", "worse", "Spent", "are committed"))
    assert github.labels == []

    heard = len(project.provider.heard)
    assert "has moved" in run.again().jobs["rebuild"].log
    pull(project, github)
    project.accept()
    project.check()
    assert len(project.provider.heard) == heard
    assert not any(OWN_KEY.encode() in content for content in project.files("cassettes").values())
    assert list(project.root.glob("cassettes/_credentials/*-key"))


def test_suites_share_the_budget_and_the_label_goes_on_where_it_stopped(project, github):
    project.provider.answer = lambda heard: completion(heard.prompt.upper(), tokens=(1_000_000, 0))  # $0.15
    project.suite()
    suite = (project.root / "tests/test_demo.py").read_text()
    project.write(
        "tests/test_other.py", suite.replace("def demo", "def other").replace("input)", "input * 2)")
    )
    project.commit()
    open_pull_request(project, github)
    text = workflow().replace('BUDGET: "5"', 'BUDGET: "0.4"')

    assert rebuild(project, github, text).jobs["rebuild"].result == "failure"
    assert len(project.provider.heard) == 3
    assert "did not finish" in github.comments[0]["body"]
    pull(project, github)
    github.push(project.root, BRANCH)
    assert rebuild(project, github, text).jobs["rebuild"].result == "success"
    assert len(project.provider.heard) == 4
    assert len(github.comments) == 1


@pytest.fixture
def start(project, github):
    """Return what labels a pull request, with a step that only makes up a stage."""
    project.write("cassettes/_staged/demo/old.json", "{}")
    project.write("cassettes/_staged/other/STAGE", "{}")
    project.write("api/app.py", "")
    project.write("subprocess.py", "raise SystemExit('the branch ran')")
    project.commit()
    open_pull_request(project, github)

    def start(label=LABEL, folder=".", script=MAKE_A_STAGE, **options):
        return Run(
            github, workflow(folder), github.label(label), instead={"Plan and rebuild": script}, **options
        )

    return start


def test_only_that_label_on_an_own_branch_starts_it(start, project, github):
    runs = [start("bug")]
    github.push(project.root, "main", fork=True)
    runs.append(start())
    github.push(project.root, BRANCH, fork=True)
    runs.append(start())
    github.push(project.root, "main")
    runs.append(start())
    assert {job.result for run in runs for job in run.jobs.values()} == {"skipped"}


def test_a_suites_stage_is_replaced_whole_and_nothing_else_is_committed(start, github):
    start(script=f"{MAKE_A_STAGE}rm cassettes/_staged/demo/old.json; echo edited >> app.py")
    assert committed(github) == [
        f"cassettes/_staged/demo/{name}" for name in ("STAGE", "new.json", "old.json")
    ]


def test_a_project_in_a_subfolder_commits_its_own_stage(start, github):
    start(folder="api")
    assert committed(github) == [f"api/cassettes/_staged/demo/{name}" for name in ("STAGE", "new.json")]


@pytest.mark.parametrize(
    "name",
    [
        "demo/.gitattributes",
        "demo/.git/a.json",
        "demo/GIT~1/config",
        "demo/conftest.py",
        "a\nb/c.json",
        "link",
    ],
)
def test_a_file_that_no_stage_holds_stops_the_commit(start, github, name):
    def add(run):
        path = run.uploads["harness-stage-1"] / name
        path.parent.mkdir(exist_ok=True)
        if name == "link":
            path.symlink_to("demo")
        else:
            path.write_text("")

    run = start(before={"commit": add})
    assert "is not a file of a rebuild" in run.jobs["commit"].log
    assert committed(github) == []
    assert "Nothing was committed" in github.comments[0]["body"]


def test_a_branch_whose_cassettes_are_a_link_gets_no_commit(start, project, github):
    shutil.rmtree(project.root / "cassettes")
    (project.root / "cassettes").symlink_to("api")
    project.commit()
    github.push(project.root, BRANCH)
    assert "behind a link" in start().jobs["commit"].log
    assert committed(github) == []


@pytest.mark.parametrize("move", ["on", "back", "away"])
def test_a_branch_that_moves_during_the_rebuild_is_left_alone(start, project, github, move):
    project.git("commit", "--allow-empty", "-m", "later")
    source = {"on": "HEAD", "back": "HEAD~2", "away": ""}[move]
    refs = []

    def push(run):
        git(project.root, "push", "--force", github.origin, f"{source}:refs/heads/{BRANCH}")
        refs.append(git(github.origin, "for-each-ref"))

    assert start(before={"commit": push}).jobs["commit"].result == "failure"
    assert refs == [git(github.origin, "for-each-ref")]
    assert "did not finish" in github.comments[0]["body"]


@pytest.mark.parametrize(
    ("ending", "words", "is_kept"),
    [
        ("echo Killed >&2", "crashed", False),
        ("""echo '{"sent": {"cost": 0, "unpriced": 3}}'""", "3 calls of unknown price", True),
    ],
)
def test_a_crash_or_an_unknown_cost_stops_the_other_suites(start, github, tmp_path, ending, words, is_kept):
    suites = [{"name": name, "verdict": "no_verdict", "cases": [], "problems": [1]} for name in ("a.x", "b")]
    program = tmp_path / "stand-in"
    program.write_text(f"""
        case "$*" in
          check*) echo '{json.dumps({"suites": suites, "tests": []})}' ;;
          *--plan*) echo '``` @team' ;;
          *) echo "asked $*" >&2; touch "$GITHUB_STEP_SUMMARY"; {ending} ;;
        esac""")
    text = workflow().replace("set -- harness", f"set -- bash {program}")
    run = Run(github, text, github.label(LABEL))
    assert run.jobs["rebuild"].log.count("asked") == 1
    assert ("harness-stage-1" in run.uploads) == is_kept
    assert words in github.comments[0]["body"]
    assert "````text\n``` @team\n````" in github.comments[0]["body"]
