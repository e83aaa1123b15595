"""`harness label`: keeping a score for an output, from the command line or from the report page."""

import math
import sys
from argparse import ArgumentTypeError
from pathlib import Path
from typing import Annotated

from harness.cli.checking import Staged, stages_asked_for
from harness.cli.options import file_path, open_cassettes, say
from harness.cli.parser import Argument, Option
from harness.errors import UsageError
from harness.gate.git import ignored_files
from harness.gate.job import Job
from harness.gate.receipt import Receipt, SuiteResult
from harness.jobs.driver import drive
from harness.labels.checking import check_judges
from harness.labels.download import read_download
from harness.labels.files import SUFFIX, read_labels, write_label
from harness.labels.label import Label, has_output, seen_in
from harness.report import display, terminal
from harness.report.agreement.layouts import terminal_lines
from harness.report.agreement.words import RULE, giver
from harness.report.cases.case_changes import value_text
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.suites.results.scorecard import Row

_USAGE = "Give SUITE CASE --metric NAME --score X or, for a file from the report page, only --from FILE."
_Givers = dict[str, str]  # a label's `by` or its `model`


def _score(text: str) -> float:
    try:
        if math.isfinite(float(text)):
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a finite number. Give one such as 0, 0.5 or 1")


def label(
    root: Path,
    suite: Annotated[str | None, Argument(metavar="SUITE", help="A suite or suite.variant.")] = None,
    case: Annotated[str | None, Argument(metavar="CASE")] = None,
    metric: Annotated[str | None, Option(metavar="NAME", help="The judge that the label checks.")] = None,
    score: Annotated[
        float | None, Option(metavar="X", convert=_score, help="What the judge should give this output.")
    ] = None,
    download: Annotated[
        Path | None, Option("--from", metavar="FILE", convert=file_path, help="Labels from the report page.")
    ] = None,
    by: Annotated[str | None, Option(metavar="NAME", help="The person who gave it.")] = None,
    by_model: Annotated[
        str | None, Option(metavar="NAME", help="The model that gave it. A coding agent must say so.")
    ] = None,
    staged: Staged = False,
    any_scale: Annotated[bool, Option("--any-scale", help="Allow a score outside 0 to 1.")] = False,
) -> None:
    """Keep your score for a case's present output, to check a judge. It changes no score and no verdict."""
    cassettes = open_cassettes(root)
    givers = _givers(cassettes, by, by_model)
    if download:
        if staged or any(each is not None for each in (suite, case, metric, score)):
            raise UsageError(_USAGE)
        _keep_download(cassettes, download, givers)
        return
    if not suite or case is None or metric is None or score is None:
        raise UsageError(_USAGE)
    job = Job.new(only=suite, case=case, full=True, stages=stages_asked_for(cassettes, suite, staged))
    receipt = drive("label", cassettes, job, "0", needs_baselines=False)
    result, row = _present_output(receipt, metric)
    if not any_scale:
        _require_scale(result, metric, score)
    given = Label(case=row.id, metric=metric, score=score, seen=seen_in(row), **givers)
    _keep_one(cassettes.project, _folders(receipt)[result.card.suite], result, given)


def _givers(cassettes: Cassettes, by: str | None, by_model: str | None) -> _Givers:
    givers = {field: name for field, name in (("by", by), ("model", by_model)) if name is not None}
    if len(givers) > 1:
        raise UsageError("Give --by for a person, or --by-model for a model, and not both.")
    for name in givers.values():
        if not name.strip() or not name.isprintable():
            raise UsageError("Give --by or --by-model a name, on one line.")
        if cassettes.scrubber.text(name) != name:
            raise UsageError(
                "That name holds a secret or matches `redact`, and labels are committed. Give another."
            )
    return givers


def _folders(receipt: Receipt) -> dict[str, str]:
    """Return each suite's folder of labels, which its variants share."""
    return {suite.name.partition(".")[0]: suite.labels for suite in receipt.manifest.suites}


def _stop_without_verdict(receipt: Receipt) -> None:
    say(terminal.joined([[terminal.render(receipt)], ["No label was kept."]]), err=True)
    sys.exit(receipt.exit_code)


def _present_output(receipt: Receipt, metric: str) -> tuple[SuiteResult, Row]:
    """Return the case's row. Its variants may all be meant, if they have one output."""
    if receipt.problems:
        _stop_without_verdict(receipt)
    for result in receipt.suites:
        _require_metric(result.card.suite, list(result.card.metrics), metric)
        if not result.card.rows:
            raise UsageError(f"{result.name}: the case is skipped, so it has no output to label.")
        [row] = result.card.rows
        if has_output(row):
            continue
        if not result.problems:
            raise UsageError(
                f"{result.name} {row.id} has no output to label. It is {display.state(row)}. "
                f"To see why:  {display.command('show', result.name, row.id)}"
            )
        if result.staged:
            say("To label the output of the rebuild, add --staged.\n", err=True)
        _stop_without_verdict(receipt)
    if len({seen_in(result.card.rows[0]) for result in receipt.suites}) > 1:
        names = display.listed([result.name for result in receipt.suites], 20)
        raise UsageError(f"This case's variants have different outputs. Name the one that you read: {names}.")
    return receipt.suites[0], receipt.suites[0].card.rows[0]


