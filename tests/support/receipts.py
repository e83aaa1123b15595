"""Made-up receipts, for testing their views without running anything."""

from statistics import mean

from harness.baselines.baseline import Baseline
from harness.explain.explanation import Edit, MissGroup
from harness.gate.comparison import CaseChange, Comparison, MetricChange, Paired, compare
from harness.gate.receipt import Base, Objection, Provenance, Receipt, SuiteResult
from harness.models import Finding, ToolCall
from harness.recording.problem import Problem
from harness.store.format import StoredRequest
from harness.suites.results.evidence import CallNote, Evidence
from harness.suites.results.result import MarkedTest
from harness.suites.results.scorecard import Figure, MetricOptions, Row, Scorecard, Stage

STARTED = 1_790_000_000.0
COMMIT = "4f2a9c1d7e" * 4
YOUR_CODE = "Same recordings, cases and metrics: this is your code."
OPTIONS = {
    "correct": MetricOptions(floor=0.5),
    "unwanted": MetricOptions(better="lower"),
    "words": MetricOptions(better="lower", cutoff=5),
}


def row(id, correct=1.0, **fields):
    usual = {
        "case": f"digest-{id}",
        "status": "scored",
        "scores": {"correct": correct, "unwanted": 0.25, "words": 42.0},
        "output": {"queue": "billing" if correct else "sales", "urgent": False},
        "calls": 1,
        "input_tokens": 120,
        "output_tokens": 30,
        "cost": 0.002,
        "seconds": 1.5,
    }
    return Row(id=id, **usual | fields)


def unscored(id, layer="parser", cause="code_fence", **fields):
    return row(id, status="unscored", layer=layer, cause=cause, scores={}, output=None, **fields)


def call(**fields):
    usual = {
        "key": "9b1c04e2",
        "method": "POST",
        "url": "https://api.example.com/v1/chat/completions",
        "status": 200,
        "provider": "openai",
        "operation": "chat",
        "model": "small-1",
        "finish": "stop",
        "input_tokens": 120,
        "output_tokens": 30,
        "seconds": 1.5,
        "text_length": len(fields.get("text", "")),
    }
    return CallNote(**usual | fields)


def figures(rows):
    scores = {name: [r.scores[name] for r in rows if r.scores.get(name) is not None] for name in OPTIONS}
    return {
        name: Figure(value=mean(some) if some else None, scored=len(some)) for name, some in scores.items()
    }


def card(name, rows):
    tags = sorted({tag for r in rows for tag in r.tags})
    return Scorecard(
        name=name,
        source="tests/test_app.py",
        metrics=OPTIONS,
        rows=rows,
        figures=figures(rows),
        by_tag={tag: figures([r for r in rows if tag in r.tags]) for tag in tags},
    )


def baseline(name, rows, reason="First results"):
    return Baseline(reason=reason, commit=COMMIT, **dict(card(name, rows)))


def comparison(before, after):
    """Both sides hold the same ids. Every interval is the delta, give or take 0.1."""
    pairs = list(zip(before, after, strict=True)) if before else []
    metrics = []
    for name, options in OPTIONS.items():
        now, then = figures(after)[name], figures(before)[name] if before else None
        moves = [b.scores[name] - a.scores[name] for a, b in pairs if name in a.scores and name in b.scores]
        delta = mean(moves) if moves else 0
        metrics.append(
            MetricChange(
                name=name,
                options=options,
                fraction=name != "words",
                before=then and then.value,
                scored_before=then and then.scored,
                after=now.value,
                scored_after=now.scored,
                paired=Paired(n=len(moves), delta=delta, low=delta - 0.1, high=delta + 0.1)
                if moves
                else None,
                material=abs(delta) > options.cutoff,
            )
        )
    said = "same recordings: the output changed"
    cases = [CaseChange(id=a.id, differs=["outputs"], words=said) for a, b in pairs if a != b]
    return Comparison(
        differs=["outputs"] if cases else [],
        words=YOUR_CODE if cases else "",
        metrics=metrics,
        cases=cases,
        lost=[a.id for a, b in pairs if a.status == "scored" != b.status],
    )


