"""The check of batches: answers, paired with their items by position, that are miscounted or shifted.

Selection, extraction and ranking rightly give another number of answers, so they raise nothing. Nor do
answers that name their items, or a reply that failed or was cut.

Items are not read from bare lines, lettered lists, tables or tool results. A shift shows only in answers
that share words with their items, so bare scores and translations cannot show one.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise

from harness.diagnose.diagnosis import brief
from harness.diagnose.jsontext import canonical, nodes
from harness.findings.batches.answers import Answers, Form, answers_in_json, answers_in_text, answers_of
from harness.findings.batches.lists import Listing
from harness.findings.batches.matching import Slip, find_slip, words
from harness.findings.batches.prompt import Prompt
from harness.findings.thresholds import Thresholds
from harness.models import Call, Finding, Message

__all__ = ["batch_findings"]

ReadPrompt = Callable[[str, str], Prompt]
_MAX_EXAMPLE_MESSAGES = 12


def batch_findings(calls: Sequence[Call], _thresholds: Thresholds | None = None) -> list[Finding]:
    """Return the `count_mismatch` and `shifted` findings, in an order that is not the calls'."""
    replies = [
        (at, found) for at, call in enumerate(calls) if _is_whole(call) and (found := answers_of(call))
    ]
    if not replies:
        return []
    read: ReadPrompt = cache(Prompt)  # an agent sends the same prompt on each turn
    steps = _steps(calls) if any(calls[at].tool_calls for at, _ in replies) else set()
    findings = [
        Finding(name, evidence, at)
        for at, lists in replies
        if not any((tool.name, canonical(tool.arguments)) in steps for tool in calls[at].tool_calls)
        for name, evidence in _check(calls[at], lists, read).items()
    ]
    return sorted(findings, key=lambda it: (it.name, it.evidence, calls[it.call or 0].request.body))


def _is_whole(call: Call) -> bool:
    if not call.is_turn or call.failure:
        return False
    return call.finish in ("stop", "tool_calls") or (not call.finish and call.response.ending == "complete")


def _steps(calls: Sequence[Call]) -> set[tuple[str, str]]:
    """Return the tool calls that were run and reported back: an agent's steps, and not its answers."""
    last = (next((m for m in reversed(call.messages) if m.role == "assistant"), None) for call in calls)
    return {
        (tool.name, canonical(tool.arguments)) for message in last if message for tool in message.tool_calls
    }


def _check(call: Call, lists: list[Answers], read: ReadPrompt) -> dict[str, str]:
    """Return the evidence for each finding on one call."""
    prompt = read(*_question(call.messages))
    found: dict[str, str] = {}
    for answers in lists:
        if (listing := prompt.items_for(answers)) is None:
            continue
        wording = prompt.wording(listing)
        form = answers.form(listing, wording.words)
        if form == "named":
            return {}
        if len(lists) > 1 and form != "verdicts" and not answers.are_reasons:
            continue  # beside the answers, such as a list of themes
        items, count = len(listing.items), len(answers.rows)
        described = listing.index.described(answers.texts)
        slip = find_slip(described, items, count)
        if items == count and (not slip or (wording.reorders and not wording.one_each)):
            continue
        declared = _schema_says(call, items)
        if declared is None:
            declared = _examples_say(call.messages, answers, read)
        if declared is None:
            in_order = list(described.values()) == sorted(set(described.values()))
            lines_up = in_order and 2 * len(described) > count
            declared = _seems_one_each(answers, form, listing, prompt, lines_up)
        if declared and items != count:
            found.setdefault("count_mismatch", _miscount(listing, answers, slip))
        if declared and slip:
            found.setdefault("shifted", _shift(listing, answers, slip))
    return found


def _question(messages: Sequence[Message]) -> tuple[str, str]:
    """Return the text of the system messages, and that of the user's last turn."""
    turn: list[str] = []
    for message in reversed(messages):
        if message.role == "user":
            turn.append(message.text)
        elif turn:
            break
    return "\n\n".join(m.text for m in messages if m.role == "system"), "\n\n".join(reversed(turn))


