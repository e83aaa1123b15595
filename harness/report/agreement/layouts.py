"""A suite's agreement in the terminal, in Markdown and in JSON."""

from collections.abc import Iterator
from typing import Any

from harness.gate.receipt import SuiteResult
from harness.labels.kappa import grade
from harness.report import display
from harness.report.agreement import words
from harness.report.markdown_escape import code, fenced, names, prose
from harness.suites.results.scorecard import Row

_MOST_CASES = 5
_MOST_FILES = 10


def green_sentences(suite: SuiteResult) -> Iterator[str]:
    """Yield a sentence on each metric, for the line of a suite that passed."""
    for name, agreement in suite.judges.metrics.items():
        sentence = f"{display.one_line(name, 60)} {words.standing(agreement)}"
        if agreement.label_next and not agreement.has_labels:
            sentence += f" (`harness label`; start with {display.one_line(agreement.label_next[0], 40)})"
        yield f"{sentence}."


def green_lines(suite: SuiteResult) -> Iterator[str]:
    """Yield what goes under that line. A suite with no labels has nothing there."""
    labelled = [name for name, agreement in suite.judges.metrics.items() if agreement.has_labels]
    for name in labelled:
        prefix = f"{display.one_line(name, 60)}: " if len(suite.judges.metrics) > 1 else ""
        yield from (prefix + line for line in _case_lines(suite, name))
    yield from damage_lines(suite)


def terminal_lines(suite: SuiteResult) -> Iterator[str]:
    """Yield all that there is to say of each metric."""
    for name, agreement in suite.judges.metrics.items():
        yield f"{display.one_line(name, 60)} {words.standing(agreement)}."
        yield from (f"  {line}" for line in _case_lines(suite, name))
    yield from filter(None, [words.extent(suite)])
    yield from damage_lines(suite)


def case_lines(suite: SuiteResult, row: Row) -> Iterator[str]:
    """Yield one case's labels, and then the suite's agreement."""
    for name, agreement in suite.judges.metrics.items():
        lead, label = f"label for {display.one_line(name, 60)}", agreement.labels.get(row.id)
        if label:
            score, outcome = row.scores.get(name), ""
            if score is not None:
                outcome = "; they agree" if grade(score) == grade(label.score) else "; they disagree"
            yield f"{lead}: {label.score:g}, by {words.giver(label)}{outcome}"
        elif row.id in agreement.outdated:
            yield f"{lead}: none for this output, though another has one"
    yield from terminal_lines(suite)


def _case_lines(suite: SuiteResult, metric: str) -> Iterator[str]:
    for lead, cases in words.case_lists(suite.judges.metrics[metric]):
        if cases:
            yield f"{lead}: {display.listed(cases, _MOST_CASES)}"
    if command := words.label_command(suite, metric):
        yield f"Read and score them in `harness report`, or one at a time:  {display.one_line(command, 1000)}"


def damage_lines(suite: SuiteResult) -> Iterator[str]:
    """Yield a line for each label that cannot be read."""
    damage = suite.judges.damage
    yield from (f"DAMAGED LABEL: {display.one_line(message, 600)}" for message in damage[:_MOST_FILES])
    if len(damage) > _MOST_FILES:
        yield f"and {len(damage) - _MOST_FILES:,} more damaged, in `harness check --json`"


def markdown_notes(suite: SuiteResult) -> Iterator[str]:
    """Yield what the table of verdicts says, which even a shortened comment has."""
    for name, agreement in suite.judges.metrics.items():
        if words.is_doubted(agreement):
            yield f" **{code(name)} {words.standing(agreement)}.**"
    if suite.judges.damage:
        yield f" **{display.count(len(suite.judges.damage), 'damaged label')}.**"


def markdown_blocks(suite: SuiteResult, most: int) -> Iterator[str]:
    """Yield the blocks of a suite's section, with at most `most` of anything."""
    for name, agreement in list(suite.judges.metrics.items())[:most]:
        yield f"**Agreement:** {code(name)} {words.standing(agreement)}."
        yield "\n".join(
            f"- {lead}: {names(cases, most)}" if cases else f"- {lead}"
            for lead, cases in words.case_lists(agreement)
        )
        if agreement.label_next and agreement.trust != "above_chance":
            yield fenced([words.label_command(suite, name)], "sh")
    yield words.extent(suite)
    yield from (f"**Damaged label:** {prose(message, 600)}" for message in suite.judges.damage[:most])


def metric_json(suite: SuiteResult, metric: str) -> dict[str, Any]:
    """Return the fields to add to a metric: `agreement` if it has labels, `label_next` for a judge too."""
    agreement = suite.judges.metrics.get(metric)
    if agreement is None:
        return {}
    fields: dict[str, Any] = {"label_next": agreement.label_next}
    if agreement.has_labels:
        fields["agreement"] = agreement.model_dump(exclude={"has_labels", "labels", "label_next"}) | {
            "disagree": agreement.disagree,
            "summary": words.standing(agreement),
        }
    return fields
