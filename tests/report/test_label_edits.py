"""An edited case: which part it was, and the label before and after."""

import json

import pytest

from harness.gate.comparison import compare
from harness.suites.case import Case
from harness.suites.origins.parts import LONGEST_LABEL, note_parts
from harness.suites.suite import identified
from tests.support.receipts import card, row

CASE = {"id": "a", "input": "Charged twice", "expected": "sales"}


def row_of(scrubbed=lambda label: label, **fields):
    case, digest = identified(Case(**CASE | fields), "here")
    made = row(case.id, case=digest, tags=case.tags)
    note_parts(made, case, scrubbed)
    return made


def change_between(before, after):
    [change] = compare(card("demo", [before]), card("demo", [after]), {}).cases
    return change


@pytest.mark.parametrize(
    ("fields", "parts", "words"),
    [
        ({"expected": "billing"}, ["label"], 'the expected value was edited from "sales" to "billing"'),
        ({"expected": None}, ["label"], 'the expected value was edited from "sales" to null'),
        ({"expected": "x" * 70}, ["label"], f'the expected value was edited from "sales" to "{"x" * 59}…'),
        ({"input": "Hi"}, ["input"], "the input was edited"),
        ({"tags": ["hard"]}, ["tags"], "the tags were edited"),
        ({"extra": {"note": 1}}, ["extra"], "the other columns were edited"),
        (
            {"expected": 4, "input": "Hi"},
            ["label", "input"],
            'the expected value was edited from "sales" to 4, and the input too',
        ),
    ],
)
def test_an_edit_names_its_parts(fields, parts, words):
    change = change_between(row_of(), row_of(**fields))
    assert (change.edit.parts, change.words) == (parts, words)


def test_a_label_is_seen_to_be_edited_where_scrubbing_leaves_both_alike():
    before, after = (row_of(lambda _: "[private]", expected=label) for label in ("a@b.c", "d@e.f"))
    assert change_between(before, after).edit.parts == ["label"]


def test_a_long_label_is_cut_and_an_edit_past_the_cut_is_still_seen():
    before, after = (row_of(expected="x" * 5000 + end, input=end) for end in "12")
    assert len(after.expected) < LONGEST_LABEL + 50
    assert change_between(before, after).edit.parts == ["label", "input"]


def test_long_labels_are_quoted_where_they_part():
    before, after = (row_of(expected=f"{'word ' * 50}in {days} days") for days in (30, 14))
    old, new = change_between(before, after).words.split(" to ")
    assert old.endswith('in 30 days"')
    assert new.endswith('in 14 days"')


def test_a_row_that_holds_no_parts_claims_none():
    change = change_between(row("a"), row_of())
    assert (change.edit.parts, change.words) == ([], "the case was edited")


def edits(project, side=lambda suite: suite):
    cases = side(project.receipt()["suites"][0])["comparison"]["cases"]
    return {case["id"]: case["edit"] for case in cases}


def test_the_baseline_keeps_the_label_without_private_text_and_needs_no_git(project):
    project.settings("redact = ['[a-z]+@example.com']")
    project.cases({"id": "a", "input": "a", "expected": "Ask ann@example.com"})
    project.suite()
    project.prepare()
    project.cases("a")
    project.check(code=1)
    assert edits(project)["a"]["old_label"].startswith("Ask ")
    assert not any(
        b"ann@" in content for content in (project.files("baselines") | project.files(".harness")).values()
    )


def test_a_baseline_that_holds_no_labels_stays_green_and_gets_them_from_git(project):
    project.suite()
    project.prepare()
    for path in project.root.glob("baselines/demo/cases/*.json"):
        fields = json.loads(path.read_text())
        del fields["expected"], fields["input_digest"]
        path.write_text(json.dumps(fields, indent=1) + "\n")
    project.commit()
    project.check()
    project.git("switch", "-c", "relabel")
    for label in ("not the baseline's", "Z"):
        project.cases({"id": "a", "input": "a", "expected": label}, "b")
        project.commit()
    wanted = {"a": {"parts": ["label"], "old_label": "A", "new_label": "Z"}}
    project.check(code=1)
    assert edits(project) == wanted
    project.accept()
    project.check("--base", "main")
    assert edits(project, lambda suite: suite["base"]) == wanted


def test_a_label_holds_no_credential_and_a_new_rule_takes_private_text_out(project):
    label = f"never say {project.keys['OPENAI_API_KEY']} to Jane"
    project.cases({"id": "a", "input": "a", "expected": label})
    project.suite()
    project.settle()
    [held] = project.files("baselines/demo/cases").values()
    assert b"to Jane" in held
    assert b"0123456789abcdef" not in held
    assert "nothing to accept" in project.accept(env=project.keys).stdout

    project.settings("redact = ['Jane']")
    project.check()
    assert "Jane" not in str(project.receipt())
    project.accept()
    assert b"Jane" not in b"".join(project.files("baselines").values())
