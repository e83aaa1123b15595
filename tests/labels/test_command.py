"""`harness label`, in a user's project."""

import json

import pytest

from tests.support.labelled import with_judge
from tests.support.project import KEY

FOLDER = "fixtures/demo.labels"


def label(project, case, score, *more, suite="demo", **options):
    return project.harness("label", suite, case, "--metric", "kind", "--score", str(score), *more, **options)


def agreement(project, **options):
    return project.check(**options).suite["metrics"]["kind"]["agreement"]


def test_labels_give_agreement_and_change_nothing_else(project):
    with_judge(project)
    project.commit()
    gate = ("--base", "HEAD", "--fail-on", "worse")
    before, stored = project.check(*gate).suite, project.files("baselines") | project.files("cassettes")
    heard = len(project.provider.heard)
    at_once = [
        project.start("harness", "label", "demo", case, "--metric", "kind", "--score", score, f"--{by}=one")
        for case, score, by in zip("abc", "110", ("by", "by-model", "by"), strict=True)
    ]
    assert [(bool(process.communicate()[0]), process.returncode) for process in at_once] == [(True, 0)] * 3
    said = label(project, "b", 0, "--by-model", "big-1").stdout
    assert "It replaces 1, by a model (one)." in said
    assert "a model's does not replace" in label(project, "a", 0, "--by-model", "big-1", code=2).stderr
    assert "2 of 3 labels (1 model-labelled), kappa 0.40" in said

    after = project.check(*gate).suite
    found = after["metrics"]["kind"].pop("agreement")
    assert (found["n"], found["kappa"], found["disagree"]) == (3, 0.4, ["b"])
    assert after["metrics"]["kind"].pop("label_next") == ["d"]
    del before["metrics"]["kind"]["label_next"]
    assert after == before
    assert project.files("baselines") | project.files("cassettes") == stored
    assert (len(project.files(FOLDER)), len(project.provider.heard)) == (3, heard)
    shown = project.harness("show", "demo", "b").stdout
    assert "label for kind: 0, by a model (big-1); they disagree" in shown
    assert "kappa 0.40" in shown


def test_a_label_follows_its_output_away_and_back(project):
    with_judge(project, "return ask(case.input) * 5000", options="samples=2")
    assert "the mean of these 2 samples" in label(project, "a", 1).stdout
    project.edit("tests/test_demo.py", "5000", "5001")
    found = agreement(project, code=None)
    assert (found["n"], found["kappa"], found["outdated"]) == (0, None, ["a"])
    project.edit("tests/test_demo.py", "5001", "5000")
    assert agreement(project)["n"] == 1


def test_an_output_that_the_judge_has_not_seen_can_be_labelled(project):
    with_judge(project)
    project.edit("tests/test_demo.py", "ask(case.input)", "ask(case.input) + '!'")
    assert "Not counted until the metric has a score: a" in label(project, "a", 0).stdout
    assert "not the one labelled" not in label(project, "b", 1).stdout  # a's is not for the baseline's
    project.record_once()
    assert agreement(project, code=1)["disagree"] == ["a"]


def test_a_staged_output_is_labelled_with_staged(project):
    with_judge(project)
    project.edit("tests/test_demo.py", "ask(case.input)", "ask(case.input + ' again')")
    project.harness("rebuild", "demo")
    assert "add --staged" in label(project, "a", 0, code=3).stderr
    assert "A AGAIN" in label(project, "a", 0, "--staged").stdout
    project.accept("demo")
    assert agreement(project)["disagree"] == ["a"]


def test_variants_share_a_label_where_they_share_the_output(project):
    variants = 'variants={"x": {"end": ""}, "y": {"end": "!"}}'
    body = "return ask(case.input) + end * (case.id == 'b')"
    with_judge(project, body, options=variants, head="def demo(case, end)")
    label(project, "a", 1)
    assert "Name the one that you read: demo.x, demo.y." in label(project, "b", 1, code=2).stderr
    label(project, "b", 1, suite="demo.y")
    assert [suite["metrics"]["kind"]["agreement"]["n"] for suite in project.check().json["suites"]] == [1, 2]


def test_mistakes_are_named_and_keep_nothing(project):
    with_judge(project, "return ask(case.input) if case.id != 'd' else 1 / 0")
    download = {"case": "a", "metric": "kind", "score": 1, "seen": "0" * 16}
    project.write("other.json", json.dumps({"harness_labels": 1, "suites": {"demo": [download], "..": []}}))
    mistakes = {
        "demo a --metric kind --score nan": "not a finite number",
        "demo a --metric kind": "Give SUITE CASE",
        "demo a --metric kind --score 4": "add --any-scale",
        "demo a --metric knid --score 1": "It has: correct, kind.",
        "demo z --metric kind --score 1": "demo has no case 'z'",
        "demo d --metric kind --score 1": "has no output to label",
        "dmeo a --metric kind --score 1": "Did you mean demo?",
        f"demo a --metric kind --score 1 --by {KEY}": "holds a secret",
        "--from app.py": "not a file of labels",
        "--from other.json": "no suite here",
    }
    for words, said in mistakes.items():
        assert said in project.harness("label", *words.split(), code=2, env=project.keys).stderr
    assert not (project.root / FOLDER).exists()


@pytest.mark.parametrize("other", ["b", "a"])
def test_branches_conflict_only_over_one_output_and_the_gate_holds(project, other):
    with_judge(project)
    project.commit()
    project.git("checkout", "-b", "theirs")
    label(project, other, 0)
    project.commit()
    project.git("checkout", "main")
    label(project, "a", 1)
    project.commit()
    assert project.git("merge", "theirs", "-m", "merge").code == (other == "a")
    if other == "a":
        [name] = project.files(FOLDER)
        said = project.harness("check", "--markdown", "summary.md").stdout
        assert f"DAMAGED LABEL: {name}, line 4: a merge left a conflict" in said
        assert name in (project.root / "summary.md").read_text(encoding="utf-8")
        label(project, "a", 1)
    suite = project.check().suite
    assert (suite["damaged_labels"], suite["metrics"]["kind"]["agreement"]["n"]) == ([], len({"a", other}))


def test_a_rule_that_hides_labels_from_git_is_named(project):
    with_judge(project)
    project.commit()
    project.write(".gitignore", "*.labels\n")
    assert "git ignores labels by the rule *.labels" in label(project, "a", 1).stdout
