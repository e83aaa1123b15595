import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

import harness
from examples.billing.app import STEPS, Hooks, answer_ticket
from harness import metrics

HERE = Path(__file__).parent
SERVER = StdioServerParameters(
    command=sys.executable,
    args=[str(HERE / "server.py"), str(HERE.parents[1] / "fixtures/billing")],
    # A validation error reaches the model, and its link would tie the recording to one pydantic version.
    env={"PYDANTIC_ERRORS_INCLUDE_URL": "0"},
)


def with_thousands_separators(arguments):
    return {
        name: f"{value:,}" if isinstance(value, int) and value >= 1000 else value
        for name, value in arguments.items()
    }


def found_invoice(case, output):
    return {"name": "find_invoice", "arguments": {"number": case.expected["invoice"]}} in output["calls"]


def named_cause(case, output):
    return all(word in output["answer"].lower() for word in case.expected["cause"])


@harness.suite(
    cases="fixtures/billing/tickets.jsonl",
    metrics=[
        found_invoice,
        named_cause,
        metrics.used_tools("list_invoices", "read_pricing", "read_deploy_log", in_order=True),
        metrics.max_turns(len(STEPS) + 1),
    ],
    variants={
        "healthy": {"hooks": Hooks()},
        "truncation": {"hooks": Hooks(after_tool=lambda result: result[:2000])},
        "retry_loop": {"hooks": Hooks(should_retry=lambda result: result == "[]")},
        "bad_argument": {"hooks": Hooks(before_tool=with_thousands_separators)},
        "untrimmed_history": {"hooks": Hooks(trim_history=lambda turns: turns)},
    },
    thresholds={"context_tokens": 800},
)
async def billing(case, hooks):
    async with Client(SERVER) as tools:
        return await answer_ticket(case.input, tools, hooks)
