"""The examples' apps under real instrumentors: traced, imported into an empty project, and replayed."""

import importlib.util
import json
import shutil
from pathlib import Path

import pytest

from harness.baselines.baseline import read_baseline
from harness.settings import Project
from tests.support.project import UserProject
from tests.support.provider import events, stream

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("openinference"), reason="it needs the instrumentors in traces.txt"
)

REPOSITORY = Path(__file__).parents[2]
# No instrumentor sees `auditor.ollama`, which calls through urllib, and OTel has none for Anthropic's SDK.
VARIANTS = ["triage", "feed.by_id", "feed.positional", "billing.healthy", "billing.bad_argument"]
TRACERS = {
    "openinference": [*VARIANTS, "auditor.anthropic"],
    "otel": VARIANTS,
    "sentry": [*VARIANTS, "auditor.anthropic"],
}

TRACING = """
import contextlib, json, os

KIND = os.environ["TRACER"]
if KIND == "sentry":
    import sentry_sdk
    from sentry_sdk.integrations.anthropic import AnthropicIntegration
    from sentry_sdk.integrations.openai import OpenAIIntegration

    class ToFile(sentry_sdk.transport.Transport):
        def capture_envelope(self, envelope):
            with open(export, "ab") as file:
                file.write(envelope.serialize())

    sentry_sdk.init(
        "http://key@127.0.0.1:1/1",
        transport=ToFile,
        traces_sample_rate=1.0,
        auto_enabling_integrations=False,
        integrations=[OpenAIIntegration(), AnthropicIntegration()],
        data_collection={"gen_ai": {"inputs": True, "outputs": True}},
    )

    def root():
        sentry_sdk.traces.new_trace()
        return sentry_sdk.start_span(name="run", parent_span=None)

    flush = sentry_sdk.flush
else:
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    class ToFile:
        def write(self, text):
            with open(export, "a") as file:
                file.write(text)

        def flush(self): ...

    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=ToFile())))
    trace.set_tracer_provider(provider)
    if KIND == "otel":
        os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
        os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
        from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
    else:
        from openinference.instrumentation.anthropic import AnthropicInstrumentor
        from openinference.instrumentation.openai import OpenAIInstrumentor

        AnthropicInstrumentor().instrument()
    OpenAIInstrumentor().instrument()

    def root():
        return provider.get_tracer("app").start_as_current_span("run")

    flush = provider.force_flush


def traced(name, given, app):
    global export
    export = f"{name}.json"
    with root() as span:
        span.set_attribute("input.value", json.dumps(given))
        span.set_attribute("output.value", json.dumps(app()))
    flush()
"""

EXAMPLES = """
import asyncio, importlib, inspect


def example(variant):
    name = variant.partition(".")[0]
    return getattr(importlib.import_module(f"examples.{name}.test_{name}"), name).__harness_suite__


def run(variant, case):
    suite = example(variant)
    output = suite.function(case, **suite.variants[variant])
    return asyncio.run(output) if inspect.iscoroutine(output) else output
"""

PRODUCTION = """
import sys
from pathlib import Path
from tracing import traced
import harness
from running import example, run

harness.stage = lambda *arguments: None  # only a suite can note one
for variant in sys.argv[1:]:
    for case, _ in example(variant).load(Path()):
        with harness.replay(example(variant).name):
            traced(variant, case.input, lambda: run(variant, case))
"""

SUITE = """
@harness.suite(cases="fixtures/{name}.jsonl")
def {name}(case):
    return run("{variant}", case)
"""

# Has the examples ask for each reply as a stream.
STREAMING = """
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.resources.chat.completions import AsyncCompletions, Completions

create, create_async = Completions.create, AsyncCompletions.create


def joined(chunks):
    state = ChatCompletionStreamState()
    for chunk in chunks:
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


async def streamed_async(self, **asked):
    return joined([chunk async for chunk in await create_async(self, **asked, stream=True)])


Completions.create = lambda self, **asked: joined(create(self, **asked, stream=True))
AsyncCompletions.create = streamed_async
"""


def with_examples(project, *folders):
    for folder in ("examples", "fixtures", *folders):
        shutil.copytree(REPOSITORY / folder, project.root / folder)
    project.write("running.py", EXAMPLES)
    project.write("pytest.ini", "[pytest]\ntestpaths = tests")
    project.keys = {}
    return project


