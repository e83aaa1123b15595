"""Cases that share a reply are one draw, and sharing never hides a fall."""

import random

import pytest

from benchmarks.decisions import UNEQUAL, Sharing, is_ranked_apart, run_shared
from harness.decide.decision import Paired, may_be_worse
from harness.decide.draws import draws_in
from harness.decide.until_clear import Referee
from harness.gate.comparison import compare
from harness.metrics.classification import micro_f1
from harness.report.metric_rows import MetricRow, decision_words
from harness.report.ranking import rank, ranking_layouts
from harness.suites.results.figures import fill_figures
from harness.suites.results.scorecard import MetricOptions, Row, Scorecard, Usage


def rows(uses, wrong=(), *, side, cases=40, verdict=None):
    """`uses` gives a case's recordings, in which `*` stands for the side, so that they are new."""
    made = []
    for n in range(cases):
        score = float(n not in wrong)
        row = Row(id=f"{n:03}", case="1", status="scored", scores={"m": score}, output=score)
        row.counts = {"m": [score, 0, 1 - score]}
        row.recordings = [name.replace("*", side) for name in uses(n)]
        if verdict:
            row.judge = Usage(recordings=[verdict(n, score).replace("*", side)])
            row.recordings += row.judge.recordings
        made.append(row)
    return made


def card(made, aggregate=None):
    options = MetricOptions(aggregate=aggregate and aggregate.__name__)
    scorecard = Scorecard(name="demo", source="", metrics={"m": options}, rows=made)
    fill_figures(scorecard, {"m": aggregate})
    return scorecard


def sides(uses, wrong, **options):
    return rows(uses, side="old", **options), rows(uses, wrong, side="new", **options)


def change(before, after, aggregate=None):
    return compare(card(before, aggregate), card(after, aggregate), {"m": aggregate}).metrics[0]


def five_prompts(n):
    return [f"prompt {n // 8} *"]


def own(n):
    return [f"own {n} *"]


@pytest.mark.parametrize("aggregate", [None, micro_f1])
@pytest.mark.parametrize(
    ("uses", "may_be_luck"),
    [
        (five_prompts, True),
        (lambda n: [f"prompt {n // 8} {'*' if n < 8 else ''}"], True),
        (lambda n: [f"prompt {n // 8}"], False),
        (lambda n: [*five_prompts(n), *own(n)], True),
        (lambda n: [*five_prompts(n), "plan *"], True),
        (lambda n: [f"link {n // 8} {n % 8 + step} *" for step in (0, 1)], True),
    ],
    ids=["all new", "one new", "by code", "a second call each", "a common plan", "five chains"],
)
def test_one_reply_of_five_that_flips_is_unclear(uses, may_be_luck, aggregate):
    found = change(*sides(uses, range(8)), aggregate)
    assert (found.decision, found.paired.n, found.paired.draws) == ("unclear", 40, 5)
    assert found.paired.unconfirmed != may_be_luck


@pytest.mark.parametrize("aggregate", [None, micro_f1])
@pytest.mark.parametrize(
    "uses",
    [
        lambda n: [*own(n), "embedding"],
        lambda n: [*own(n), "plan *"],
        lambda n: [*own(n), *["guard *"] * (n < 30)],
        lambda n: [*own(n), f"document {n % 2}"],
        lambda n: [*own(n), f"document {n} *", f"document {n + 1} *"],
        lambda n: [*own(n), *(f"document {d} *" for d in random.Random(n).sample(range(8), 2))],
        lambda n: [f"own {n}", "embedding", f"document {n % 3}"],
        lambda n: ["token"],
        lambda n: [],
        lambda n: ["batch *"] if n < 12 else own(n),
        five_prompts,
    ],
    ids=[
        *["an old common reply", "a new common reply", "one that most share", "old documents", "a chain"],
        *["new documents", "by code", "by code, with a token", "no calls", "one large draw", "five prompts"],
    ],
)
def test_a_collapse_is_worse_whatever_is_shared(uses, aggregate):
    assert change(*sides(uses, [n for n in range(40) if n % 10]), aggregate).decision == "worse"


@pytest.mark.parametrize("uses", [lambda n: ["empty prompt *"], lambda n: []], ids=["one prompt", "no call"])
def test_an_app_that_stops_sending_its_input_is_worse(uses):
    assert change(rows(own, side="old"), rows(uses, range(36), side="new")).decision == "worse"


@pytest.mark.parametrize("shared_side", [0, 1])
def test_sharing_counts_on_either_side(shared_side):
    before, after = (five_prompts if shared_side == side else own for side in (0, 1))
    assert change(rows(before, side="old"), rows(after, range(8), side="new")).paired.draws == 5


@pytest.mark.parametrize(
    ("uses", "wrong", "draws"),
    [
        (lambda n: ["plan *"], 40, 1),
        (lambda n: ["plan *", f"own {n}"], 40, 1),
        (lambda n: [f"prompt {n // 10} *"], 10, 4),
        (lambda n: ["batch *"] if n < 34 else own(n), 34, 7),
    ],
)
def test_a_fall_that_too_few_draws_cannot_confirm_is_flagged(uses, wrong, draws):
    before, after = sides(uses, range(wrong))
    fall, rise = change(before, after), change(after, before)
    assert (fall.decision, rise.decision, fall.paired.draws) == ("unclear", "unclear", draws)
    assert may_be_worse(fall.paired, fall.options)
    assert not may_be_worse(rise.paired, rise.options)


