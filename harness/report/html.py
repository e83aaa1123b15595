"""A receipt as one HTML file that uses no network. Its template, styles and script are in `page/`."""

import base64
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.resources import files

from harness.errors import CAUSES
from harness.gate.receipt import Receipt, SuiteResult
from harness.report import overview, words
from harness.report.html_cases import suite_data
from harness.suites.scorecard import Row
from harness.textdiff import highlight

LAYER_WORDS = {
    "provider": "No model ran, or the provider stopped it.",
    "transport": "A reply did not arrive intact.",
    "model": "It arrived intact and holds no answer.",
    "parser": "It holds valid JSON that the app failed to read.",
    "schema": "It was read and has the wrong shape.",
    "scorer": "A metric raised or gave no finite number.",
    "app": "An exception that no reply explains.",
}


@dataclass
class FunnelStage:
    kept: int = 0
    dropped: Counter[str] = field(default_factory=Counter)  # by reason

    @property
    def entered(self) -> int:
        return self.kept + self.dropped.total()


def render(receipt: Receipt) -> str:
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    environment = Environment(
        loader=FunctionLoader(_asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: words.visible(value) if type(value) is str else value,
    )
    environment.filters["number"] = "{:,}".format
    environment.globals |= {
        "words": words,
        "overview": overview,
        "highlight": highlight,
        "funnel": _funnel,
        "unscored": _unscored,
        "findings": lambda rows: Counter(name for row in rows for name in row.findings).most_common(),
        "tag_sizes": lambda rows: Counter(tag for row in rows for tag in row.tags),
        "quoted": lambda text: json.dumps(text, ensure_ascii=False),
        "layer_words": LAYER_WORDS,
    }
    suites = overview.ranked(receipt)
    style = _asset("report.css")
    script = "\n".join(_asset(name) for name in ("dom.js", "case.js", "suite.js"))
    data = json.dumps([suite_data(suite) for suite in suites], ensure_ascii=False, separators=(",", ":"))
    page = environment.get_template("report.html").render(
        receipt=receipt,
        suites=suites,
        variants=_variants(suites),
        started=datetime.fromtimestamp(receipt.started, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        policy=f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        "base-uri 'none'; form-action 'none'",
        style=style,
        script=script,
        data=data.replace("<", "\\u003c"),  # nothing in it can then close the script element
    )
    return page.encode(errors="backslashreplace").decode()  # a reply may end in half a surrogate pair


def _asset(name: str) -> str:
    return (files("harness.report") / "page" / name).read_text(encoding="utf-8")


def _source(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


def _variants(suites: Sequence[SuiteResult]) -> dict[str, list[SuiteResult]]:
    """The suites that have figures for several variants."""
    groups = defaultdict(list)
    for suite in sorted(suites, key=lambda suite: suite.name):
        if suite.card.figures and suite.whole and not suite.problems and not suite.orphan:
            groups[suite.card.suite].append(suite)
    return {name: group for name, group in groups.items() if len(group) > 1}


def _funnel(rows: Sequence[Row]) -> dict[str, FunnelStage]:
    stages: dict[str, FunnelStage] = defaultdict(FunnelStage)
    # A case that ended early lacks the later stages, and the longest one gives their order.
    for row in sorted(rows, key=lambda row: -len(row.stages)):
        for stage in row.stages:
            stages[stage.name].kept += stage.kept
            stages[stage.name].dropped.update({reason: len(items) for reason, items in stage.dropped.items()})
    return dict(stages)


def _unscored(rows: Sequence[Row]) -> dict[str, Counter[str]]:
    """Cases by layer, then cause. A case that lost only one metric counts under `scorer`."""
    layers: dict[str, Counter[str]] = {layer: Counter() for layer in CAUSES}
    for row in rows:
        if row.status == "unscored" and row.layer and row.cause:
            layers[row.layer][row.cause] += 1
        elif row.failed:
            layers["scorer"]["metric_error"] += 1
    return {layer: causes for layer, causes in layers.items() if causes}
