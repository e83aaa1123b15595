"""From an export to a gate, through the real command and the real SDK."""

from harness.traces.importing.choosing import case_id
from tests.support.provider import completion
from tests.support.traces import as_lines, chat_span, logged, said, span

AGENT = """
import json
from openai import OpenAI

client = OpenAI()
TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}]


def lookup(order: int) -> dict:
    open("ran", "w").close()
    return {"state": "live"}


def answer(question, stream):
    messages = [{"role": "user", "content": question}]
    while True:
        asked = {"model": "gpt-4o-mini", "messages": messages, "tools": TOOLS}
        if stream:
            with client.chat.completions.stream(**asked | {"tools": [strict(TOOLS[0])]}) as events:
                said = events.get_final_completion().choices[0].message
        else:
            said = client.chat.completions.create(**asked).choices[0].message
        if not said.tool_calls:
            return said.content
        messages.append(said.model_dump(exclude_none=True))
        for call in said.tool_calls:
            result = lookup(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


def strict(tool):
    return tool | {"function": tool["function"] | {"strict": True}}
"""


def agent_trace(trace, question, output):
    asked = [{"type": "tool_call", "id": "c1", "name": "lookup", "arguments": {"order": 7}}]
    result = {
        "role": "tool",
        "parts": [{"type": "tool_call_response", "id": "c1", "response": {"state": "lost"}}],
    }
    history = [said("user", question), {"role": "assistant", "parts": asked}, result]
    return [
        span(trace, "root", {"input.value": question, "output.value": output}),
        chat_span(trace, "one", history[:1], asked, at=1),
        chat_span(trace, "two", history, [{"type": "text", "content": "It has arrived."}], at=2),
    ]


def test_an_agent_s_bad_reply_replays_with_no_key_no_provider_and_no_tool(project, provider):
    spans = agent_trace("t1", "Where is 7?", "It has arrived.") + agent_trace("t2", "And 7?", "Other words.")
    project.write("export.jsonl", as_lines(spans))
    project.write("app.py", AGENT)
    project.harness("import", "export.jsonl", "--suite", "demo", "--cases", "fixtures/cases.jsonl")
    project.suite("return answer(case.input, True)", options='tools=["app:lookup"]')
    project.keys = {}

    printed = project.record("--offline", "-n", "2").stdout

    assert "1 of 2 traced cases reproduced" in printed
    assert f"Reproduced: {case_id('t1')}" in printed
    assert '- "Other words."' in printed
    assert "not compared: tools" in printed
    project.accept()
    project.check()
    assert set(project.outputs().values()) == {"It has arrived."}
    assert provider.heard == []
    assert not (project.root / "ran").exists()


def test_offline_sends_nothing_and_plain_record_pays_for_the_rest(project, provider):
    project.cases("written")
    project.suite()
    project.write("export.jsonl", as_lines([logged("a", "old"), logged("b", "old", system="Be brief.")]))
    project.harness("import", "export.jsonl", "--suite", "demo")

    missed = project.record("--offline", code=3).stdout
    assert "- Be brief." in missed
    assert "+ Answer in one word." in missed
    assert provider.heard == []

    printed = project.record().stdout
    assert sorted(heard.prompt for heard in provider.heard) == ["b", "written"]
    assert sorted(project.outputs().values()) == ["B", "WRITTEN", "old"]
    assert "with 0 of the trace's 1 reply replayed" in printed

    project.harness("rebuild", "demo", "--fresh")
    assert "old" not in project.outputs().values()


def test_a_live_tool_never_follows_a_traced_one(project, provider):
    project.write("export.jsonl", as_lines(agent_trace("t1", "Where is 7?", "It has arrived.")))
    project.write("app.py", AGENT)
    project.harness("import", "export.jsonl", "--suite", "demo", "--cases", "fixtures/cases.jsonl")
    project.suite("return [answer(case.input, False), lookup(8)]", options='tools=["app:lookup"]')
    provider.answer = lambda heard: completion(heard.json["messages"][-1]["content"])
    project.record()
    assert list(project.outputs().values()) == [['{"state": "live"}', {"state": "live"}]]


def test_prune_deletes_the_trace_of_a_deleted_case(project):
    project.write("export.jsonl", as_lines([logged("a", "old"), logged("private", "old")]))
    project.harness("import", "export.jsonl", "--suite", "demo", "--cases", "fixtures/cases.jsonl")
    project.suite()
    kept, _ = (project.root / "fixtures/cases.jsonl").read_text().splitlines()
    project.write("fixtures/cases.jsonl", kept)
    project.prepare()
    assert "1 trace with no case" in project.harness("prune").stdout
    left = project.files("cassettes/demo/traces")
    assert len(left) == 2  # the other's trace, and what it has answered
    assert b'"private"' not in b"".join(left.values())


def test_an_offline_run_does_not_stand_for_the_live_run_that_a_failed_proof_needs(project, provider):
    body = """
        client.post(os.environ["OPENAI_BASE_URL"] + "/export")
        return os.path.exists("exported") and os.remove("exported") is None
    """
    project.cases("a")
    project.suite(body)
    provider.answer = lambda heard: project.write("exported", "") or "done"
    project.record(code=3)
    project.keys = {}
    assert "Its replay did not match" in project.record("--offline", code=3).stdout
    project.accept(code=3)


def test_an_object_or_a_long_output_is_compared_as_its_data(project):
    lines = [logged(question, "old", output={"text": "old" * int(question)}) for question in ("1", "2000")]
    lines.append(logged("3000", "old", output={"text": "old"}))
    project.write("export.jsonl", as_lines(lines))
    project.harness("import", "export.jsonl", "--suite", "demo", "--cases", "fixtures/cases.jsonl")
    top = "import pydantic\nclass Said(pydantic.BaseModel):\n    text: str"
    project.suite("return Said(text=ask(case.input) * int(case.input))", top=top)
    assert "2 of 3 traced cases reproduced" in project.record("--offline").stdout


def test_a_failed_offline_proof_stops_accept_until_one_passes(project):
    project.write("export.jsonl", as_lines([logged("a", "old")]))
    project.harness("import", "export.jsonl", "--suite", "demo", "--cases", "fixtures/cases.jsonl")
    project.suite("""
        is_warm = os.path.exists("cache") or open("cache", "w").close()
        return [ask(case.input), is_warm]
    """)
    project.record("--offline", code=3)
    project.accept(code=3)
    project.suite()
    project.record("--offline")
    project.accept()


def test_the_suite_that_import_prints_runs_as_it_is(project):
    project.write("export.jsonl", as_lines([logged("a", "old", input={"question": "a"})]))
    printed = project.harness("import", "export.jsonl", "--suite", "demo").stdout
    project.write(
        "tests/test_demo.py", printed[printed.index("    import harness") : printed.index("Run the")]
    )
    project.edit("app.py", "def ask(", "def answer(question):\n    return ask(question)\n\n\ndef ask(")
    project.keys = {}
    assert "1 of 1 traced case reproduced" in project.record("--offline").stdout
    project.accept()
    project.check()
