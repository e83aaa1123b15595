import harness
from examples.replies.app import draft

VERDICT = {
    "type": "object",
    "properties": {"reason": {"type": "string", "maxLength": 120}, "score": {"enum": [0, 1]}},
    "required": ["reason", "score"],
}

asks = harness.metrics.judge(
    "The reply asks the customer for a detail, such as an order number or an error message.",
    model="smollm2",
    base_url="http://127.0.0.1:11434/v1",
    name="asks",
    options={
        "temperature": 0,
        "response_format": {"type": "json_schema", "json_schema": {"name": "verdict", "schema": VERDICT}},
    },
)


@harness.suite(cases="fixtures/replies.jsonl", metrics=[asks])
def replies(case):
    return draft(case.input)
