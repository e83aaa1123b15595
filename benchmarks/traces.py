"""How CPU and memory grow when `harness import` is given ten times as many traces."""

import random
import tempfile

from benchmarks.growth import cell
from benchmarks.measuring import measured, new_project
from benchmarks.traffic import payload
from tests.support.provider import Provider, completion
from tests.support.traces import as_lines, chat_span, said, span

SIZES = (1000, 10_000)
_SPANS_A_LINE = 512  # as a collector sends them


def log(size):
    values = ({"request": payload(number), "response": completion("billing").body} for number in range(size))
    return as_lines(values)


def agent_spans(number):
    """An agent's run of two calls and a tool."""
    trace, question = f"{number:032x}", payload(number)["messages"][1]["content"]
    asked = [{"type": "tool_call", "id": "c", "name": "lookup", "arguments": {"order": number}}]
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "shipped"}]}
    history = [said("user", question), {"role": "assistant", "parts": asked}, result]
    yield span(trace, "root", {"input.value": question, "output.value": "It has shipped."})
    yield chat_span(trace, "one", history[:1], asked, at=1)
    yield chat_span(trace, "two", history, [{"type": "text", "content": "It has shipped."}], at=2)


def otlp(size):
    spans = []
    for flat in (each for number in range(size) for each in agent_spans(number)):
        attributes = [{"key": key, "value": {"stringValue": v}} for key, v in flat["attributes"].items()]
        ids = {"traceId": flat["trace_id"], "spanId": flat["span_id"], "parentSpanId": flat["parent_span_id"]}
        spans.append(ids | {"startTimeUnixNano": str(flat["start_time"]), "attributes": attributes})
    random.Random(0).shuffle(spans)
    batches = (spans[start : start + _SPANS_A_LINE] for start in range(0, len(spans), _SPANS_A_LINE))
    return as_lines({"resourceSpans": [{"scopeSpans": [{"spans": batch}]}]} for batch in batches)


def main():
    provider = Provider()
    print("\n| 10,000 traces | File | CPU | Peak memory |\n|---|---|---|---|")
    for words, export in (("A plain log", log), ("OTLP lines, with each trace's spans scattered", otlp)):
        costs = []
        for size in SIZES:
            with tempfile.TemporaryDirectory() as scratch:
                project = new_project(scratch, provider)
                project.write("export.jsonl", text := export(size))
                costs.append(measured(project, "harness", "import", "export.jsonl", "--suite", "grow"))
                assert f"Added {size:,} cases" in costs[-1].output, costs[-1].output
        small, large = costs
        figures = cell(small.cpu, large.cpu, "s"), cell(small.megabytes, large.megabytes, "MB")
        print(f"| {words} | {len(text) / 2**20:.0f} MB | {' | '.join(figures)} |", flush=True)
    provider.close()


if __name__ == "__main__":
    main()
