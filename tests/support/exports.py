"""One run of a weather agent, written as each tracer exports it."""

import json

from harness.traces.formats.files import read_traces

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
FUNCTION = {"name": "weather", "description": "Look it up.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
ARGUMENTS = '{"city": "Oslo"}'
CALL = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}
SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": "Oslo?"}
ASKS = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "call_1", "content": "sunny"}
SAYS = {"role": "assistant", "content": "It is sunny."}
STEPS = [([SYSTEM, USER], ASKS), ([SYSTEM, USER, ASKS, RESULT], SAYS)]


def read(tmp_path, *values, on_request=lambda request: None):
    """Read a file that has each value on a line."""
    path = tmp_path / "traces.jsonl"
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return list(read_traces([path], on_request))


def body(messages, **fields):
    return {"model": "gpt-4o", "messages": messages, "tools": TOOLS, "temperature": 0} | fields


def completion(said, **fields):
    choice = {"index": 0, "message": said, "finish_reason": "tool_calls" if "tool_calls" in said else "stop"}
    return {"id": "c1", "object": "chat.completion", "model": "gpt-4o-1", "choices": [choice]} | fields


def span(span_id, attributes, parent="root", start=None, **fields):
    times = {"start_time": start, "end_time": start + 1} if start else {}
    head = {"trace_id": "t1", "span_id": span_id, "parent_span_id": parent, "name": span_id}
    return head | times | {"attributes": attributes} | fields


def with_parts(said):
    if said["role"] == "tool":
        part = {"type": "tool_call_response", "id": "call_1", "response": said["content"]}
    elif "tool_calls" in said:
        part = {"type": "tool_call", "id": "call_1", "name": "weather", "arguments": {"city": "Oslo"}}
    else:
        part = {"type": "text", "content": said["content"]}
    return {"role": said["role"], "parts": [part]}


def genai(messages, said):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.request.temperature": 0,
        "gen_ai.tool.definitions": TOOLS,
        "gen_ai.system_instructions": with_parts(messages[0])["parts"],
        "gen_ai.input.messages": [with_parts(each) for each in messages[1:]],
        "gen_ai.output.messages": [with_parts(said)],
    }


def as_json(attributes):
    return {name: json.dumps(item) if type(item) is list else item for name, item in attributes.items()}


def dotted(value, name=""):
    if type(value) is list:
        value = dict(enumerate(value))
    if type(value) is not dict:
        return {} if value is None else {name[1:]: value}
    return {key: leaf for part, item in value.items() for key, leaf in dotted(item, f"{name}.{part}").items()}


def older_names(messages, said):
    def flat(each):
        return each | {"tool_calls": [{"id": "call_1"} | CALL["function"]] if "tool_calls" in each else []}

    request = {"type": "chat", "functions": [FUNCTION | {"parameters": json.dumps(SCHEMA)}]}
    content = {"prompt": [flat(each) for each in messages], "completion": [flat(said)]}
    asked = {"request": {"model": "gpt-4o", "temperature": 0}}
    return dotted({"llm": {"request": request}, "gen_ai": content | asked})


def openinference(messages, said):
    """Nested, as Phoenix gives it."""

    def listed(each):
        return {"message": each | {"tool_calls": [{"tool_call": CALL}] if "tool_calls" in each else []}}

    llm = {
        "model_name": "gpt-4o-1",
        "invocation_parameters": json.dumps({"model": "gpt-4o", "temperature": 0}),
        "tools": [{"tool": {"json_schema": json.dumps(TOOLS[0])}}],
        "input_messages": [listed(each) for each in messages],
        "output_messages": [listed(said)],
    }
    return {"openinference": {"span": {"kind": "LLM"}}, "llm": llm}


def sdk_json(messages, said):
    values = {"input": body(messages), "output": completion(said)}
    sides = {
        side: {"value": json.dumps(item), "mime_type": "application/json"} for side, item in values.items()
    }
    return dotted(openinference(messages, said) | sides)


def sentry_names(messages, said):
    def python(each):
        return each | {"content": str(each["content"])}

    return {
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.request.temperature": 0,
        "gen_ai.tool.definitions": json.dumps([FUNCTION]),
        "gen_ai.system_instructions": json.dumps(with_parts(messages[0])["parts"]),
        "gen_ai.request.messages": json.dumps([python(each) for each in messages[1:]]),
        "gen_ai.response.text": json.dumps({"refusal": "None", "tool_calls": "None"} | python(said)),
    }


def spans(names):
    """The run's spans, in the order in which they ended."""
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather"}
    tool |= {"gen_ai.tool.call.arguments": ARGUMENTS, "gen_ai.tool.call.result": "sunny"}
    root = {"input.value": "Oslo?", "output.value": "It is sunny."}
    first, second = (names(*step) for step in STEPS)
    made = [span("a", first, start=2), span("tool", tool, start=4), span("b", second, start=6)]
    return [*made, span("root", root, "absent", 1)]


def any_value(value):
    if type(value) is list:
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    if type(value) is dict:
        return {"kvlistValue": {"values": [{"key": key, "value": any_value(value[key])} for key in value]}}
    return {"intValue": str(value)} if type(value) is int else {"stringValue": value}


def otlp(flat, resources="resourceSpans", scopes="scopeSpans"):
    converted = [
        {
            "traceId": each["trace_id"],
            "spanId": each["span_id"],
            "parentSpanId": each["parent_span_id"],
            "startTimeUnixNano": str((1_700_000_000 + each["start_time"]) * 10**9),
            "attributes": any_value(each["attributes"])["kvlistValue"]["values"],
        }
        for each in flat
    ]
    return {resources: [{scopes: [{"spans": converted}]}]}


