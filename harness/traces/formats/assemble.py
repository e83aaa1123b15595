"""A trace from its spans: its input and output, and each model call and run of a tool once."""

from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from harness.models import Message
from harness.providers.values import array, obj
from harness.traces.formats.content import gaps
from harness.traces.formats.content.answers import FailedReply, read_answer, requested_tool
from harness.traces.formats.content.conversation import fingerprint, is_conversation, last_step, read_messages
from harness.traces.formats.content.turns import WrittenCall
from harness.traces.formats.content.values import Undeclared, decoded
from harness.traces.formats.names import sentry
from harness.traces.formats.span import Span, call_arguments
from harness.traces.model import Answer, Trace, TracedCall, TracedTool


class _Place(NamedTuple):
    """A span, and where it stands in its tree."""

    span: Span
    depth: int
    parent: Span | None
    wrapper: Span | None  # the nearest model call above it, unless a tool or an agent is between them
    is_inner: bool  # some model call or tool is above it


def assemble(trace: Trace, spans: list[Span]) -> Trace:
    """Fill in a trace from its spans, which are in the order of the export."""
    summaries = [span for span in spans if span.kind == "trace"]
    steps = [span for span in spans if span.kind != "trace"]
    if all(span.started for span in steps):
        steps.sort(key=lambda span: span.started or 0)
    _nest_twins(steps)
    places = _walk(steps)
    kept = _model_calls(places)
    calls = [(span, span.call) for span in steps if span.call and span.id in kept]
    _restore_tool_calls(calls)
    _check_histories(calls)
    trace.calls = [call for _, call in calls]
    if len({call.id for call in trace.calls}) < len(calls):  # a log may repeat its ids
        for span, call in calls:
            call.id = span.id
    trace.tools = _tools(steps, places)
    _set_input_and_output(trace, summaries, places)
    return trace


def _nest_twins(spans: list[Span]) -> None:
    """Put one span within the other where two tracers saw one reply, and made siblings of their spans."""
    earlier: dict[tuple[str, str], Span] = {}
    for span in spans:
        if not span.reply_id:
            continue
        key = (span.parent_id, span.reply_id)
        if key in earlier and _are_twins(earlier[key], span):
            span.parent_id = earlier[key].id
        else:
            earlier[key] = span


def _are_twins(outer: Span, inner: Span) -> bool:
    """Some servers give all their replies one id, so that alone does not tell."""
    assert outer.call
    assert inner.call
    overlap = inner.started and outer.ended and inner.started < outer.ended
    prompts = [call.messages[-1].text for call in (outer.call, inner.call) if call.messages]
    models = {outer.call.model, inner.call.model} - {None}
    return bool(overlap) and outer.name != inner.name and len(set(prompts)) < 2 and len(models) < 2


def _walk(spans: list[Span]) -> list[_Place]:
    """Return each span once, a parent before its children, and the likeliest root first."""
    children = defaultdict(list)
    for span in spans:
        children[span.parent_id].append(span)
    ids = {span.id for span in spans}
    orphans = [span for span in spans if span.parent_id not in ids]
    orphans.sort(key=lambda span: bool(span.parent_id))
    places: list[_Place] = []
    seen = set()
    for top in orphans + spans:  # a span that no orphan leads to has parents that go round in a circle
        waiting = [_Place(top, 0, None, None, False)]
        while waiting:
            place = waiting.pop()
            span = place.span
            if span.id in seen:
                continue
            seen.add(span.id)
            places.append(place)
            wrapper = place.wrapper
            if span.kind == "model":
                wrapper = span
            elif span.kind in ("tool", "agent"):
                wrapper = None
            is_inner = place.is_inner or span.kind in ("model", "tool")
            waiting += [
                _Place(each, place.depth + 1, span, wrapper, is_inner) for each in children[span.id][::-1]
            ]
    return places


def _model_calls(places: list[_Place]) -> set[str]:
    """Return the ids of the spans that stand for a call: of nested ones, the innermost with content."""
    within: dict[str | None, list[Span]] = defaultdict(list)
    for place in reversed(places):
        span = place.span
        if span.call is None:
            continue
        inner = within.pop(span.id, [])
        # A span round several calls is a loop, whose last reply does not answer its first prompt.
        is_loop = sum(not each.error for each in inner) > 1
        if not inner or (not is_loop and _content(span) > max(map(_content, inner))):
            inner = [span]
        within[place.wrapper.id if place.wrapper else None] += inner
    return {span.id for span in within[None]}


def _content(span: Span) -> int:
    assert span.call
    return bool(span.call.messages) + bool(span.call.answer)


def _restore_tool_calls(calls: list[tuple[Span, TracedCall]]) -> None:
    """Give a reply whose tracer kept only its text the tool calls that a later request shows it made."""
    if not any(span.may_lack_tool_calls for span, _ in calls):
        return
    later: dict[str, Message] = {}  # the model's turn, by the history before it
    for span, call in reversed(calls):
        if span.may_lack_tool_calls:
            _restore(call, later.pop(fingerprint(call.messages, []), None))
        step = last_step(call.messages)
        if step:
            later[fingerprint(step[0], [])] = step[1]


