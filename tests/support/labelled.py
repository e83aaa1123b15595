"""Suites with a judge and labels: made up, and in a user's project."""

import json

from harness.labels.agreement import JudgeChecks, agreements
from harness.labels.label import Label, seen_in
from harness.suites.results.evidence import Evidence
from harness.suites.results.scorecard import Usage
from tests.support import receipts

JUDGE = 'harness.metrics.judge("It is kind.", model="gpt-4o-mini", name="kind")'


def judged_row(id, score, **fields):
    """Its judge is the metric `correct`."""
    return receipts.row(
        id, score, **{"output": f"reply to {id}", "judge": Usage(metrics=["correct"])} | fields
    )


def label_for(row, score, **fields):
    return Label(case=row.id, metric="correct", score=score, seen=seen_in(row), **fields)


def suite_with(rows, labels, name="demo"):
    evidence = {row.id: Evidence(input=f"question {row.id}") for row in rows}
    result = receipts.suite(name, rows, rows, evidence=evidence)
    result.judges = JudgeChecks(metrics=agreements(result.card, rows, {each.key: each for each in labels}))
    return result


def labelled(pairs, **fields):
    """Each pair is a label's score, or None, and the judge's. The cases are c0, c1 and so on."""
    rows = [judged_row(f"c{number}", judged) for number, (_, judged) in enumerate(pairs)]
    given = zip(rows, (score for score, _ in pairs), strict=True)
    return suite_with(rows, [label_for(row, score, **fields) for row, score in given if score is not None])


def with_judge(project, body="return ask(case.input)", **options):
    """Cases a to d. The judge `kind` passes a and b."""

    def answer(heard):
        if "rubric" not in heard.json["messages"][0]["content"]:
            return heard.prompt.upper()
        return json.dumps({"reason": "So it seems.", "score": int(json.loads(heard.prompt)["input"] in "ab")})

    project.provider.answer = answer
    project.cases(*"abcd")
    project.suite(body, metrics=f"correct, {JUDGE}", **options)
    project.prepare()
