"""From `harness init` to a red gate, with each stack's app as its own quick start would write it."""

import hashlib
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import pytest

from harness.gate.receipt import Receipt
from tests.support import replies
from tests.support.project import KEY
from tests.support.provider import Reply

SUITE = """
import app
import harness


def correct(case, output):
    return output == case.expected
"""
WAY = """

@harness.suite(cases="fixtures/sentiment.jsonl", metrics=[correct])
def {way}(case):
    return app.{way}(case.input)
"""
WAYS = ("plain", "awaited", "streamed")
LOCAL_LISTS = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def reply(heard, text="", arguments=None, tool="look"):
    """Answer on the route that was asked, with new ids each time, as a real provider does."""
    build = replies.openai_chat
    if heard.path.endswith("/responses"):
        build = replies.openai_responses
    elif "/models/gemini" in heard.path:
        build = replies.gemini
    is_streamed = bool(heard.json.get("stream")) or ":stream" in heard.path
    exchange = build(text, arguments, stream=is_streamed)
    names = {"look": tool} | {name: name + uuid.uuid4().hex for name in ("c1", "f1", "m1", "r1")}
    body = b"".join(exchange.chunks).decode()
    for old, new in names.items():
        body = body.replace(f'"{old}"', f'"{new}"')
    return Reply(headers={"content-type": exchange.headers["content-type"]}, chunks=[body.encode()])


def sentiment(heard):
    return "Positive" if b"Boils" in heard.body or b"winters" in heard.body else "Negative"


def after_a_tool(heard):
    looked = b"four stars" in heard.body
    return reply(heard, sentiment(heard)) if looked else reply(heard, arguments={"product": "item"})


def after_a_repair(heard):
    fits = b"Mixed" in heard.body or heard.json.get("stream")
    verdict = {"sentiment": sentiment(heard) if fits else "Mixed"}
    tool = heard.json["tools"][0]
    return reply(heard, arguments=verdict, tool=tool.get("function", tool)["name"])


def after_code(heard):
    code = f"final_answer({sentiment(heard)!r})" if b"four stars" in heard.body else "print(look('item'))"
    return reply(heard, f"Thought: one more step.\n<code>\n{code}\n")


def after_retrieval(heard):
    if not heard.path.endswith("/embeddings"):
        assert b"Buyers of" in heard.body
        return reply(heard, sentiment(heard))
    texts = heard.json["input"]
    if isinstance(texts, str):
        texts = [texts]
    vectors = [[byte / 256 for byte in hashlib.sha256(text.encode()).digest()] for text in texts]
    data = [{"object": "embedding", "index": at, "embedding": vector} for at, vector in enumerate(vectors)]
    usage = {"prompt_tokens": 10, "total_tokens": 10}
    return Reply({"object": "list", "model": heard.json["model"], "data": data, "usage": usage})


@dataclass
class Stack:
    package: str
    answer: Callable
    calls: int  # for one review, in all the ways together
    calls_on_import: int = 0


STACKS = {
    "langgraph": Stack("langgraph", after_a_tool, 6),
    "agents": Stack("openai-agents", after_a_tool, 6),
    "litellm": Stack("litellm", lambda heard: reply(heard, sentiment(heard)), 3),
    "instructor": Stack("instructor", after_a_repair, 5),
    "dspy": Stack("dspy", lambda heard: reply(heard, f"<sentiment>{sentiment(heard)}</sentiment>"), 3),
    "crewai": Stack("crewai", after_a_tool, 6),
    "llama_index": Stack("llama-index-core", after_retrieval, 6, calls_on_import=1),
    "haystack": Stack("haystack-ai", after_retrieval, 6, calls_on_import=1),
    "smolagents": Stack("smolagents", after_code, 6),
    "adk": Stack("google-adk", after_a_tool, 6),
}


def needs(stack):
    is_installed = any(metadata.distributions(name=STACKS[stack].package))
    return pytest.mark.skipif(not is_installed, reason=f"`make stack-{stack}` installs it")


def each_of(*stacks):
    return pytest.mark.parametrize("stack", [pytest.param(stack, marks=needs(stack)) for stack in stacks])