def _restore(call: TracedCall, turn: Message | None) -> None:
    answer = call.answer
    if call.gap == gaps.NO_TOOL_CALL and turn:  # the arguments were run into its text
        if any(sentry.may_hide_null(made.arguments) for made in turn.tool_calls):
            call.gap = gaps.NO_NULLS
            return
        answer = Answer(text=turn.text, finish="tool_calls")
    if answer is None or answer.tool_calls:
        return
    if turn:
        made = [WrittenCall(each.name, each.arguments, each.id or "") for each in turn.tool_calls]
        answer.tool_calls = [requested_tool(each) for each in made]
        call.answer, call.gap = answer, None
    elif not answer.text and not answer.finish:
        call.answer, call.gap = None, gaps.NO_TOOL_CALL


def _check_histories(calls: list[tuple[Span, TracedCall]]) -> None:
    reply_ids = set()
    for span, call in calls:
        if span.conversation_id in reply_ids:
            call.options.setdefault("previous_response_id", span.conversation_id)
        if call.answer and call.answer.id:
            reply_ids.add(call.answer.id)
        if call.answer and "previous_response_id" not in call.options and _lacks_a_call(call.messages):
            call.answer, call.gap = None, gaps.HISTORY_CUT


def _lacks_a_call(messages: list[Message]) -> bool:
    asked: set[str | None] = set()
    for turn in messages:
        asked.update(made.id for made in turn.tool_calls)
        if turn.role == "tool" and (
            not asked or (turn.tool_call_id and not asked & {turn.tool_call_id, None})
        ):
            return True
    return False


def _tools(spans: list[Span], places: list[_Place]) -> list[TracedTool]:
    """Two tracers may each make a span of one run, one within the other."""
    repeats = set()
    for place in places:
        inner, outer = place.span.tool, place.parent and place.parent.tool
        if inner and outer and (inner.name, inner.arguments) == (outer.name, outer.arguments):
            repeats.add(outer.id)
    return [span.tool for span in spans if span.tool and span.id not in repeats]


def _set_input_and_output(trace: Trace, summaries: list[Span], places: list[_Place]) -> None:
    inputs = [span.input for span in summaries if span.input is not None]
    outputs = [span.output for span in reversed(summaries) if span.output is not None]
    tops = [place.span for place in places if place.depth == 0]
    roots = [span for span in tops if not span.parent_id] or tops
    if roots and roots[0].kind == "model":
        # Langfuse copies a root's input and output to its trace.
        inputs, outputs = _without(inputs, roots[0].input), _without(outputs, roots[0].output)
    elif len(roots) == 1:  # several are steps side by side, and none has the run's output
        inputs.append(roots[0].input)
        outputs.append(roots[0].output)
    for place in sorted(places, key=lambda place: place.depth):
        if place.span.kind in ("agent", "other") and not place.is_inner:
            inputs.append(place.span.input)
    prompts = [turn.text for call in trace.calls for turn in call.messages if turn.role == "user"]
    replies = [call.answer.text for call in trace.calls if call.answer]
    given = _first_known(inputs, prompts)
    # The prompt of a function that takes no arguments came from elsewhere.
    given = None if given == {"args": [], "kwargs": {}} else call_arguments(given)
    if is_conversation(given):
        with suppress(RecursionError):  # a tool's arguments in it are too deep, so it stays as it is
            given = _as_input(read_messages(given))
    elif given is None and trace.calls:
        given = _as_input(trace.calls[0].messages)
    trace.input = given
    trace.output = _as_output(_first_known(outputs, replies))


def _without(values: list[Any], original: Any) -> list[Any]:
    return [value for value in values if _first_known([value], []) != _first_known([original], [])]


def _first_known(values: list[Any], texts: list[str]) -> Any:
    """Return the first value that is known. JSON is data, unless one of the model's texts has it as it is."""
    value = next((value for value in values if value is not None), None)
    if type(value) is not Undeclared:
        return value
    value = str(value)
    for _ in range(2):  # it may be encoded twice
        if type(value) is str and not _is_verbatim(value, texts):
            value = decoded(value, times=1)
    return value


def _is_verbatim(value: str, texts: list[str]) -> bool:
    """Quotes within a longer text are as likely a template's own."""
    if value.startswith('"'):
        return value in texts
    return any(value in text for text in texts)


def _as_input(messages: list[Message]) -> Any:
    turns = [turn for turn in messages if turn.role != "system"]
    if len(turns) == 1 and turns[0].role == "user":
        return turns[0].text or None
    return [{"role": turn.role, "content": turn.text} for turn in turns] or None


def _as_output(value: Any) -> Any:
    """Return the final text of a tracer's or an SDK's messages or reply, and the app's own data as it is."""
    last = array(value)[-1] if is_conversation(value) else value
    # A plain message is what an app may well return.
    if "role" in obj(last) and not last.keys() & {
        "parts",
        "finish_reason",
        "stop_reason",
        "additional_kwargs",
    }:
        return value
    if type(last) is list or obj(last).keys() == {"output"}:
        return value
    try:
        answer = read_answer(last)
    except (FailedReply, RecursionError):
        return value
    if answer is None or answer.api == "embeddings":
        return value
    return answer.text
