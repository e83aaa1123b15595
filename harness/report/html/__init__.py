"""Render a run as one HTML file that uses no network. Its template, styles and script are in `page/`."""

import base64
import hashlib
import json
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import get_args
from urllib.parse import urlencode

from jinja2 import Environment, FunctionLoader, StrictUndefined, Template

from harness.errors import CAUSES
from harness.explain.masks import setting
from harness.gate.receipt import Receipt
from harness.report import display
from harness.report.agreement import words as agreement_words
from harness.report.agreement.page import labelling_data
from harness.report.branches import parents
from harness.report.branches.objection_lines import objection_groups
from harness.report.html.cases import disagreements, moved_wrong_way, relabelled, suite_data, wrong_way
from harness.report.html.edits import widest_edits
from harness.report.metric_rows import DECISION_NOTE
from harness.report.miss_lines import MAY_IGNORE, also_differ
from harness.report.notes.alarms import heavily_unscored
from harness.report.notes.edited_cases import figure_notes
from harness.report.ranking import ranking_words, variant_rankings
from harness.report.summary import PAIRED_NOTE, RunSummary, SuiteSummary, Tone, unexplained
from harness.suites.origins.parts import edit_words
from harness.textdiff import highlight

_SCRIPTS = ("dom.js", "text.js", "calls.js", "case.js", "suite.js", "labels.js", "place.js")
LAYER_WORDS = {
    "provider": "No model ran, or the provider stopped it.",
    "transport": "A reply did not arrive intact.",
    "model": "It arrived intact and holds no answer.",
    "parser": "It holds valid JSON that the app failed to read.",
    "schema": "It was read and has the wrong shape.",
    "scorer": "A metric raised or gave no finite number.",
    "app": "An exception that no reply explains.",
}


def render(receipt: Receipt) -> str:
    """Return the whole page."""
    run = RunSummary(receipt)
    suites = sorted(
        run.ranked,
        key=lambda suite: (get_args(Tone).index(suite.standing.tone), not suite.alarm, not _is_worse(suite)),
    )
    by_name = {suite.name: suite for suite in suites}
    style = _asset("report.css") + _asset("labels.css")
    script = "\n".join(_asset(name) for name in _SCRIPTS)
    rankings = []
    disputed: dict[str, list[str]] = {}
    for ranking in variant_rankings(receipt):
        group = [by_name[place.name] for place in ranking.places]
        cases = disagreements(group)
        rankings.append((ranking, group, cases))
        disputed |= {suite.name: cases for suite in group}
    suites_data = [suite_data(suite, disputed.get(suite.name, [])) for suite in suites]
    data = json.dumps(suites_data, ensure_ascii=False, separators=(",", ":"))
    page = _template().render(
        receipt=receipt,
        standing=run.standing,
        step_outside=run.step_outside,
        suites=suites,
        rankings=rankings,
        edits=widest_edits(receipt, suites_data),
        started=datetime.fromtimestamp(receipt.started, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        policy=f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        "base-uri 'none'; form-action 'none'",
        labelling=[labelling_data(suite.result) for suite in suites],
        style=style,
        script=script,
        data=data.replace("<", "\\u003c"),  # nothing in it can then close the script element
    )
    return page.encode(errors="backslashreplace").decode()  # a reply may end in half a surrogate pair


@cache
def _template() -> Template:
    environment = Environment(
        loader=FunctionLoader(_asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: display.visible(value) if type(value) is str else value,
    )
    environment.filters["number"] = "{:,}".format
    environment.globals |= {
        "display": display,
        "parents": parents,
        "unexplained": unexplained,
        "objection_groups": objection_groups,
        "also_differ": also_differ,
        "MAY_IGNORE": MAY_IGNORE,
        "setting": setting,
        "PAIRED_NOTE": PAIRED_NOTE,
        "DECISION_NOTE": DECISION_NOTE,
        "highlight": highlight,
        "agreement_words": agreement_words,
        "ranking_words": ranking_words,
        "unscored": _unscored,
        "wrong_way": wrong_way,
        "moved_wrong_way": moved_wrong_way,
        "relabelled": relabelled,
        "edit_words": edit_words,
        "figure_notes": figure_notes,
        "heavily_unscored": heavily_unscored,
        "cases_link": _cases_link,
        "tag_sizes": lambda rows: Counter(tag for row in rows for tag in row.tags),
        "quoted": lambda text: json.dumps(text, ensure_ascii=False),
        "layer_words": LAYER_WORDS,
    }
    return environment.get_template("report.html")


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


def _source(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


def _is_worse(suite: SuiteSummary) -> bool:
    return bool(suite.lost) or any(row.decision == "worse" for row in suite.metrics)


def _cases_link(suite: SuiteSummary, **state: str) -> str:
    """Return the address of a suite's table of cases, filtered and sorted. `page/place.js` reads it."""
    fields = {"suite": suite.name, **state}
    return "#" + urlencode({name: display.visible(text) for name, text in fields.items()}, errors="replace")


def _unscored(suite: SuiteSummary) -> dict[str, Counter[str]]:
    """Count cases by layer, then cause. A case that lost only one metric counts under `scorer`."""
    layers: dict[str, Counter[str]] = {layer: Counter() for layer in CAUSES}
    for (layer, cause), rows in suite.unscored.items():
        layers[layer][cause] = len(rows)
    layers["scorer"].update("metric_error" for _ in suite.with_failed_metric)
    return {layer: causes for layer, causes in layers.items() if causes}