def add_app(project, stack):
    home = project.root.with_name("home")
    home.mkdir()
    project.env |= LOCAL_LISTS | NO_TELEMETRY | {"HOME": str(home)}
    if stack == "adk":
        project.env["GOOGLE_GEMINI_BASE_URL"] = project.provider.url
        project.keys = {"GOOGLE_API_KEY": KEY}
    del project.env["PYTEST_ADDOPTS"]  # a stack's own pytest plugins load too
    project.provider.answer = STACKS[stack].answer
    project.write("app.py", (Path(__file__).with_name("stacks") / f"{stack}_app.py").read_text())


@each_of(*STACKS)
def test_a_new_user_gets_from_init_to_a_red_gate(project, stack):
    add_app(project, stack)
    project.commit()
    project.harness("init")
    project.write("tests/test_sentiment.py", SUITE + "".join(WAY.format(way=way) for way in WAYS))
    reviews = len((project.root / "fixtures/sentiment.jsonl").read_text().splitlines())

    project.record()
    project.provider.close()
    assert len(project.provider.heard) == reviews * STACKS[stack].calls + STACKS[stack].calls_on_import
    assert Receipt.model_validate(project.receipt()).warnings == []
    folders = {"_credentials", *WAYS}
    if STACKS[stack].calls_on_import:
        folders.add("_shared")
    assert {path.name for path in (project.root / "cassettes").iterdir()} == folders

    project.accept()
    green = project.pytest().stdout
    assert all(f"{way}: same. correct 100.0%; coverage {reviews}/{reviews}" in green for way in WAYS)

    project.edit("app.py", "text.lower()", "text.upper()")
    assert project.pytest(code=1).stdout.count("this is your code") == len(WAYS)

    project.edit("app.py", "text.upper()", "text.lower()")
    project.edit("app.py", "Answer with", "Reply with")
    missed = project.pytest(code=3).stdout
    assert re.search(r"^ +- .*Answer with that one word.*\n +\+ .*Reply with", missed, re.MULTILINE)
    assert missed.count(": no verdict") == len(WAYS)


def leave_lists_to_us(project):
    """Unset the variables. If a list were then fetched, the provider would hear of it."""
    for name in LOCAL_LISTS:
        del project.env[name]
    for name in ("LITELLM_MODEL_COST_MAP_URL", "LITELLM_ANTHROPIC_BETA_HEADERS_URL"):
        project.env[name] = f"{project.provider.url}/list.json"


@needs("litellm")
def test_litellm_fetches_no_list(project):
    add_app(project, "litellm")
    leave_lists_to_us(project)
    project.env["ANTHROPIC_API_BASE"] = project.provider.url
    project.keys["ANTHROPIC_API_KEY"] = KEY
    project.provider.answer = lambda heard: Reply(b"".join(replies.anthropic("Positive").chunks))
    asked = (
        "{'model': 'anthropic/claude-haiku-4-5', 'extra_headers': {'anthropic-beta': 'files-api-2025-04-14'}}"
    )
    project.suite(f"return completion(**request(case.input) | {asked}).choices[0].message.content")
    project.record_once()
    assert [heard.path for heard in project.provider.heard] == ["/v1/messages"] * 2


@needs("dspy")
def test_dspy_fetches_no_list(project):
    add_app(project, "dspy")
    leave_lists_to_us(project)
    project.suite("return plain(case.input)")
    project.record_once()
    assert [heard.path for heard in project.provider.heard] == ["/v1/responses"] * 2


@needs("dspy")
def test_a_case_neither_reads_nor_fills_dspy_s_disk_cache(project):
    add_app(project, "dspy")
    project.run("python", "-c", "import app; app.plain('a')", env=project.keys)
    project.suite("return plain(case.input)")
    project.record_once()
    assert len(project.recordings()) == 2
    project.provider.heard.clear()
    project.run("python", "-c", "import app; app.plain('a'); app.plain('b')", env=project.keys)
    assert len(project.provider.heard) == 1


@needs("dspy")
@pytest.mark.parametrize(
    ("between", "calls"),
    [
        ("pass", 1),
        ("dspy.cache.reset_memory_cache()", 2),
        ("dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)", 3),
    ],
)
def test_dspy_s_cache_works_within_one_sample(project, between, calls):
    add_app(project, "dspy")
    project.cases("a")
    project.suite(f"plain('a')\n{between}\nplain('a')\nreturn plain('a')", options="samples=2")
    project.record_once()
    assert len(project.provider.heard) == 2 * calls
