"""One edit is one group of misses, across all suites and marked tests, and each failure shows its own."""

import re

from harness.gate.receipt import Receipt
from harness.imports.vcr_import import import_cassettes
from harness.report import html, markdown
from harness.settings import Project
from harness.store.cassettes import Cassettes

IGNORE = 'ignore_fields = ["max_tokens"]'


def groups_in(text):
    return re.findall(r"(\d+) requests? ha(?:s|ve) no recording", text)


def test_moved_tests_that_miss_on_one_field_are_one_group_and_its_line_mends_them(project):
    project.provider.answer = lambda heard: "yes"
    tests = """
import httpx, os, pytest

@pytest.fixture
def vcr_config():
    return {"filter_headers": ["anthropic-version", "x-team"]}

def ask(text, most):
    body = {"model": "claude-haiku-4-5", "max_tokens": most, "messages": [{"role": "user", "content": text}]}
    headers = {"anthropic-version": "2023-06-01", "x-team": "blue"}
    httpx.post(os.environ["OPENAI_BASE_URL"] + "/messages", json=body, headers=headers, verify=False)
"""
    for n in range(8):
        tests += f"\n@pytest.mark.vcr\ndef test_{n}():\n    ask('question {n}', {n // 3 + 1}00)\n"
    project.write("tests/test_it.py", tests)
    project.turn_on("recording")
    project.pytest("--record-mode=once")
    for path in (project.root / "tests/cassettes/test_it").iterdir():
        import_cassettes([path], Cassettes(Project.at(project.root)), path.stem)
    project.write("tests/test_it.py", tests.replace("mark.vcr", "mark.replay").replace("00)", "50)"))

    failures, _, summary = project.pytest(code=3).stdout.partition("= harness =")
    assert groups_in(summary) == ["8"]
    assert summary.count(IGNORE) == 1
    assert "header" not in failures + summary
    shown = re.findall(r"_ test_(\d) _.*\n.*\n\n  max_tokens\n  - (\d+)\n  \+ (\d+)", failures)
    assert shown == [(str(n), f"{n // 3 + 1}00", f"{n // 3 + 1}50") for n in range(8)]

    project.settings(IGNORE)
    project.pytest()
    assert len(project.provider.heard) == 8


ACROSS = """
import harness, pytest
from app import *

CASES = [harness.Case(id=name, input=name) for name in "ab"]
MOST = int(os.environ.get("MOST", 10))

@harness.suite(cases=CASES, variants={"x": {}, "y": {}})
def first(case):
    return ask(case.input, max_tokens=MOST)

@harness.suite(cases=CASES)
def second(case):
    return ask(case.input * 2, max_tokens=MOST * 2)

@pytest.mark.replay
def test_marked():
    ask(os.environ.get("ASKED", "old words"), max_tokens=MOST * 3)
"""


def test_an_edit_is_told_once_across_suites_and_marked_tests(project):
    project.write("tests/test_it.py", ACROSS)
    project.prepare()

    result = project.pytest(code=3, env={"MOST": "11", "ASKED": "new words"})
    failures, _, summary = result.stdout.partition("= harness =")
    assert groups_in(summary) == ["5"]
    assert summary.count(IGNORE) == 1
    assert re.search(r"1 of them also differs \(.*test_marked\):\s+messages\S+\s+- old words", summary)
    assert failures.count("  max_tokens\n") == 7
    assert "harness rebuild first" in summary
    assert "harness rebuild second" in summary
    receipt = Receipt.model_validate(project.receipt())
    assert markdown.render(receipt).count(IGNORE) == 1
    assert "1 of them also differs" in markdown.render(receipt)
    assert "ignore_fields = [&#34;max_tokens&#34;]" in html.render(receipt)

    project.edit("app.py", "in one word", "in one phrase")
    said = project.harness("check", code=3).text
    assert groups_in(said) == ["5"]
    assert said.count("+ Answer in one phrase.") == 1
    assert "ignore_fields" not in said
