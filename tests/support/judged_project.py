"""A project whose suite has a judge, and a provider that plays both the app's model and the judge's."""

import json

from tests.support.provider import completion

JUDGE_MODEL = "gpt-4.1"
POLITE = f"harness.metrics.judge('Is it polite?', model='{JUDGE_MODEL}', name='polite')"


def answer(heard):
    model = heard.json["model"]
    text = heard.prompt.upper()
    if model == JUDGE_MODEL:
        text = json.dumps({"reason": "It is polite.", "score": 1})
    return completion(text, model=model, tokens=(1000, 50))


def prepare(project, metrics=f"correct, {POLITE}", **suite):
    """Leave the suite with its recordings and its baseline."""
    project.provider.answer = answer
    project.suite(metrics=metrics, **suite)
    project.prepare()


def add_a_bug(project, in_cases="a"):
    """Change the output of the cases whose ids are these letters, and none of the app's requests."""
    bug = f"return ask(case.input) + '!' * (case.id in {in_cases!r})"
    project.edit("tests/test_demo.py", "return ask(case.input)", bug)


def keep_only_totals(project):
    """Make the baseline one of a release that did not tell a judge's usage from the app's."""
    for path in project.root.glob("baselines/*/usage/*.json"):
        usage = json.loads(path.read_text())
        del usage["judge"]
        path.write_text(json.dumps(usage) + "\n")
