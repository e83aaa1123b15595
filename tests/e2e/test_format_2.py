"""A project in stored format 2 opens with no step by the user."""

import shutil
from pathlib import Path

import pytest

from tests.e2e.test_format_1 import read, verdicts

ORIGINAL = Path(__file__).parents[1] / "format_2"
SAME = {"desk": "same", "relayed": "same"}
KEYS = {
    "OPENAI_API_KEY": "another-key-0123456789",
    "DESK_PASSWORD": "another-password-0123",
    "CATALOGUE_API_KEY": "another-catalogue-0123456789",
}


@pytest.fixture
def old(project):
    shutil.copytree(ORIGINAL, project.root, dirs_exist_ok=True)
    # Nothing listens on the recorded port. Whatever goes live comes to our provider in its place.
    project.env["HTTP_PROXY"] = project.provider.url
    return project


@pytest.mark.parametrize("keys", [{}, KEYS], ids=["no keys", "keys"])
def test_check_is_green(old, keys):
    old.env |= keys
    result = read(old, "check", "--json")
    assert verdicts(result) == SAME
    assert [test["outcome"] for test in result.json["tests"]] == ["passed"]
    assert result.json["warnings"] == []


def test_a_changed_prompt_is_a_miss_that_shows_the_recorded_one(old):
    old.edit("library.py", "and no longer", "or longer")
    said = old.check("relayed", code=3).text
    assert "and no longer" in said
    assert "or longer" in said


def test_the_commands_that_read_open_all_of_it(old):
    assert {"Goodbye."} <= {call["text"] for call in read(old, "calls", "desk", "--json").json}
    assert "Middlemarch" in read(old, "show", "desk", "ada").stdout
    read(old, "report", "relayed", "--staged", "--out", "stage.html")
    assert "let me see" in (old.root / "stage.html").read_text(encoding="utf-8")


def test_the_stage_is_accepted_and_prune_then_takes_nothing_that_the_gate_needs(old):
    old.accept("relayed")
    old.harness("prune")
    result = old.check()
    assert old.provider.heard == []
    assert verdicts(result) == SAME
    assert {case["output"] for case in result.json["suites"][1]["cases"]} == {"let me see: yes."}
