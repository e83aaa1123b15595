"""A news scorer on the openai SDK that pairs verdicts with articles by position, and hides every failure."""

import importlib.util
import json
import re

import pytest

from tests.support.provider import failure

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("fastapi"), reason="the app is built on FastAPI")

APP = '''
import json

from fastapi import FastAPI
from openai import OpenAI

api = FastAPI()
client = OpenAI(max_retries=0)
PROMPT = """You pick news for a reader. For each article, say whether it fits their interests.
Return JSON: {"results": [{"score": 0.0 to 1.0, "reason": "a few words"}]}, in the articles' order."""


def ask(interests, titles):
    listing = "\\n".join(f"{number}. {title}" for number, title in enumerate(titles, 1))
    reply = client.chat.completions.create(
        model="gpt-4o-mini",
        response_format={"type": "json_object"},
        messages=[
            {"role": "system", "content": PROMPT},
            {"role": "user", "content": f"Interests: {interests}\\n\\nArticles:\\n{listing}"},
        ],
    )
    return [verdict["score"] for verdict in json.loads(reply.choices[0].message.content)["results"]]


@api.post("/scores")
def scores(interests: str, titles: list[str]) -> list[float]:
    for _ in range(3):
        try:
            return (ask(interests, titles) + [0.0] * len(titles))[: len(titles)]
        except Exception:
            continue
    return [0.0] * len(titles)
'''
SUITE = """
import harness
from fastapi.testclient import TestClient
from app import api


def any_picked(case, output):
    return max(output) > 0.5


@harness.suite(cases="fixtures/cases.jsonl", metrics=[any_picked])
def news(case):
    params = {"interests": case.id}
    return TestClient(api).post("/scores", params=params, json=case.input).raise_for_status().json()
"""
PLACES = ["Lisbon", "Osaka", "Nairobi", "Quito", "Tromso", "Perth", "Tbilisi", "Halifax"]
STORIES = ["reopens harbour", "elects mayor", "hosts marathon", "floods again", "cuts tram fares"]
TITLES = [f"{PLACES[n % 8]} {STORIES[n % 5]}" for n in range(40)]
SLIPS = {
    "healthy": lambda titles: titles,
    "short": lambda titles: titles[:-1],
    "long": lambda titles: [*titles, "Nothing else"],
    "shifted": lambda titles: [*titles[:11], *titles[12:], "Nothing else"],
}


def answer(heard):
    slip = re.match(r"Interests: (\w+)", heard.prompt)[1]
    if slip == "outage":
        return failure(503)
    titles = SLIPS[slip](re.findall(r"^\d+\. (.*)", heard.prompt, re.MULTILINE))
    return json.dumps({"results": [{"score": 0.7, "reason": f"About how {title}."} for title in titles]})


def test_bad_batches_are_named_and_zeros_after_an_outage_are_unscored(project):
    project.provider.answer = answer
    project.write("app.py", APP)
    project.write("tests/test_news.py", SUITE)
    project.cases(*({"id": name, "input": TITLES} for name in [*SLIPS, "outage"]))
    said = project.record(code=3).stdout
    assert TITLES[11] in said
    project.accept("--allow-unscored")
    assert {name: (case["status"], case["findings"]) for name, case in project.check().cases.items()} == {
        "healthy": ("scored", []),
        "short": ("scored", ["count_mismatch"]),
        "long": ("scored", ["count_mismatch"]),
        "shifted": ("scored", ["shifted"]),
        "outage": ("unscored", ["server_error"]),
    }

    project.edit("app.py", "[0.0] * len(titles))[", "[0.5] * len(titles))[")
    assert "short: the output changed" in project.pytest(code=1).stdout