def _schema_says(call: Call, items: int) -> bool | None:
    """Return whether the reply's schema asks for one answer an item, if it says."""
    schema = call.tools.get(call.tool_calls[0].name) if call.tool_calls else call.reply_schema
    arrays = [node for node in nodes(schema) if isinstance(node, dict) and "items" in node]
    if any(array.get("minItems") == items > 1 for array in arrays):
        return True
    most = arrays[0].get("maxItems") if arrays else None
    return False if isinstance(most, int) and most < items else None


def _examples_say(messages: Sequence[Message], answers: Answers, read: ReadPrompt) -> bool | None:
    """Return whether earlier turns with replies of this kind show one answer an item, if they agree."""
    shown: set[bool] = set()
    for asked, reply in pairwise(messages[-_MAX_EXAMPLE_MESSAGES:]):
        if (asked.role, reply.role) == ("user", "assistant") and reply is not messages[-1]:
            shown.update(_example(asked, reply, answers, read))
    return shown.pop() if len(shown) == 1 else None


def _example(asked: Message, reply: Message, answers: Answers, read: ReadPrompt) -> Iterator[bool]:
    tools = reply.tool_calls
    for example in answers_in_json(tools[0].arguments) if tools else answers_in_text(reply.text):
        alike = (example.key, example.columns.keys()) == (answers.key, answers.columns.keys())
        # Plain text is as likely to be the history of a chat as an example.
        if alike and not example.lines and (listing := read("", asked.text).items_for(example)):
            yield len(listing.items) == len(example.rows)


def _seems_one_each(answers: Answers, form: Form, listing: Listing, prompt: Prompt, lines_up: bool) -> bool:
    """Weigh the answers' form and the prompt's wording: the less one says, the more the other must."""
    items, count, wording = len(listing.items), len(answers.rows), prompt.wording(listing)
    if form == "verdicts" and wording.one_each:
        return True
    if items == 1 or (count != items and wording.states(count) and not wording.states(items)):
        return False  # that many were asked for
    near = count > 1 and items <= 2 * count <= 4 * items
    each = wording.each and prompt.is_subject(listing)
    if form == "verdicts":
        if not each and len(answers.columns) == 1 and wording.enumerates(count):
            return False  # one for each aspect of the whole
        # A selection has no use for a row that says no.
        doubt = not answers.has_false and (wording.not_one_each or (wording.other_task and not each))
        return not doubt and (near or each or wording.states(items))
    if wording.not_one_each or wording.head_nouns & words(" ".join(answers.columns.keys() - {answers.key})):
        return False  # "for each theme", where the themes are the model's to find
    if form == "numbers":
        return wording.one_each or (near and each and wording.has_scale and not wording.reorders)
    if (
        (answers.has_false or (count == items and len(answers.columns) > 1))
        and lines_up
        and near
        and not wording.other_task
    ):
        return True  # verdicts, with reasons under a key that we do not know
    if listing.lead and not prompt.is_subject(listing):
        return False  # "one activity per day", beside a list of hobbies
    if form == "open" and answers.unmarked:
        return wording.one_each and near and count <= items  # some of the lines may be prose
    return wording.one_each or (near and each and not wording.other_task)


def _miscount(listing: Listing, answers: Answers, slip: Slip | None) -> str:
    items, count = len(listing.items), len(answers.rows)
    counts = f"{count} answer{'s' * (count != 1)} for {items} item{'s' * (items != 1)}"
    if slip:
        return f"{counts}; the slip begins at {_pair(listing, answers, slip.first)}"
    if count < items:
        return f"{counts}; the first left without an answer is {_item(listing, count)}"
    return f"{counts}; the first without an item is answer {items + 1}: {brief(answers.quote(items), 140)}"


def _shift(listing: Listing, answers: Answers, slip: Slip) -> str:
    pair = _pair(listing, answers, slip.first)
    return f"the answers slip at {pair}, which describes {_item(listing, slip.first + slip.offset)}"


def _pair(listing: Listing, answers: Answers, position: int) -> str:
    return f"{_item(listing, position)}, paired with {brief(answers.quote(position), 140)}"


def _item(listing: Listing, position: int) -> str:
    number = listing.numbers[position] if listing.numbers else position + 1
    return f'item {number} "{brief(listing.items[position], 80)}"'
