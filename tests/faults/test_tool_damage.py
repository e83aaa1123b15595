"""Cutting and failing the results of recorded tools."""

import json
from datetime import date
from subprocess import CompletedProcess

import pytest

from harness.faults.damage import KINDS, TOOL_KINDS, damage
from harness.intercept.tools import wire
from harness.intercept.tools.values import from_data, to_data
from harness.models import Request, Response

FUNCTION = wire.request_for(wire.PYTHON, "db:lookup", {})
MCP = wire.request_for(wire.MCP, "tools/call/lookup", {})
TEXT = {"content": [{"type": "text", "text": "0123456789"}], "structuredContent": {"result": "0123456789"}}


def damaged(request, reply, kind):
    result = damage(request, Response(200, {}, [wire.encoded(reply)]), kind, 1)
    return result and from_data(json.loads(result.response.body), pytest.fail)


@pytest.mark.parametrize(
    ("whole", "cut"),
    [
        ("0123456789", "0123"),
        ({"rows": [1, 2, 3, 4, 5], "on": date(2026, 1, 2)}, {"rows": [1, 2], "on": date(2026, 1, 2)}),
        ((0, b"0123456789"), (0, b"0123")),
        (
            CompletedProcess("a very long command", 0, "01234"),
            CompletedProcess("a very long command", 0, "01"),
        ),
    ],
)
def test_a_cut_result_keeps_its_type(whole, cut):
    assert repr(damaged(FUNCTION, {"result": to_data(whole)}, "tool_cut")["result"]) == repr(cut)


def test_both_copies_of_an_mcp_result_are_cut():
    assert json.dumps(damaged(MCP, {"result": TEXT}, "tool_cut")).count('"0123"') == 2


def test_an_mcp_tool_fails_as_servers_report_it():
    failure = {"content": [{"type": "text", "text": "The tool failed."}], "isError": True}
    assert damaged(MCP, {"result": TEXT}, "tool_error") == {"result": failure}


@pytest.mark.parametrize(
    ("asked", "reply", "kinds"),
    [
        (FUNCTION, {"result": 5}, ["tool_cut", *KINDS]),
        (FUNCTION, {"error": to_data(KeyError("a long key"))}, TOOL_KINDS),
        (MCP, {"result": TEXT | {"isError": True}}, TOOL_KINDS),
        (wire.request_for(wire.MCP, "tools/list", {}, reads=True), {"result": TEXT}, TOOL_KINDS),
        (Request("GET", "https://example.com/", {}, b""), {"result": TEXT}, TOOL_KINDS),
    ],
)
def test_a_kind_does_not_apply_to_other_replies(asked, reply, kinds):
    assert not any(damaged(asked, reply, kind) for kind in kinds)
