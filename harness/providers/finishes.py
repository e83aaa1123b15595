"""Finish reasons. One vocabulary serves every format, since gateways pass on their vendors' words."""

import re
from functools import lru_cache

from harness.models import Call, Finish

_LONGEST_DETAIL = 2000
_WORDS: dict[Finish, re.Pattern[str]] = {
    "stop": re.compile("^stop$"),
    "tool_calls": re.compile("^(tool_calls?|tool_use|function_call)$"),
    "length": re.compile("length|^max_|context_window|continuation|error_limit"),
    "refusal": re.compile(
        "refusal|filter|guardrail|safety|recitation|blocklist|prohibited|spii|language|armor|escalation"
        "|sensitive|toxic"
    ),
    "error": re.compile(
        "error|fail|abort|cancel|interrupt|time_?out|deadline|malformed|insufficient|overload|other$"
        "|unexpected|too_many|missing|budget|repetition"
    ),
}


@lru_cache(maxsize=256)
def finish_of(reason: str, default: Finish = "stop") -> Finish | None:
    """Return what a reason means, or `default` for words that we do not know. None for no reason."""
    if not reason:
        return None
    return next((finish for finish, words in _WORDS.items() if words.search(reason.lower())), default)


def read_finish(call: Call, reason: str, detail: str = "", default: Finish = "stop") -> None:
    """Set the call's finish. `decode` makes a provider failure of `error`."""
    call.finish = finish_of(reason, default)
    if call.finish == "error":
        call.error = f"The provider stopped the reply: {reason}" + (
            f". {detail[:_LONGEST_DETAIL]}" if detail else ""
        )
    elif call.finish == "refusal":
        call.error = detail or reason
