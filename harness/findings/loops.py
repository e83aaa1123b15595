"""Finds an agent that goes round in circles."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from harness.diagnose.diagnosis import brief
from harness.diagnose.envelopes import bare
from harness.diagnose.jsontext import canonical, nodes
from harness.findings.thresholds import Thresholds
from harness.findings.tool_results import PAGING, errors_in, is_empty
from harness.findings.trajectory import Conversation, Turn
from harness.models import Finding, ToolCall

_WAITS = re.compile(r"(?:^|[\W_])(?:sleep|wait|pause)(?:[\W_](?:seconds|secs|ms))?$", re.I)
_SEARCHES = re.compile(r"search|find|look_?up|query|grep|retriev|keyword|\bq\b", re.I)


def loops(conversation: Conversation, thresholds: Thresholds) -> Iterator[Finding]:
    """Yield a finding for each repeated call, and each run of reworded ones that come back empty."""
    steps = [
        (turn, use) for turn in conversation.turns for use in turn.sent if use.name and use.result is not None
    ]
    yield from _repeats(steps, thresholds.loop_repeats)
    yield from _rewordings(steps, thresholds.empty_repeats, conversation.turns[0])


def _repeats(steps: list[tuple[Turn, ToolCall]], limit: int) -> Iterator[Finding]:
    same_call: dict[tuple[str, str], list[tuple[Turn, ToolCall]]] = defaultdict(list)
    for turn, use in steps:
        if not _WAITS.search(use.name):
            same_call[use.name, canonical(use.arguments)].append((turn, use))
    for (name, arguments), repeats in same_call.items():
        counts = Counter(bare(use.result) for _, use in repeats)
        final = bare(repeats[-1][1].result)
        for result, (turn, use) in {bare(use.result): (turn, use) for turn, use in repeats}.items():
            # Polling ends in a new result. Retrying an error is no polling.
            if counts[result] >= limit and (result == final or errors_in(use)):
                called = f"{name}({brief(arguments, 120)})"
                evidence = f"{called} gave {brief(result, 80)!r} {counts[result]} times"
                yield Finding("tool_loop", evidence, turn.place_of(use))


def _rewordings(steps: list[tuple[Turn, ToolCall]], limit: int, first_turn: Turn) -> Iterator[Finding]:
    runs: dict[str, dict[str, None]] = defaultdict(dict)
    last_turn: dict[str, int] = {}
    shared: dict[str, set[str]] = {}
    for turn, use in steps:
        result, run = use.result or "", runs[use.name]
        named = use.arguments if isinstance(use.arguments, dict) else {"": use.arguments}
        searches = _SEARCHES.search(" ".join([use.name, *named])) is not None
        if not is_empty(result, or_blank=searches):
            run.clear()
            continue
        # Calls made side by side are a sweep: none reacts to another's result.
        if run and last_turn[use.name] == turn.index != first_turn.index:
            continue
        asked = [value for name, value in sorted(named.items()) if not PAGING.search(name)]
        wording = " ".join(node for node in nodes(asked) if isinstance(node, str))
        words = set(re.findall(r"\w{3,}", wording.lower()))
        shared[use.name] = shared[use.name] & words if run else words
        last_turn[use.name] = turn.index
        if wording not in run:
            run[wording] = None
            if len(run) == limit and (searches or shared[use.name]):
                tried = ", ".join(repr(brief(wording, 60)) for wording in run)
                evidence = f"{use.name} came back empty {limit} times in a row: {tried}"
                yield Finding("tool_loop", evidence, turn.place_of(use))
