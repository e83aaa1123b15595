"""What every view says of a metric's agreement. No sentence here holds text from a user or a model."""

from typing import NamedTuple

from harness.gate.receipt import SuiteResult
from harness.labels.agreement import FEW_LABELS, Agreement
from harness.labels.label import Label
from harness.report import display

RULE = "Scores and labels are rounded to whole numbers, so 0.5 counts as 1. Labels never change the gate."


class CaseList(NamedTuple):
    """Some cases, and what to say before them."""

    lead: str
    cases: list[str]


def giver(label: Label) -> str:
    """Return who gave a label."""
    if label.model is not None:
        return f"a model ({display.one_line(label.model, 80)})"
    return display.one_line(label.by or "a person", 80)


def is_doubted(agreement: Agreement) -> bool:
    """Return whether the labels speak against the metric."""
    return agreement.trust == "chance"


def standing(agreement: Agreement) -> str:
    """Return what the labels come to, as words that follow the metric's name."""
    if agreement.trust == "unchecked":
        if agreement.has_labels:
            return "is unchecked: none of its labels counts here"
        return "is unchecked: it has no labels"
    agreed = agreement.n - len(agreement.disagree)
    figures = f"agrees with {agreed:,} of {_labels(agreement)}"
    if agreement.kappa is None:
        return (
            f"{figures}, but kappa is undefined while all have one score: label a case that deserves another"
        )
    figures += f", kappa {agreement.kappa:.2f}"
    if agreement.trust == "above_chance":
        return figures
    if agreement.trust == "too_few":
        return f"{figures}: too few labels to tell it from chance"
    if agreement.kappa > 0:
        return f"{figures}: no better than chance, since luck could give that much"
    if agreement.labelled_pass in (0, agreement.n):
        return f"{figures}: no better than chance so far, but no judge can be while all labels are alike"
    if agreement.n < FEW_LABELS:
        return f"{figures}: no better than chance so far, on few labels"
    return f"{figures}: no better than chance"


def _labels(agreement: Agreement) -> str:
    if agreement.by_models == agreement.n:
        return display.count(agreement.n, "model-labelled case")
    labels = display.count(agreement.n, "label")
    return f"{labels} ({agreement.by_models:,} model-labelled)" if agreement.by_models else labels


def errors(agreement: Agreement) -> list[CaseList]:
    """Return both kinds of error, even where there is none of a kind."""
    if not agreement.n:
        return []
    lenient, harsh = len(agreement.too_lenient), len(agreement.too_harsh)
    if agreement.labelled_pass is None:
        too_lenient = f"it scores {lenient:,} of {agreement.n:,} better than the label"
        too_harsh = f"it scores {harsh:,} of {agreement.n:,} worse than the label"
    else:
        too_lenient = f"it passes {lenient:,} of {agreement.n - agreement.labelled_pass:,} that labels fail"
        too_harsh = f"it fails {harsh:,} of {agreement.labelled_pass:,} that labels pass"
    return [
        CaseList(f"Too lenient, {too_lenient}", agreement.too_lenient),
        CaseList(f"Too harsh, {too_harsh}", agreement.too_harsh),
    ]


def case_lists(agreement: Agreement) -> list[CaseList]:
    """Return the errors, the labels that do not count, and the cases to label next."""
    others = [
        CaseList("Not counted, since the case or its output is not the one labelled", agreement.outdated),
        CaseList("Not counted until the metric has a score", agreement.waiting),
        CaseList("Label next", agreement.label_next),
    ]
    return [*errors(agreement), *(each for each in others if each.cases)]


def extent(suite: SuiteResult) -> str:
    """Return a sentence on which cases the agreement covers, unless that is all of them as they ran."""
    if suite.whole or not suite.judges.metrics:
        return ""
    if suite.judges.from_baseline:
        return (
            "The other cases count as the baseline has them. `harness check` gives their present agreement."
        )
    return "Agreement covers only the cases that ran."


def label_command(suite: SuiteResult, metric: str) -> str:
    """Return the command that labels the next case, or nothing if none is left."""
    cases = suite.judges.metrics[metric].label_next
    if not cases:
        return ""
    options = [f"--metric={metric}"] if metric.startswith("-") else ["--metric", metric]
    options += ["--score", "..."]
    if suite.from_stage:
        options.append("--staged")
    if cases[0].startswith("-"):
        return display.command("label", *options, "--", suite.name, cases[0])
    return display.command("label", suite.name, cases[0], *options)
