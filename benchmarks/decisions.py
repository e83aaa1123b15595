"""How often a decision is wrong, and how soon `--until-clear` stops. `make simulate` prints the table.

Each run draws a suite, a baseline and a rebuild, and puts them through the product's own comparison.
"""

import argparse
import random
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean, median, quantiles
from typing import NamedTuple

from harness.decide.decision import may_be_worse
from harness.decide.until_clear import Referee
from harness.gate.comparison import compare
from harness.metrics.classification import micro_f1
from harness.report.ranking import rank
from harness.suites.results.figures import fill_figures
from harness.suites.results.scorecard import MetricOptions, Row, Scorecard

MEAN_CHANCE = 0.8


class Scenario(NamedTuple):
    metric: str
    cases: int
    samples: int = 1
    drop: float = 0.0  # in the chance of a right answer, or in the mean grade
    alike: bool = False  # every case has the same chance, so that pairing them gains nothing


class Sharing(NamedTuple):
    """A suite whose cases share replies. The cases of a group are right or wrong together."""

    name: str
    groups: tuple[int, ...]  # the cases of each
    metric: str = "pass or fail"
    # What else a case gets: its "own" reply, a "common" one, three "documents", or the "next" group's reply.
    # Only the last has a part in its score.
    besides: str = ""
    drop: float = 0.0


class Outcome(NamedTuple):
    at_once: str
    until_clear: str
    asked: int
    unconfirmed: bool  # it is not called worse, and yet does not pass


NO_CHANGE = [
    Scenario("pass or fail", 10),
    Scenario("pass or fail", 40),
    Scenario("pass or fail", 200),
    Scenario("pass or fail", 40, samples=3),
    Scenario("graded", 10),
    Scenario("graded", 40),
    Scenario("graded", 200),
    Scenario("F1", 40),
    Scenario("F1", 200),
]
A_DROP = [
    Scenario("pass or fail", 200, drop=0.3),
    Scenario("pass or fail, all cases alike", 200, drop=0.3, alike=True),
    Scenario("pass or fail", 200, samples=3, drop=0.3),
    Scenario("graded", 200, drop=0.3),
    Scenario("F1", 200, drop=0.3),
    Scenario("pass or fail", 200, drop=0.1),
]
UNEQUAL = (16, 8, 6, 4, 2, 2, 1, 1)
SHARED = [
    Sharing("5 of 8 cases", (8,) * 5),
    Sharing("5 of 8 cases", (8,) * 5, "graded"),
    Sharing("5 of 8 cases", (8,) * 5, "F1"),
    Sharing("5 of 8 cases", (8,) * 5, "coverage"),
    Sharing("40 of 5 cases", (5,) * 40),
    Sharing("40 of 5 cases", (5,) * 40, "graded"),
    Sharing("40 of 5 cases", (5,) * 40, "F1"),
    Sharing("40 of 5 cases", (5,) * 40, "coverage"),
    Sharing("8, of 1 to 16 cases", UNEQUAL),
    Sharing("8, of 1 to 16 cases", UNEQUAL, "graded"),
    Sharing("8, of 1 to 16 cases", UNEQUAL, "F1"),
    Sharing("8, of 1 to 16 cases, and one for each case", UNEQUAL, besides="own"),
    Sharing("One of 80 cases, and 20 of one", (80,) + (1,) * 20),
    Sharing("One of 80 cases, and 20 of one", (80,) + (1,) * 20, "F1"),
    Sharing("4 of 10 cases, and 60 of one", (10,) * 4 + (1,) * 60),
    Sharing("4 of 10 cases, and 60 of one", (10,) * 4 + (1,) * 60, "F1"),
    Sharing("40 of one case, and one common to all", (1,) * 40, besides="common"),
    Sharing("40 of one case, and 3 of 30 documents each", (1,) * 40, besides="documents"),
    Sharing("A chain of 40, each case on two neighbours", (1,) * 40, besides="next"),
    Sharing("A chain of 200, each case on two neighbours", (1,) * 200, besides="next"),
]
SHARED_DROP = [
    Sharing("5 of 8 cases", (8,) * 5, drop=0.7),
    Sharing("8, of 1 to 16 cases", UNEQUAL, drop=0.7),
    Sharing("4 of 10 cases, and 60 of one", (10,) * 4 + (1,) * 60, drop=0.7),
    Sharing("40 of one case, and one common to all", (1,) * 40, besides="common", drop=0.7),
    Sharing("40 of one case, and 3 of 30 documents each", (1,) * 40, besides="documents", drop=0.7),
    Sharing("A chain of 40, each case on two neighbours", (1,) * 40, besides="next", drop=0.7),
]


