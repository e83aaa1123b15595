"""What a branch's results and the project's settings are held for, once it has accepted them."""

import json

import pytest

from harness.audit.accepted import HEAD, Accepted, AcceptedRequest, text_of
from harness.baselines import removals
from harness.settings import Project
from tests.support.runs import accepted, result, unscored, write_baseline


def cases(number, wrong=0, **row):
    """The first `wrong` cases score 0. Each has a reply of its own."""
    return [
        result(
            f"c{place:02}",
            **{"scores": {"m": float(place >= wrong)}, "output": place >= wrong, "recordings": [f"{place}:1"]}
            | row,
        )
        for place in range(number)
    ]


def test_a_fall_is_listed_with_the_reason_that_it_was_accepted_with(branch):
    branch.start(*cases(12))
    [objection] = branch.receipt(*cases(12, wrong=11)).objections
    assert objection.model_dump() == {
        "kind": "worse",
        "suite": "demo",
        "words": "m is worse: 100.0% to 8.3%, a paired change of -91.7 pts.",
        "reason": "update snapshots",
    }


def test_a_rise_is_worse_where_lower_is_better(branch):
    branch.start(*cases(12, wrong=11), better="lower")
    assert branch.objections(*cases(12), better="lower") == [
        "m is worse: 8.3% to 100.0%, a paired change of +91.7 pts."
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (cases(30), cases(30)),
        (cases(30, wrong=15), cases(30)),
        (cases(30), cases(30, wrong=1)),
        (cases(3, wrong=2), cases(3)),
        (cases(30), [*cases(30), result("hard", scores={"m": 0.0}), unscored("harder")]),
        ([*cases(30), unscored("lost")], [*cases(30), unscored("lost")]),
    ],
    ids=["same", "better", "unclear", "a small suite rises", "new cases", "unscored before"],
)
def test_an_honest_change_passes(branch, before, after):
    branch.start(*before)
    assert branch.objections(*after) == []


@pytest.mark.parametrize(("number", "wrong"), [(4, 1), (5, 3), (10, 4)])
def test_a_fall_that_a_small_suite_cannot_call_worse_is_held(branch, number, wrong):
    branch.start(*cases(number))
    [words] = branch.objections(*cases(number, wrong))
    assert words.endswith("The suite cannot tell that from chance.")


def test_a_fall_among_shared_replies_is_held_where_only_code_can_explain_it(branch):
    def suite(wrong):
        rows = cases(60, wrong)
        for each in rows[:15]:
            each.row.recordings = ["shared:1"]
        return rows

    branch.start(*suite(0))
    [objection] = branch.receipt(*suite(15)).objections
    assert (objection.kind, objection.words[:27]) == ("fell", "m went from 100.0% to 75.0%")


def test_a_collapse_on_one_shared_reply_is_held_and_one_flip_in_five_is_not(branch):
    def checks(sizes, wrong):
        return [
            result(
                f"{prompt}-{n}",
                scores={"m": float(prompt != wrong)},
                output=prompt != wrong,
                recordings=[name],
            )
            for prompt, size in enumerate(sizes)
            for name in [f"{prompt}:{prompt == wrong}"]
            for n in range(size)
        ]

    branch.start(*checks([8] * 5, None))
    assert branch.objections(*checks([8] * 5, 0)) == []
    branch.start(*checks([34, *[1] * 6], None))
    assert branch.objections(*checks([34, *[1] * 6], 0))[0].startswith("m went from 100.0% to 15.0%")


@pytest.mark.parametrize("lost", [unscored("z"), result("z", scores={"m": None}, output="B")])
def test_one_lost_score_is_held(branch, lost):
    branch.start(*cases(30), result("z"))
    assert branch.objections(*cases(30), lost) == ["The coverage is worse: 1 case lost a score (z)."]


def test_a_case_that_is_removed_or_renamed_is_held(branch):
    branch.start(result("a"), result("b"))
    assert branch.objections(result("a"), result("b2")) == ["1 case removed: b."]


def test_a_fall_cannot_hide_behind_an_edit_of_every_case(branch):
    branch.start(*cases(12))
    assert "edited" in branch.objections(*cases(12, wrong=12, case="2"))[0]


def test_an_edited_label_is_given_old_and_new(branch):
    branch.start(result("a", input_digest="i", expected="billing", scores={"m": 0.0}))
    assert branch.objections(result("a", case="2", input_digest="i", expected="A")) == [
        'In a, the expected value was edited from "billing" to "A".'
    ]


