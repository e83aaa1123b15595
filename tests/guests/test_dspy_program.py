"""A DSPy program with its cache off, which asks in each of the ways that the default client has."""

import importlib.util

import pytest

from tests.support import replies
from tests.support.provider import Reply

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("dspy"), reason="`make guests` installs DSPy")

APP = """
import asyncio
import os

# If DSPy fetched its list of models, the provider would hear of it.
os.environ["LITELLM_MODEL_COST_MAP_URL"] = os.environ["OPENAI_BASE_URL"] + "/models.json"

import dspy

lm = dspy.LM("openai/gpt-4o-mini", api_base=os.environ["OPENAI_BASE_URL"], cache=False, num_retries=0)
dspy.configure(lm=lm)
predict = dspy.Predict("question -> answer")


async def streamed(question):
    listener = dspy.streaming.StreamListener(signature_field_name="answer")
    parts = [part async for part in dspy.streamify(predict, stream_listeners=[listener])(question=question)]
    return parts[-1]


def ask(way):
    if way == "async":
        return asyncio.run(predict.acall(question=way)).answer
    return (asyncio.run(streamed(way)) if way == "streamed" else predict(question=way)).answer
"""
SUITE = """
import harness
from app import ask


@harness.suite(cases="fixtures/cases.jsonl")
def capitals(case):
    return ask(case.input)
"""
WAYS = ("sync", "async", "streamed")


def answer(heard):
    exchange = replies.openai_responses("<answer>Paris</answer>", stream=bool(heard.json.get("stream")))
    return Reply(headers={"content-type": exchange.headers["content-type"]}, chunks=exchange.chunks)


def test_each_way_of_asking_is_recorded_and_replayed(project):
    project.provider.answer = answer
    project.write("app.py", APP)
    project.write("tests/test_capitals.py", SUITE)
    project.cases(*({"id": way, "input": way} for way in WAYS))
    project.record()
    project.accept()
    assert [case["output"] for case in project.check().cases.values()] == ["Paris"] * len(WAYS)
    assert [heard.path for heard in project.provider.heard] == ["/v1/responses"] * len(WAYS)
    assert sorted(bool(heard.json.get("stream")) for heard in project.provider.heard) == [False, False, True]