def row(number, chance, scenario, generator):
    """One case, whose model is right with this chance or gets about this grade."""
    counts = {}
    if scenario.metric == "graded":
        scores = [
            generator.betavariate(0.1 + 4 * chance, 0.1 + 4 * (1 - chance)) for _ in range(scenario.samples)
        ]
    else:
        scores = [float(generator.random() < chance) for _ in range(scenario.samples)]
    if scenario.metric == "F1":  # every other case is a positive one
        right = fmean(scores)
        counts = {"m": [right, 0, 1 - right] if number % 2 else [0, 1 - right, 0]}
    fields = {"scores": {"m": fmean(scores)}, "counts": counts, "recordings": [str(generator.random())]}
    return Row(id=str(number), case="case", status="scored", **fields)


def run(scenario, seed):
    generator = random.Random(f"{scenario} {seed}")
    chances = chances_of(scenario.cases, generator)
    chances = [MEAN_CHANCE] * scenario.cases if scenario.alike else chances
    before, after = (
        [row(number, chance * kept, scenario, generator) for number, chance in enumerate(chances)]
        for kept in (1, 1 - scenario.drop / MEAN_CHANCE)
    )
    return outcome(before, after, scenario.metric)


def chances_of(replies, generator):
    """Most are easy and some are hard, as in a real suite."""
    return [generator.betavariate(2 * MEAN_CHANCE, 2 * (1 - MEAN_CHANCE)) for _ in range(replies)]


def shared_sides(sharing, seed, sides):
    """Return the rows of several runs of one suite. Each has new replies, and all but the first the drop."""
    generator = random.Random(f"{sharing} {seed}")
    chances = chances_of(len(sharing.groups), generator)
    cases = [group for group, size in enumerate(sharing.groups) for _ in range(size)]
    generator.shuffle(cases)
    documents = [generator.sample(range(30), 3) for _ in cases]
    scenario = Scenario(sharing.metric, len(cases))

    def side(name, kept):
        replies = [row(group, chance * kept, scenario, generator) for group, chance in enumerate(chances)]
        rows = []
        for number, group in enumerate(cases):
            others = {"own": [f"own {number}"], "common": ["plan"], "documents": documents[number]}
            recordings = [f"{other}:{name}" for other in others.get(sharing.besides, [])]
            fields = {"id": str(number), "recordings": [*replies[group].recordings, *recordings]}
            if sharing.besides == "next":
                neighbour = replies[(group + 1) % len(replies)]
                fields["recordings"] += neighbour.recordings
                fields["scores"] = {"m": replies[group].scores["m"] * neighbour.scores["m"]}
            if sharing.metric == "coverage" and not replies[group].scores["m"]:
                fields |= {"status": "unscored", "layer": "parser", "scores": {"m": None}}
            rows.append(replies[group].model_copy(update=fields))
        return rows

    return [side(0, 1), *(side(name, 1 - sharing.drop / MEAN_CHANCE) for name in range(1, sides))]


def run_shared(sharing, seed):
    return outcome(*shared_sides(sharing, seed, 2), sharing.metric)


def is_ranked_apart(sharing, seed):
    """Return whether a ranking of three variants calls any of them better or worse than its top one."""
    sides = {str(n): card(rows, sharing.metric) for n, rows in enumerate(shared_sides(sharing, seed, 3))}
    return any(place.decision in ("better", "worse") for place in rank(sides).places)


