"""How often a decision is wrong, and how soon `--until-clear` stops. `make simulate` prints the table.

Each run draws a suite, a baseline and a rebuild, and puts them through the product's own comparison.
"""

import argparse
import random
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean, median, quantiles
from typing import NamedTuple

from harness.decide.until_clear import Referee
from harness.gate.comparison import compare
from harness.metrics.classification import micro_f1
from harness.suites.results.figures import fill_figures
from harness.suites.results.scorecard import MetricOptions, Row, Scorecard

MEAN_CHANCE = 0.8


class Scenario(NamedTuple):
    metric: str
    cases: int
    samples: int = 1
    drop: float = 0.0  # in the chance of a right answer, or in the mean grade
    alike: bool = False  # every case has the same chance, so that pairing them gains nothing


class Outcome(NamedTuple):
    at_once: str
    until_clear: str
    asked: int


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
    # Most cases are easy and some are hard, as in a real suite.
    chances = [generator.betavariate(2 * MEAN_CHANCE, 2 * (1 - MEAN_CHANCE)) for _ in range(scenario.cases)]
    chances = [MEAN_CHANCE] * scenario.cases if scenario.alike else chances
    before, after = (
        [row(number, chance * kept, scenario, generator) for number, chance in enumerate(chances)]
        for kept in (1, 1 - scenario.drop / MEAN_CHANCE)
    )
    aggregates = {"m": micro_f1} if scenario.metric == "F1" else {}
    options = MetricOptions(aggregate="micro_f1" if aggregates else None)

    def card(rows):
        made = Scorecard(name="suite", source="", metrics={"m": options}, rows=rows)
        if len(rows) == scenario.cases:
            fill_figures(made, aggregates)
        return made

    referee = Referee(before, "m", options, aggregates.get("m"))
    asked = next((n for n, each in enumerate(after[:-1], 1) if referee.is_clear_after(each)), len(after))
    looks = "stopped" if asked < len(after) else "to the end"
    at_once = compare(card(before), card(after), aggregates)
    early = compare(card(before), card(after[:asked]), aggregates, [each.id for each in after[asked:]], looks)
    return Outcome(at_once.decision, early.decision, asked)


def share(decisions, *wanted):
    return f"{fmean(decision in wanted for decision in decisions):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs", type=int, default=4000, help="for each row; a quarter of that with F1 or a drop"
    )
    most = parser.parse_args().runs
    with ProcessPoolExecutor() as pool:

        def outcomes(scenario):
            runs = most // 4 if scenario.metric == "F1" or scenario.drop else most
            return zip(*pool.map(run, [scenario] * runs, range(runs), chunksize=20), strict=True)

        print(
            "| Metric | Cases | Samples | Runs | Better or worse | With `--until-clear` |\n"
            + "|---" * 6
            + "|"
        )
        for each in NO_CHANGE:
            at_once, early, _ = outcomes(each)
            cells = [
                *each[:3],
                len(early),
                share(at_once, "better", "worse"),
                share(early, "better", "worse"),
            ]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
        print(
            "\n| Metric | Samples | Drop | Runs | Worse | With `--until-clear` | Median stop | 9 in 10 by |"
        )
        print("|---" * 8 + "|")
        for each in A_DROP:
            at_once, early, asked = outcomes(each)
            cells = [each.metric, each.samples, f"{each.drop * 100:.0f} points", len(early)]
            cells += [share(at_once, "worse"), share(early, "worse")]
            cells += [f"{median(asked):.0f}", f"{quantiles(asked, n=10)[-1]:.0f}"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
