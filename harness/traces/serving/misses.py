"""The words for a request that its case's trace does not answer."""

from collections.abc import Sequence
from itertools import islice

from harness.explain.edits import word_edits
from harness.explain.masks import mask_for, setting
from harness.models import TOOL_SCHEME, Request
from harness.report import display
from harness.report.cases.case_lines import edit_lines
from harness.traces.model import Trace, TracedCall
from harness.traces.serving.comparison import Comparison

_MOST_PLACES = 3
_NO_SYSTEM = (
    "The trace has no system prompt. If production sent one, its tracer has left it out, and no request "
    "can match that trace"
)


def failed(call: TracedCall) -> str:
    """Return why a failed call cannot answer."""
    return (
        f"is a failure ({display.one_line(call.error or 'no reply', 200)}), which a trace does not hold whole"
    )


def spent(uses_file: str | None) -> str:
    """Return why a step that has answered one request answers no other, and with its file the way round."""
    words = "has answered this case before, and that request differed in what the trace does not hold"
    if uses_file:
        words += f". To give it to the new request all the same, delete {uses_file}"
    return words


def no_such_tool(name: str, trace: Trace) -> str:
    """Return why a function finds no traced run, when the trace has none of its name."""
    names = display.listed(sorted({tool.name for tool in trace.tools})) or "none"
    return f"has no recording, and its case's trace has no tool named {name}. It has: {names}"


def why_not(compared: Sequence[Comparison], obstacle: str | None) -> str:
    """Return why no step answers a request, in words that follow its method and URL."""
    if obstacle:
        return f"is in its case's trace, but the traced reply {obstacle}"
    if not compared:
        return (
            "has no recording, and its case's trace has no such call left. If production's calls are each a "
            "trace of their own, put a span round the run, or give the log's lines a `trace_id`"
        )
    for each in compared:
        if isinstance(each.step, TracedCall) and each.step.gap:
            return f"cannot be compared with its case's trace. {each.step.gap.rstrip('.')}"
    differences = _nearest(compared).differences
    lines = []
    for place, texts in islice(differences.items(), _MOST_PLACES):
        lines += [f"  {line}" for line in edit_lines(word_edits(place, *texts)[:_MOST_PLACES])]
    mask = mask_for(list(differences.values()))
    traced, sent = differences.get("messages[0]", ("", ""))
    if mask:
        advice = f"If that text changes by itself, add {setting('mask', [mask])} to [tool.harness]"
    elif traced is None and sent and sent.startswith("system"):
        advice = _NO_SYSTEM
    else:
        advice = "For production's reply, run the code that made the trace, on the same input"
    return "\n".join(
        ["is not the request in its case's trace (-), so it does not get that reply:", *lines, advice]
    )


def went_live(request: Request, compared: Sequence[Comparison], obstacle: str | None) -> str:
    """Return the warning for a request that is sent, though its case's trace has a step that none has had."""
    did = "A tool ran for real" if request.url.startswith(TOOL_SCHEME) else "The model was asked afresh"
    gaps = [each.step.gap for each in compared if isinstance(each.step, TracedCall) and each.step.gap]
    if obstacle:
        why = f"Its traced reply {obstacle}."
    elif gaps:
        why = gaps[0]
    elif not compared:
        why = "The trace has no result left for a tool of its name."
    else:
        places = display.listed(list(_nearest(compared).differences), _MOST_PLACES)
        why = f"The request differs from the trace in {places}."
    return f"{did}, in a case that has a trace. {why}"


def _nearest(compared: Sequence[Comparison]) -> Comparison:
    """Of those that differ in the fewest places, the one that production came to first."""
    return min(compared, key=lambda each: len(each.differences))