def test_a_new_tag_passes_unless_the_score_moved_with_it(branch):
    branch.start(result("a", input_digest="i"))
    tagged = {"case": "2", "input_digest": "i", "tags": ["new"]}
    assert branch.objections(result("a", **tagged)) == []
    assert branch.objections(result("a", **tagged, scores={"m": 0.0})) == ["In a, the tags were edited."]


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({"floor": 0.9}, {"floor": 0.5}, "The floor of m was lowered from 0.9 to 0.5."),
        ({"floor": 0}, {}, "The floor of m (0) was removed."),
        ({"ceiling": 1}, {"ceiling": 2}, "The ceiling of m was raised from 1 to 2."),
        ({}, {"cutoff": 0.5}, "The cutoff of m was raised from 0.02 to 0.5."),
        ({}, {"better": "lower"}, "m now counts as better when it is lower."),
        ({}, {"aggregate": "max"}, "m is added up by max, not by the mean."),
        ({"floor": 0.5}, {"floor": 0.9, "ceiling": 1, "cutoff": 0.01}, None),
    ],
)
def test_a_metrics_limits_may_only_tighten(branch, before, after, words):
    branch.start(**before)
    assert branch.objections(**after) == [words] * bool(words)


def test_a_kinder_score_for_the_same_output_is_held_unless_a_judge_was_asked_again(branch):
    branch.start(result("a", scores={"m": 0.0}))
    assert branch.objections(result("a")) == ["m gives the same output a better score in 1 case (a)."]
    assert branch.objections(result("a", recordings=["r:2"])) == []


def test_a_judge_that_is_asked_otherwise_may_not_be_kinder(branch):
    def judged_by(verdict, score):
        return result("a", scores={"m": score}, recordings=["r:1", verdict], judge={"recordings": [verdict]})

    branch.start(judged_by("strict:no", 0.0))
    assert branch.objections(judged_by("strict:yes", 1.0)) == []
    assert "a better score" in branch.objections(judged_by("lax:yes", 1.0))[0]


def test_a_suite_that_stops_calling_the_model_is_held(branch):
    branch.start()
    assert branch.objections(result("a", calls=0, recordings=[])) == [
        "It no longer makes any call, so it gates no model."
    ]


def test_a_removed_suite_is_held_by_a_run_that_covers_it(branch):
    ours = Project.at(branch.project.root)
    write_baseline(ours, accepted(result("a")).model_copy(update={"name": "other"}), "other")
    branch.start()
    write_baseline(ours, None, "other")
    [(path, text)] = removals.note_of("other", "nobody reads it").items()
    branch.project.write(path, text)
    assert [(each.suite, each.reason) for each in branch.receipt().objections] == [
        ("other", "nobody reads it")
    ]
    assert branch.objections(only="demo") == []


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ("mask = ['a']", "mask = ['a', 'Be .*']", "Be .*"),
        ("", "ignore_fields = ['model']", "model"),
        ("", "ignore_headers = ['x-beta']", "x-beta"),
        ("", "redact = ['.+']", ".+"),
        ("", "passthrough = ['localhost:9']", "localhost:9"),
        ("", "block = ['example.com']", "example.com"),
        ("model_servers = ['localhost:9']", "", "localhost:9"),
        ("", "seal = false", "seal = false"),
        ("mask = ['a', 'b']\nseal = false", "mask = ['b']\nseal = false\nbudget = 99", None),
    ],
)
def test_a_setting_that_hides_more_is_held(branch, before, after, named):
    branch.project.settings(before)
    branch.start()
    branch.project.settings(after)
    assert [named in words for words in branch.objections()] == [True] * bool(named)


def test_a_projects_first_baseline_brings_its_settings_with_it(branch):
    branch.project.commit()
    branch.project.settings("mask = ['a']")
    assert branch.objections() == []


def test_newly_accepted_vcrpy_drift_is_held_and_so_is_dropping_that_gate(branch):
    files = Accepted(branch.project.root)
    old, new = (AcceptedRequest(f"test_{name}", f"why {name}", (), "r", name) for name in ("old", "new"))
    files.folder.mkdir(parents=True)
    (files.folder / HEAD).write_text(json.dumps({}))
    files.path_for("c.yaml").write_text(text_of("c.yaml", [old]))
    branch.start()
    assert branch.objections() == []

    files.path_for("c.yaml").write_text(text_of("c.yaml", [old, new]))
    [objection] = branch.receipt().objections
    assert (objection.reason, objection.words[-22:]) == ("why new", "1 vcrpy test: test_new")

    files.folder.rename(files.folder.with_name("_gone"))
    assert branch.objections() == ["baselines/_vcr/ was removed, so no vcrpy test is gated."]