def suite(name, after, before=None, **fields):
    return SuiteResult(
        card=card(name, after),
        baseline=baseline(name, before) if before else None,
        comparison=comparison(before, after),
        **fields,
    )


def compared(name, after, before, looks="once", **fields):
    """A suite with the gate's own comparison, and so with decisions."""
    result = suite(name, after, **fields)
    result.baseline = baseline(name, before)
    not_run = {r.id for r in before} - {r.id for r in after}
    if not_run:
        result.whole, result.card.figures = False, {}
    result.comparison = compare(result.baseline, result.card, {}, not_run, looks)
    return result


def dropping(fallen, size, **fields):
    """Every output changes, and `correct` falls in the last `fallen` cases, the furthest in the last."""
    before = [row(f"case-{n}") for n in range(size)]
    scores = [1.0] * (size - fallen) + [0.5 - 0.5 * n / fallen for n in range(fallen)]
    return compared(
        "triage", [row(f"case-{n}", s, output="new") for n, s in enumerate(scores)], before, **fields
    )


def receipt(*suites, **fields):
    git = Provenance(commit=COMMIT, branch="main", dirty=False, on_default_branch=True)
    usual = {
        "id": "run-1",
        "command": "check",
        "version": "0.1.0",
        "started": STARTED,
        "seconds": 4.0,
        "git": git,
    }
    return Receipt(suites=list(suites), **usual | fields)


def same(name="steady", **fields):
    return suite(name, [row("a"), row("b", 0.0)], [row("a"), row("b", 0.0)], **fields)


def changed(name="triage", size=10):
    """Two cases are mended, and a code fence costs the last its score."""
    tags = [["easy"], ["hard"]]
    before = [row(f"case-{n}", float(n >= 4), tags=tags[n % 2]) for n in range(size)]
    after = [row(f"case-{n}", float(n >= 4 or n < 2), tags=tags[n % 2]) for n in range(size - 1)]
    after.append(unscored(before[-1].id, tags=before[-1].tags, raised="JSONDecodeError"))
    timing = {"started": STARTED + 1, "seconds": 0.5}
    evidence = {
        r.id: Evidence(
            input="I was charged twice", expected="billing", calls=[call(text="billing")], **timing
        )
        for r in after
    }
    reply = '```json\n{"queue": "billing"}\n```'
    evidence[after[-1].id] = Evidence(
        reason="Expecting value: line 1 column 1 (char 0)",
        failed_text=reply,
        failed_call=0,
        traceback='File "app.py", line 9, in classify\n    return json.loads(reply)',
        calls=[
            call(
                text=reply, layer="parser", cause="code_fence", prompt="Sort this ticket", raw='{"id": "r1"}'
            )
        ],
        **timing,
    )
    return suite(name, after, before, evidence=evidence)


def accepted(name="triage", reason="Read the queue from its own field"):
    """Green at the gate, and worse than at the merge base."""
    then, now = [row("a"), row("b")], [row("a"), row("b", 0.0)]
    result = suite(name, now, now)
    result.baseline.reason = reason
    result.base = Base(
        ref="main", commit=COMMIT, baseline=baseline(name, then), comparison=comparison(then, now)
    )
    return result


def missed(name="digest", **fields):
    request = StoredRequest(method="POST", url="https://api.example.com/v1")
    edit = Edit(
        path="messages[0].content",
        before="Give one score per article, in the same order.",
        after="Give one score per article id.",
    )
    usual = {
        "count": 30,
        "cases": ["a"],
        "request": "POST https://api.example.com/v1",
        "edits": [edit],
    }
    return SuiteResult(
        card=card(name, [row("a", status="no_verdict", scores={}, output=None)]),
        baseline=baseline(name, [row("a")]),
        problems=[Problem(kind="miss", message="No recording.", case="a", request=request)],
        misses=[MissGroup(**usual | fields)],
    )