def test_a_verdict_on_a_changed_output_ties_no_cases_together():
    before, after = sides(own, range(40), verdict=lambda n, score: f"verdict {n % 2} {score}")
    assert change(before, after).paired.draws == 40
    for row in before:
        row.judge = None  # as an earlier release stored it
    assert change(before, after).paired.draws == 40


def test_a_new_verdict_on_the_same_output_is_a_draw():
    before, after = sides(lambda n: [f"own {n}"], range(8), verdict=lambda n, score: f"verdict {n // 8} *")
    for row in after:
        row.output = 1.0
    assert (change(before, after).decision, change(before, after).paired.draws) == ("unclear", 5)


@pytest.mark.parametrize(
    ("uses", "lost", "expected"),
    [(five_prompts, 8, (False, False)), (own, 8, (True, False)), (lambda n: ["plan *"], 40, (False, True))],
)
def test_coverage_counts_draws(uses, lost, expected):
    before, after = sides(uses, ())
    for row in after[:lost]:
        row.status, row.layer = "unscored", "parser"
    found = compare(card(before), card(after), {})
    assert (found.loses_coverage, found.may_lose_coverage) == expected


def stop(before, after):
    referee = Referee(before, "m", MetricOptions(), None)
    return next((n for n, row in enumerate(after, 1) if referee.is_clear_after(row)), None)


def test_a_run_does_not_stop_on_the_cases_of_one_reply():
    def uses(n):
        return [f"prompt {n // 20} *", *own(n)]

    before, after = sides(uses, range(20), cases=200)
    assert stop(before, after) is None
    for row in after[:20]:
        row.status = "unscored"
    assert stop(before, after) is None
    assert 160 < stop(*sides(uses, range(400), cases=400)) < 200


def test_what_would_settle_it_is_counted_in_draws():
    found = change(*sides(five_prompts, range(16)))
    assert found.needed.draws * 8 == pytest.approx(found.needed.cases, abs=8)
    assert MetricRow(found).verdict == "unclear"
    assert MetricRow(found).to_settle.startswith("Its 40 cases share replies, so they count as 5.")
    assert MetricRow(found).interval.endswith("(40 cases in 5 groups)")
    cases = 40 + found.needed.draws * 8
    assert change(*sides(five_prompts, range(cases * 2 // 5), cases=cases)).decision == "worse"


def test_moves_that_cancel_within_a_draw_are_still_moves():
    found = change(rows(five_prompts, [0], side="old"), rows(five_prompts, [1], side="new"))
    assert found.paired.low < 0 < found.paired.high
    assert found.paired.could_hide is None


def test_new_replies_on_which_no_case_moves_say_what_they_could_hide():
    before, after = sides(own, (), cases=20)
    found = change(before, after)
    assert (1 - found.paired.could_hide) ** 20 == pytest.approx(0.04)
    assert (found.decision, -found.paired.low, found.paired.high) == ("same", *[found.paired.could_hide] * 2)
    words = decision_words(compare(card(before), card(after), {}), 20)
    assert words.endswith("No case moved, but 20 cases could hide a move of up to 14.9 pts.")
    assert change(*sides(five_prompts, ())).paired.could_hide > 0.45


def test_a_replay_hides_nothing_and_a_reply_that_came_back_the_same_may():
    before, after = rows(own, side="old"), rows(own, side="old")
    assert change(before, after).paired == Paired(n=40, delta=0, low=0, high=0)
    after[0].seconds = 1.5
    assert change(before, after).paired.could_hide


def test_a_ranking_counts_draws():
    def ranked(uses):
        top, other = sides(uses, range(8))
        return rank({"top": card(top), "other": card(other)})

    shared, apart = ranked(five_prompts), ranked(own)
    assert (shared.places[1].decision, apart.places[1].decision) == ("unclear", "worse")
    assert shared.places[0].interval[0] < 0.6 < 0.9 < apart.places[0].interval[0]
    assert "(5 groups)" in "\n".join(ranking_layouts.terminal_lines(shared))
    assert ranking_layouts.as_json(shared)["rows"][1]["draws"] == 5


def test_lost_coverage_must_stand_out_among_all_the_sides_of_a_ranking():
    top, other = sides(own, ())
    for row in other[:7]:
        row.status = "unscored"
    two = {"top": card(top), "other": card(other)}
    assert rank(two).places[-1].loses_coverage
    assert not rank(two | dict.fromkeys("abc", card(top))).places[-1].loses_coverage


@pytest.mark.parametrize("seed", range(30))
def test_every_case_is_in_one_draw(seed):
    generator = random.Random(seed)
    names = [f"{n} {'*' * (n % 2)}" for n in range(generator.randint(3, 60))]
    pairs = zip(*sides(lambda n: generator.sample(names, generator.randint(0, 3)), ()), strict=True)
    assert sorted(place for draw in draws_in(list(pairs)) for place in draw) == list(range(40))


@pytest.mark.parametrize(
    "sharing",
    [Sharing("equal", (8,) * 5), Sharing("unequal", UNEQUAL, "graded", "own")],
    ids=lambda s: s.name,
)
def test_with_no_true_change_at_most_one_run_in_twenty_says_better_or_worse(sharing):
    outcomes = [run_shared(sharing, seed) for seed in range(100)]
    assert sum(each.at_once in ("better", "worse") for each in outcomes) <= 5
    assert sum(each.until_clear in ("better", "worse") for each in outcomes) <= 5
    assert sum(is_ranked_apart(sharing, seed) for seed in range(100)) <= 5
