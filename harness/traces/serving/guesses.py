"""Tool results whose type or text we have had to guess.

One is kept only once the app, given it, has sent the very request in which production showed it to the model.
"""

from collections import defaultdict
from collections.abc import Collection

from harness.diagnose.jsontext import nodes
from harness.providers.values import load
from harness.recording.scope import Scope
from harness.traces.model import Trace, TracedCall, TracedTool
from harness.traces.serving.tool_calls import FROM_PROMPT, UNTYPED

GUESSED = frozenset([UNTYPED, FROM_PROMPT])
# A request bears out a result's text and not its type. So this stays lost, and an annotation outranks it.
UNANNOTATED = "return annotation"


def witness_of(trace: Trace, tool: TracedTool) -> TracedCall | None:
    """Return the call that can bear a tool's result out, if the trace has one."""
    calls = [call for call in trace.calls if call.answer]
    if tool.read_from:
        return next((call for call in calls if call.id == tool.read_from), None)
    later = [call for call in calls if (call.started or 0) >= (tool.started or 0)]
    for call in later:
        asked = (each for message in call.messages for each in message.tool_calls)
        if any((each.name, each.arguments) == (tool.name, tool.arguments) for each in asked):
            return call
    # No model asked for it, as with a search whose results go into a prompt.
    texts = [node for node in nodes(load(tool.result)) if isinstance(node, str) and node]
    for call in later if texts else ():
        prompt = "\n".join(message.text for message in call.messages)
        if tool.result in prompt or all(text in prompt for text in texts):
            return call
    return None


def settle(scope: Scope, trace: Trace, had: Collection[str]) -> str | None:
    """Keep each guess that the steps in `had` bear out, and delete the others. If any goes, return why."""
    tools = {trace.name_of(tool): tool for tool in trace.tools}
    by_recording: dict[str, list[TracedTool]] = defaultdict(list)
    for entry in scope.ledger.entries:
        if entry.take and entry.take.trace in tools:
            by_recording[entry.name].append(tools[entry.take.trace])
    doubt = None
    for name, given in by_recording.items():
        found = scope.store.named(name)
        if found is None or GUESSED.isdisjoint(found.recording.lost):
            continue
        witnesses = [witness_of(trace, tool) for tool in given]
        lost = found.recording.lost
        if all(witness and trace.name_of(witness) in had for witness in witnesses):
            rest = [each for each in lost if each not in GUESSED]
            if UNTYPED in lost:
                rest.append(UNANNOTATED)
            found.folder.write(name, found.recording.model_copy(update={"lost": rest}), found.request())
        else:
            found.folder.file(name).unlink(missing_ok=True)
            doubt = (
                f"The traced result of {given[0].name} was uncertain, and is not kept: the app did not go on "
                f"to send the request in which production showed it. {advice(lost)}"
            )
    return doubt


def advice(lost: Collection[str]) -> str:
    """Return how the user can make a result certain."""
    ways = []
    if UNTYPED in lost:
        ways.append("It was read as JSON, so annotate what the tool returns, such as `-> str` or `-> dict`")
    if FROM_PROMPT in lost:
        ways.append(
            "It was read from a prompt, as the tool has no span. If the app rewords it there, trace the "
            "tool, or let it run"
        )
    return ". ".join(ways)