def console(each):
    context = {"trace_id": f"0x{each['trace_id']}", "span_id": f"0x{each['span_id']}"}
    return {
        "context": context,
        "parent_id": f"0x{each['parent_span_id']}",
        "start_time": f"2026-01-01T00:00:0{each['start_time']}.000000Z",
        "attributes": each["attributes"],
    }


def in_events(each):
    content = {name: item for name, item in each["attributes"].items() if name.endswith("messages")}
    rest = {name: item for name, item in each["attributes"].items() if name not in content}
    event = {"name": "gen_ai.client.inference.operation.details", "attributes": content}
    return each | {"attributes": rest, "events": [event]}


def sentry_spans(flat):
    return [
        {key: each[key] for key in ("trace_id", "span_id", "parent_span_id")}
        | {"start_timestamp": each["start_time"], "data": each["attributes"]}
        | {"op": "gen_ai.chat" if "gen_ai.request.model" in each["attributes"] else "function"}
        for each in flat
    ]


def transaction(flat):
    *children, root = sentry_spans(flat)
    return {"type": "transaction", "contexts": {"trace": root}, "start_timestamp": 1, "spans": children}


def envelope(flat):
    items = sentry_spans(flat)
    for item in items:
        data = item.pop("data") | {"sentry.op": item.pop("op")}
        item["attributes"] = {name: {"value": value} for name, value in data.items()}
    other = [{"type": "client_report", "length": 9}, {"discarded_events": []}]
    return [{"sent_at": "2026-01-01"}, *other, {"type": "span", "item_count": 4}, {"items": items}]


def observations():
    def observation(start, kind, given, output, **fields):
        head = {"id": f"o{start}", "traceId": "t1", "type": kind, "startTime": f"2026-01-01 00:00:0{start}"}
        return head | {"parentObservationId": "o1", "input": given, "output": output} | fields

    generations = [
        observation(
            start,
            "GENERATION",
            json.dumps([*messages, {"role": "tool", "content": TOOLS[0]}]),
            json.dumps(said),
            providedModelName="gpt-4o-1",
            modelParameters={"temperature": 0, "max_tokens": "Infinity"},
            metadata=json.dumps({"ls_model_name": "gpt-4o"}),
        )
        for start, (messages, said) in zip((2, 4), STEPS, strict=True)
    ]
    root = observation(1, "SPAN", "Oslo?", "It is sunny.", parentObservationId=None)
    return [*generations[::-1], observation(3, "TOOL", ARGUMENTS, '"sunny"', name="weather"), root]


def langchain(said):
    kind = {"system": "System", "user": "Human", "assistant": "AI", "tool": "Tool"}[said["role"]]
    fields = {"content": said["content"] or ""}
    if "tool_calls" in said:
        fields["tool_calls"] = [{"name": "weather", "args": {"city": "Oslo"}, "id": "call_1"}]
    if kind == "Tool":
        fields["tool_call_id"] = "call_1"
    return {"lc": 1, "type": "constructor", "id": ["langchain", f"{kind}Message"], "kwargs": fields}


def runs():
    def run(start, kind, inputs, outputs, **fields):
        head = {"id": f"r{start}", "trace_id": "t1", "parent_run_id": "r1", "run_type": kind}
        return head | {"start_time": start, "inputs": inputs, "outputs": outputs} | fields

    messages, said = STEPS[1]
    by_langchain = run(
        4,
        "llm",
        json.dumps({"messages": [[langchain(each) for each in messages]]}),
        json.dumps({"generations": [[{"message": langchain(said)}]]}),
        extra={"invocation_params": {"model": "gpt-4o", "temperature": 0, "tools": TOOLS}},
    )
    return [
        run(1, "chain", '"Oslo?"', {"output": "It is sunny."}, parent_run_id=None),
        run(2, "llm", body(STEPS[0][0]), completion(ASKS)),
        run(3, "tool", {"input": "{'city': 'Oslo'}"}, {"output": langchain(RESULT)}, name="weather"),
        by_langchain,
    ]


def log():
    first, second = ({"request": body(messages), "response": completion(said)} for messages, said in STEPS)
    return [first | {"trace_id": "t1"}, second | {"output": "It is sunny."}]


LANGFUSE_TRACE = {"id": "t1", "input": json.dumps('"Oslo?"'), "output": "It is sunny."}
# The lines of each export.
EXPORTS = {
    "otlp": [otlp(spans(genai))],
    "otlp by lines": [otlp([each]) for each in spans(lambda *step: as_json(genai(*step)))],
    "tempo": [otlp(spans(older_names), "batches", "instrumentationLibrarySpans")],
    "spans": [spans(sdk_json)],
    "spans by lines": spans(lambda *step: dotted(openinference(*step))),
    "spans in a field": [{"spans": [in_events(each) for each in spans(genai)]}],
    "phoenix": [{"data": [console(each) for each in spans(openinference)]}],
    "sentry's names in otlp": [otlp(spans(sentry_names))],
    "sentry envelope": envelope(spans(sentry_names)),
    "sentry transaction": [transaction(spans(sentry_names))],
    "langfuse": [{"trace": LANGFUSE_TRACE, "observations": observations()}],
    "langfuse api": [{"data": [LANGFUSE_TRACE | {"observations": observations()}]}],
    "langfuse by lines": observations(),
    "langsmith": runs(),
    "langsmith nested": [[runs()[0] | {"child_runs": runs()[1:]}]],
    "log": log(),
}