def outputs_by_input(project, cases, rows):
    lines = (project.root / cases).read_text().splitlines()
    by_id = {row["id"]: row.get("output") for row in rows}
    return {json.dumps(case["input"], sort_keys=True): by_id[case["id"]] for case in map(json.loads, lines)}


def real_outputs(project, variant):
    rows = [row.model_dump() for row in read_baseline(Project.at(REPOSITORY), variant).rows]
    name = variant.partition(".")[0]
    [cases] = [
        *project.root.glob(f"fixtures/{name}.jsonl"),
        *project.root.glob(f"fixtures/{name}/[rt]*s.jsonl"),
    ]
    return outputs_by_input(project, cases, rows)


@pytest.mark.parametrize("tracer", TRACERS)
def test_the_examples_give_the_outputs_of_their_real_cassettes(tmp_path, provider, tracer):
    variants = TRACERS[tracer]
    production = with_examples(UserProject(tmp_path / "production", provider), "cassettes")
    production.write("tracing.py", TRACING)
    production.write("production.py", PRODUCTION)
    production.run("python", "production.py", *variants, env={"TRACER": tracer})

    empty = with_examples(UserProject(tmp_path / "empty", provider))
    names = {variant: f"traced_{variant.replace('.', '_')}" for variant in variants}
    suites = "".join(SUITE.format(name=name, variant=variant) for variant, name in names.items())
    empty.write("tests/test_traced.py", f"import harness\nfrom running import run\n{suites}")
    for variant, name in names.items():
        empty.harness("import", str(production.root / f"{variant}.json"), "--suite", name)

    for conftest in ("", STREAMING):
        empty.write("tests/conftest.py", conftest)
        printed = empty.record("--offline").stdout
        assert "Not reproduced" not in printed
        assert printed.count("reproduced production's output") == len(variants)
        cards = {suite["card"]["name"]: suite["card"] for suite in empty.receipt()["suites"]}
        for variant, name in names.items():
            replayed = outputs_by_input(empty, f"fixtures/{name}.jsonl", cards[name]["rows"])
            assert replayed == real_outputs(empty, variant)
    assert b"text/event-stream" in b"".join(empty.files("cassettes/traced_billing_healthy").values())


STREAMING_AGENT = """
import json
from openai import OpenAI
from streaming import joined

client = OpenAI()
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


def weather(city: str) -> str:
    return "sunny"


def answer(question):
    messages = [{"role": "user", "content": question}]
    while True:
        asked = {"model": "gpt-4o-mini", "messages": messages, "tools": TOOLS}
        chunks = client.chat.completions.create(**asked, stream=True)
        said = joined(chunks).choices[0].message
        if not said.tool_calls:
            return said.content
        [call] = said.tool_calls
        made = {"name": call.function.name, "arguments": call.function.arguments}
        calls = [{"id": call.id, "type": "function", "function": made}]
        messages.append({"role": "assistant", "tool_calls": calls})
        result = weather(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
"""


def streamed_turn(heard):
    if heard.prompt == "sunny":
        return stream(events("It is ", "sunny."))
    opening, *rest = events("", finish="tool_calls")
    function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
    calls = [{"index": 0, "id": "call_1", "type": "function", "function": function}]
    delta = f'"role": "assistant", "tool_calls": {json.dumps(calls)}'
    return stream([opening.replace(b'"content": ""', delta.encode()), *rest])


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_stream_with_a_tool_call_is_traced_and_replayed(project, provider, tracer):
    provider.answer = streamed_turn
    project.write("tracing.py", TRACING)
    project.write("streaming.py", STREAMING.partition("async def")[0])
    project.write("app.py", STREAMING_AGENT)
    production = "from tracing import traced; import app; traced('run', 'Oslo?', lambda: app.answer('Oslo?'))"
    project.run("python", "-c", production, env=project.keys | {"TRACER": tracer})
    assert len(provider.heard) == 2

    project.keys = {}
    project.edit("app.py", 'return "sunny"', "raise AssertionError")
    project.harness("import", "run.json", "--suite", "demo", "--cases", "fixtures/cases.jsonl")
    project.suite("return answer(case.input)", options='tools=["app:weather"]')
    assert "1 of 1 traced case reproduced" in project.record("--offline").stdout
    assert list(project.outputs().values()) == ["It is sunny."]
    assert len(provider.heard) == 2