def orphan(name="retired"):
    return SuiteResult(
        card=card(name, []),
        baseline=baseline(name, [row("a")]),
        comparison=Comparison(differs=["cases"]),
        orphan=True,
    )


def breached(name="strict"):
    result = suite(name, [row("a", 0.0)], [row("a", 0.0)])
    result.comparison.metrics[0].breach = "correct is 0.0%, under its floor of 50.0%."
    return result


def staged(name="feed"):
    stages = [
        Stage(name="recent", kept=2, dropped={"too old": ["story-1"]}),
        Stage(name="ranked", kept=1, dropped={"low score": ["story-2"]}),
    ]
    evidence = Evidence(kept={"recent": ["story-2", "story-3"], "ranked": ["story-3"]})
    rows = [row("reader", stages=stages)]
    return suite(name, rows, rows, evidence={"reader": evidence})


def agent(name="billing"):
    """Three turns, two of which call a tool, then a judge's call."""
    lookup = ToolCall(
        name="find_invoice", arguments={"number": "INV-2291"}, result="No such invoice", is_error=True
    )
    calls = [
        call(conversation=1, turn=1, finish="tool_calls", tools=[lookup], input_tokens=200),
        call(
            provider=None, operation=None, model=None, method="GET", url="https://crm.example.com/i/INV-2291"
        ),
        call(conversation=1, turn=2, finish="tool_calls", tools=[lookup], input_tokens=450),
        call(conversation=1, turn=3, text="I could not find it.", input_tokens=900),
        call(conversation=2, turn=1, model="judge-1", by_metric=True),
    ]
    note = Finding(name="tool_loop", evidence="find_invoice(INV-2291) gave: No such invoice", call=2)
    rows = [row("ticket", findings=["tool_loop"], calls=4)]
    evidence = Evidence(calls=calls, findings=[note], started=STARTED + 1, seconds=0.5)
    return suite(name, rows, rows, evidence={"ticket": evidence})


def everything():
    return receipt(
        changed(),
        accepted("router"),
        missed(),
        orphan(),
        breached(),
        staged("feed.by_id"),
        staged("feed.positional"),
        agent(),
        suite("fresh", [row("a")]),
        same("partial", whole=False, skipped=["c"]),
        tests=[
            MarkedTest(id="tests/test_app.py::test_greets", suite="app", outcome="passed", calls=1),
            MarkedTest(
                id="tests/test_app.py::test_refuses", suite="app", outcome="failed", message="assert 1 == 2"
            ),
        ],
        removed_baselines=["legacy"],
        objections=[Objection(kind="loosened", suite="legacy", words="Its baseline was removed.")],
    )


def saying(text):
    """A receipt with `text` wherever a user or a model has a say."""
    stages = [Stage(name=text, kept=0, dropped={text: [text]})]
    before = [row(text, output="before"), row("lost")]
    after = [row(text, 0.0, output=text, tags=[text], stages=stages), unscored("lost")]
    reply = call(
        text=text, raw=text, prompt=text, model=text, tools=[ToolCall(name=text, arguments=text, result=text)]
    )
    evidence = Evidence(input=text, reason=text, failed_text=text, metric_notes={text: text}, calls=[reply])
    wordy = suite(f"a{text}", after, before, evidence={text: evidence}, skipped=[text])
    wordy.comparison.metrics[0].name = wordy.comparison.metrics[0].breach = wordy.comparison.words = text
    wordy.comparison.cases[0].words = wordy.baseline.reason = text
    edit = Edit(path=text, before=text, after=text)
    return receipt(
        wordy,
        accepted(reason=text),
        missed(f"b{text}", cases=[text], request=text, hint=text, edits=[edit]),
        missed("masked", mask=text),
        tests=[MarkedTest(id=text, suite="app", outcome="failed", message=text)],
        problems=[Problem(kind="crash", message=text, case=text)],
        objections=[Objection(kind="worse", suite=text, words=text, reason=text)],
    )