def card(rows, metric, *, is_whole=True):
    options = MetricOptions(aggregate="micro_f1" if metric == "F1" else None)
    made = Scorecard(name="suite", source="", metrics={"m": options}, rows=rows)
    if is_whole:
        fill_figures(made, aggregates_of(metric))
    return made


def aggregates_of(metric):
    return {"m": micro_f1} if metric == "F1" else {}


def outcome(before, after, metric):
    baseline, aggregates = card(before, metric), aggregates_of(metric)
    referee = Referee(before, "m", baseline.metrics["m"], aggregates.get("m"))
    asked = next((n for n, each in enumerate(after[:-1], 1) if referee.is_clear_after(each)), len(after))
    looks = "stopped" if asked < len(after) else "to the end"
    at_once = compare(baseline, card(after, metric), aggregates)
    part = card(after[:asked], metric, is_whole=asked == len(after))
    early = compare(baseline, part, aggregates, [each.id for each in after[asked:]], looks)
    [change] = at_once.metrics
    return Outcome(at_once.decision, early.decision, asked, may_be_worse(change.paired, change.options))


def share(decisions, *wanted):
    return f"{fmean(decision in wanted for decision in decisions):.1%}"


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def head(*cells):
    print()
    line(*cells)
    print("|---" * len(cells) + "|")


def repeated(pool, function, scenario, runs):
    return list(pool.map(function, [scenario] * runs, range(runs), chunksize=20))


def print_separate(pool, most):
    def outcomes(scenario):
        runs = most // 4 if scenario.metric == "F1" or scenario.drop else most
        return zip(*repeated(pool, run, scenario, runs), strict=True)

    head("Metric", "Cases", "Samples", "Runs", "Better or worse", "With `--until-clear`")
    for each in NO_CHANGE:
        at_once, early, _, _ = outcomes(each)
        line(*each[:3], len(early), share(at_once, "better", "worse"), share(early, "better", "worse"))
    head("Metric", "Samples", "Drop", "Runs", "Worse", "With `--until-clear`", "Median stop", "9 in 10 by")
    for each in A_DROP:
        at_once, early, asked, _ = outcomes(each)
        cells = [each.metric, each.samples, f"{each.drop * 100:.0f} points", len(early)]
        cells += [share(at_once, "worse"), share(early, "worse")]
        line(*cells, f"{median(asked):.0f}", f"{quantiles(asked, n=10)[-1]:.0f}")


def print_shared(pool, most):
    columns = ("Better or worse", "With `--until-clear`", "In a ranking of three", "An unconfirmed fall")
    head("Replies", "Metric", "Runs", *columns)
    for each in SHARED:
        runs = most // 16 if each.metric == "F1" else most // 4
        at_once, early, _, unconfirmed = zip(*repeated(pool, run_shared, each, runs), strict=True)
        shares = [share(decisions, "better", "worse") for decisions in (at_once, early)]
        shares += [share(repeated(pool, is_ranked_apart, each, runs), True), share(unconfirmed, True)]
        line(each.name, each.metric, runs, *shares)
    head("Replies", "Runs", "Worse", "Unconfirmed", "Passes as `unclear`")
    for each in SHARED_DROP:
        outcomes = repeated(pool, run_shared, each, most // 4)
        ends = ["unconfirmed" if found.unconfirmed else found.at_once for found in outcomes]
        line(each.name, len(ends), share(ends, "worse"), share(ends, "unconfirmed"), share(ends, "unclear"))


def main():
    tables = {"separate": print_separate, "shared": print_shared}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000, help="for the quickest rows; slower ones get fewer")
    parser.add_argument("--only", choices=tables, help="cases with replies of their own, or with shared ones")
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        for name, print_tables in tables.items():
            if arguments.only in (None, name):
                print_tables(pool, arguments.runs)


if __name__ == "__main__":
    main()
