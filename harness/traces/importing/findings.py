"""What our layers and checks see in a trace, with no app."""

from harness.diagnose.layers import diagnose
from harness.findings.registry import BUILT_IN_CHECKS, run_checks
from harness.findings.thresholds import Thresholds
from harness.models import Call, Request, Response
from harness.providers.messages import tool_call
from harness.traces.model import Trace, TracedCall

FAILED_CALL = "failed_call"
_THRESHOLDS = Thresholds.of({})


def findings_in(trace: Trace) -> list[str]:
    """Return the names of a trace's causes and findings."""
    calls = [_as_call(call) for call in trace.calls if call.answer and call.operation == "chat"]
    findings = [*diagnose(calls, None).findings, *run_checks(BUILT_IN_CHECKS, calls, _THRESHOLDS)]
    names = {finding.name for finding in findings}
    if any(call.error for call in trace.calls):
        names.add(FAILED_CALL)
    return sorted(names)


def _as_call(traced: TracedCall) -> Call:
    answer = traced.answer
    assert answer is not None
    tools = {name: tool.get("parameters", {}) for name, tool in (traced.tools or {}).items()}
    return Call(
        Request("POST", "", {}, b""),
        Response(200),
        provider="trace",
        operation="chat",
        model=traced.model or answer.model,
        messages=traced.messages,
        tools=tools,
        json_mode=traced.options.get("response_format") == "json",
        reply_schema=traced.options.get("response_schema"),
        previous_id=traced.options.get("previous_response_id"),
        id=answer.id,
        text=answer.text,
        tool_calls=[tool_call(each.name, each.arguments, each.id) for each in answer.tool_calls],
        finish=answer.finish or ("tool_calls" if answer.tool_calls else "stop"),
        has_media=answer.has_more,
        input_tokens=answer.input_tokens,
        output_tokens=answer.output_tokens,
        error=answer.refusal,
        key=traced.id,
    )
