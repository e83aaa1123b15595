"""The examples, on their real recordings, in a copy of this repository."""

import json
import shutil
from pathlib import Path

import pytest

from harness.baselines.baseline import read_baseline
from harness.settings import Project
from harness.store.cassettes import Cassettes

REPOSITORY = Path(__file__).parents[2]
FOUR = {"tool_output_truncated", "tool_loop", "tool_schema_mismatch", "context_growth"}


def with_example(project, name):
    for top in ("examples", "fixtures", "cassettes", "baselines"):
        (project.root / top).mkdir()
        for path in (REPOSITORY / top).glob(f"{name}*"):
            if path.is_dir():
                shutil.copytree(
                    path, project.root / top / path.name, ignore=shutil.ignore_patterns("__pycache__")
                )
            else:
                shutil.copy(path, project.root / top)
    project.write("pytest.ini", "[pytest]\npythonpath = .")  # ahead of this repository's own examples
    return project


@pytest.fixture
def feed(project):
    return with_example(project, "feed")


def assert_page_shows(page, project, *arguments):
    said = project.harness(*arguments, code=1).stdout.splitlines()
    text = (REPOSITORY / page).read_text(encoding="utf-8")
    shown = text.split(f"$ harness {' '.join(arguments)}\n")[1].split("```")[0].splitlines()
    assert len(shown) > 5
    assert [line for line in shown if line.strip() != "…" and line not in said] == []


def test_the_readmes_catch_is_real(project):
    answer = "reply.choices[0].message.content.strip().lower()"
    looked_up = f"{{team: team for team in EXAMPLES.values()}}[{answer}]"
    with_example(project, "triage").edit("examples/triage/app.py", answer, looked_up)
    assert_page_shows("README.md", project, "check", "triage")


def test_one_line_of_the_ranking_shows_which_readers_and_metrics_moved(feed):
    feed.edit(
        "examples/feed/app.py", "0.8 * score / 9 + 0.2 * popularity", "0.95 * score / 9 + 0.05 * popularity"
    )
    assert_page_shows("docs/guides/pull-requests.md", feed, "check", "feed.by_id")


def test_one_word_of_the_prompt_is_shown_and_gives_no_verdict(feed):
    feed.edit("examples/feed/scoring.py", "Score how well", "Rate how well")
    result = feed.check(code=3)
    assert {suite["verdict"] for suite in result.json["suites"]} == {"no_verdict"}
    assert "+ Rate how well" in result.stderr


def test_faults_tell_the_three_variants_apart(feed):
    faults = {
        suite["name"]: suite["faults"] for suite in feed.harness("faults", "feed", "--json").json["suites"]
    }
    assert faults["feed.positional"]["reorder"]["silent"] > 0
    assert faults["feed.positional"]["drop_item"]["silent"] > 0
    assert faults["feed.guarded"]["reorder"]["silent"] > 0
    assert faults["feed.by_id"]["reorder"] == {"handled": 10, "loud": 0, "silent": 0, "propagated": 0}


@pytest.mark.parametrize(
    ("variant", "findings"),
    [
        ("healthy", set()),
        ("truncation", {"tool_output_truncated"}),
        ("retry_loop", {"tool_loop"}),
        ("bad_argument", {"tool_schema_mismatch"}),
        ("untrimmed_history", {"context_growth"}),
    ],
)
def test_each_broken_agent_has_its_own_finding(variant, findings):
    """The gate holds the examples to these baselines."""
    [row] = read_baseline(Project.at(REPOSITORY), f"billing.{variant}").rows
    assert FOUR & set(row.findings) == findings


@pytest.mark.parametrize(("variant", "readers"), [("positional", 8), ("by_id", 0)])
def test_the_feeds_baselines_name_the_readers_with_a_miscounted_batch(variant, readers):
    rows = read_baseline(Project.at(REPOSITORY), f"feed.{variant}").rows
    miscounted = {row.id for row in rows if any(map(miscounts, row.recordings))}
    assert {row.id for row in rows if "count_mismatch" in row.findings} == miscounted
    assert len(miscounted) == readers


def miscounts(recording):
    [path] = REPOSITORY.glob(f"cassettes/feed/{recording.partition(':')[0]}*.json")
    found = Cassettes(Project.at(REPOSITORY)).store("feed").find(path.stem)
    reply = found.recording.takes[0].data["choices"][0]["message"]["content"]
    headlines = json.loads(found.request().body)["messages"][-1]["content"].count("\n- ")
    return len(json.loads(reply).get("scores", ())) != headlines


def test_no_example_app_imports_harness():
    apps = [path for path in REPOSITORY.glob("examples/*/*.py") if not path.name.startswith("test_")]
    assert apps
    assert not [path for path in apps if "harness" in path.read_text(encoding="utf-8")]