def _require_metric(suite: str, known: list[str], metric: str) -> None:
    if metric not in known:
        raise UsageError(f"{suite} has no metric {metric!r}. It has: {display.listed(known, 20) or 'none'}.")


def _require_scale(result: SuiteResult, metric: str, score: float) -> None:
    """Stop a 4 out of 5 from being kept for a judge that scores from 0 to 1."""
    rows = [*result.card.rows, *(result.baseline.rows if result.baseline else ())]
    given = [each for row in rows if (each := row.scores.get(metric)) is not None]
    if given and all(0 <= each <= 1 for each in given) and not 0 <= score <= 1:
        raise UsageError(
            f"--score {score:g}: {metric} has given only scores from 0 to 1. "
            "Give one of those or, if its scale is wider, add --any-scale."
        )


def _require_no_persons(earlier: Label | None, given: Label) -> None:
    if earlier and earlier.model is None and given.model is not None:
        case = display.one_line(given.case)
        raise UsageError(f"{case} has a label by {giver(earlier)}, which a model's does not replace.")


def _keep_one(project: Project, folder: str, result: SuiteResult, given: Label) -> None:
    earlier = read_labels(project, folder).labels.get(given.key)
    _require_no_persons(earlier, given)
    path = write_label(project, folder, given)
    [row] = result.card.rows
    output = result.evidence[row.id].output if row.output_digest else row.output
    samples = result.evidence[row.id].samples
    what = f"the mean of these {samples} samples" if samples > 1 else "this output"
    lines = [
        f"Labelled {result.name} {row.id}: {given.metric} {given.score:g}, by {giver(given)}, for {what}:",
        f"  {display.one_line(value_text(output), 300)}",
    ]
    if earlier:
        lines.append(f"It replaces {earlier.score:g}, by {giver(earlier)}.")
    if result.staged:
        lines.append("That is the gate's output. To label the rebuild's, add --staged.")
    if not given.score.is_integer():
        lines.append(RULE)
    lines.append(f"Commit {project.shown(path)}.")
    rest = None if result.from_stage else result.baseline
    result.judges = check_judges(project, folder, result.card, rest)
    _say(lines, list(terminal_lines(result)), _git_warnings(project, [folder]))


def _keep_download(cassettes: Cassettes, path: Path, givers: _Givers) -> None:
    """Keep each label for the output that the page showed, whatever the output is by now."""
    project, suites = cassettes.project, read_download(path)
    only = next(iter(suites)) if len(suites) == 1 else None
    receipt = drive("label", cassettes, Job.new(only=only), None, needs_baselines=False)
    if receipt.exit_code == 2 or not receipt.suites:
        _stop_without_verdict(receipt)
    folders, blocks = _folders(receipt), []
    variants = {name: [each for each in receipt.suites if each.card.suite == name] for name in suites}
    for name, labels in suites.items():
        if not variants[name]:
            raise UsageError(f"{path} has labels for {name!r}, which is no suite here. No label was kept.")
        earlier = read_labels(project, folders[name]).labels
        for each in labels:
            _require_metric(name, list(variants[name][0].card.metrics), each.metric)
            _require_no_persons(earlier.get(each.key), each.model_copy(update=givers))
    for name, labels in suites.items():
        labels = [each.model_copy(update=givers) for each in labels]
        blocks.append(_keep_many(project, folders[name], variants[name], labels))
        for result in variants[name]:
            result.judges = check_judges(project, folders[name], result.card)
            blocks.append([f"{result.name}:", *terminal.indented(terminal_lines(result))])
    _say(*blocks, _git_warnings(project, [folders[name] for name in suites]))


def _keep_many(project: Project, folder: str, variants: list[SuiteResult], labels: list[Label]) -> list[str]:
    """Write a suite's labels, and return lines that say what became of them."""
    earlier = read_labels(project, folder).labels
    for each in labels:
        write_label(project, folder, each)
    lines = [f"Kept {display.count(len(labels), 'label')}. Commit {folder}/."]
    replaced = [each.case for each in labels if earlier.get(each.key, each) != each]
    if replaced:
        lines.append(f"They replace other labels of {display.listed(replaced)}.")
    present = {(row.id, seen_in(row)) for result in variants for row in result.card.rows if has_output(row)}
    absent = [each.case for each in labels if (each.case, each.seen) not in present]
    rows = (row for result in variants for row in result.card.rows)
    unknown = {row.id for row in rows if row.status == "no_verdict" and not has_output(row)}
    if unknown.intersection(absent):
        lines.append("Some of those cases have no verdict here, and so no output. See why:  harness check")
    absent = [case for case in absent if case not in unknown]
    if absent:
        lines.append(
            f"The page showed other outputs than there are here for {display.listed(absent)}. "
            "Those labels count only where the outputs are the page's, as on its branch or in its rebuild."
        )
    return lines


def _git_warnings(project: Project, folders: list[str]) -> list[str]:
    ignored = ignored_files(project.root, folders) or {}
    rules = sorted({rule for path, rule in ignored.items() if path.endswith(SUFFIX)})
    return [f"git ignores labels by the rule {rule}. Change it, or a clone will lack them." for rule in rules]


def _say(*blocks: list[str]) -> None:
    say(display.visible(terminal.joined(blocks)))
