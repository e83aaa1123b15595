"""The tools of OpenAI Responses that have a type and no name."""

import pytest

from harness.diagnose.layers import diagnose
from harness.findings.agents import Thresholds, agent_findings
from harness.findings.trajectory import conversations
from harness.models import ToolCall
from harness.providers.decode import decode
from tests.support.damage import damaged
from tests.support.replies import ASKED, OPENAI, SSE, exchange, sse

LOOK = {"type": "function", "name": "look"}
SAID = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
RUN = {"commands": ["ls"]}
RAN = [{"stdout": "a.py", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
ASKS = {"server_label": "shop", "name": "refund", "arguments": "{}"}
# The declaration, the call, its name and arguments, the result, and how that result begins.
TOOLS = [
    (
        {"type": "shell"},
        {"type": "shell_call", "call_id": "c1", "action": RUN},
        ("shell", RUN),
        {"type": "shell_call_output", "call_id": "c1", "output": RAN},
        "a.py",
    ),
    (
        {"type": "local_shell"},
        {"type": "local_shell_call", "id": "i1", "call_id": "c1", "action": RUN},
        ("local_shell", RUN),
        {"type": "local_shell_call_output", "id": "c1", "output": "a.py"},
        "a.py",
    ),
    (
        {"type": "apply_patch"},
        {"type": "apply_patch_call", "call_id": "c1", "operation": {"path": "a"}},
        ("apply_patch", {"path": "a"}),
        {"type": "apply_patch_call_output", "call_id": "c1", "status": "completed", "output": "Made a."},
        "Made a.",
    ),
    (
        {"type": "computer_use_preview"},
        {"type": "computer_call", "call_id": "c1", "action": None, "actions": [{"type": "wait"}]},
        ("computer", [{"type": "wait"}]),
        {"type": "computer_call_output", "call_id": "c1", "output": {"file_id": "f"}},
        "screenshot ",
    ),
    (
        {"type": "tool_search", "execution": "client"},
        {"type": "tool_search_call", "call_id": "c1", "execution": "client", "arguments": {"q": "a"}},
        ("tool_search", {"q": "a"}),
        {"type": "tool_search_output", "call_id": "c1", "execution": "client", "tools": [LOOK]},
        '["look"]',
    ),
    (
        {"type": "video_read", "execution": "client"},
        {"type": "video_metadata_call", "call_id": "c1", "execution": "client", "video_id": "v"},
        ("video_metadata", {"video_id": "v"}),
        {"type": "video_metadata_call_output", "call_id": "c1", "output": "9 s"},
        "9 s",
    ),
    (
        {"type": "mcp", "server_label": "shop"},
        {"type": "mcp_approval_request", "id": "c1", **ASKS},
        ("mcp_approval_request", ASKS),
        {"type": "mcp_approval_response", "approval_request_id": "c1", "approve": True},
        "approved",
    ),
]


def turn(tools, history, output, stream=False):
    request = {"model": "gpt-5", "tools": tools, "input": [*ASKED, *history]}
    reply = {"status": "completed", "output": output}
    if not stream:
        return exchange(f"{OPENAI}/responses", request, reply)
    events = [
        {"type": f"response.output_item.{step}", "output_index": index, "item": item}
        for index, item in enumerate(output)
        for step in ("added", "done")
    ]
    events.append({"type": "response.completed", "response": reply})
    return exchange(f"{OPENAI}/responses", request, sse(events), SSE)


SAMPLES = [turn([tool], [made, result], [made], stream=True) for tool, made, _, result, _ in TOOLS]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("tool", "made", "read", "result", "said"), TOOLS)
def test_a_round_trip_is_a_declared_call_with_its_result(tool, made, read, result, said, stream):
    first = turn([LOOK, tool], [], [made], stream)
    calls = [decode(*first), decode(*turn([LOOK, tool], [made, result], [SAID], stream))]
    assert (calls[0].tool_calls, calls[0].finish) == ([ToolCall(*read, "c1")], "tool_calls")
    [conversation] = conversations(calls)
    assert conversation.turns[0].uses[0].result.startswith(said)
    assert diagnose(calls, None).findings == agent_findings(calls, Thresholds()) == []
    assert decode(*damaged(first, "empty")).tool_calls == []


@pytest.mark.parametrize(
    "result",
    [
        {"type": "shell_call_output", "output": [{"outcome": {"type": "exit", "exit_code": 2}}]},
        {"type": "shell_call_output", "output": [{"outcome": {"type": "timeout"}}]},
        {"type": "apply_patch_call_output", "status": "failed"},
    ],
)
def test_a_result_says_when_it_failed(result):
    assert decode(*turn([], [result], [])).messages[-1].is_error


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "items",
    [
        [
            {"type": "tool_search_call", "execution": "server"},
            {"type": "tool_search_output", "execution": "server"},
        ],
        [{"type": "clock_call", "call_id": "c1"}, {"type": "clock_call_output", "call_id": "c1"}],
        [
            {"type": "shell_call", "call_id": "c1", "environment": {"type": "container_reference"}},
            {"type": "shell_call_output", "call_id": "c1", "output": RAN},
        ],
    ],
)
def test_what_the_provider_ran_is_no_tool_call(items, stream):
    call = decode(*turn([], items, items, stream))
    assert (call.tool_calls, call.has_media, len(call.messages)) == ([], True, 1)


def test_tools_may_be_declared_along_the_way():
    added = {"type": "additional_tools", "role": "developer", "tools": [LOOK]}
    found = {"type": "tool_search_output", "execution": "server", "tools": [LOOK | {"name": "buy"}]}
    call = decode(*turn([{"type": "web_search"}], [added], [found]))
    assert (list(call.tools), len(call.messages)) == (["look", "buy"], 1)
