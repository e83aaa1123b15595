"""Tells a model call's options, such as `max_tokens`, from what it asks. This only words a message."""

import re

from harness.loading import pattern_on_use
from harness.store.nearest import HEADER, Leaves

CONVERSATION = re.compile(
    r"(?i)(?:^|[._])(?:messages?|contents?|parts|history|system\w*|instructions?|prompts?|inputs?|query"
    r"|documents|\w*texts?)(?:\.|$)"
)
_DOTTED = pattern_on_use(r"[\w-]+(\.[\w-]+)*")  # a path through no list
# These decide who answers, or in what form, so a recording made with another value is no use.
_NEVER_IGNORED = pattern_on_use(r"(?i)model|^stream$|schema|format|mime|tool|function|previous|conversation")


def without_indexes(path: str) -> str:
    """Return a path as all requests share it: one edit lands at another index in each conversation."""
    return re.sub(r"\[\d+\]", "[]", path)


def is_option(path: str, before: str | None, after: str | None) -> bool:
    """Return whether a difference is in a field of the body that holds one number or one word."""
    if path in ("method", "URL", "body") or path.startswith(HEADER):
        return False
    is_one_word = all(len(text.split()) <= 1 for text in (before, after) if text)
    return is_one_word and bool(_DOTTED.fullmatch(path)) and not CONVERSATION.search(path)


def field_to_ignore(option: str, one: Leaves, other: Leaves) -> str | None:
    """Return the entry of `ignore_fields` under which two requests agree on an option, if one is sensible."""
    if _NEVER_IGNORED.search(option):
        return None
    # An object that only one of them has must go whole, or it would be left there, empty.
    names = option.split(".")
    for length in range(1, len(names)):
        holder = ".".join(names[:length])
        if not (_has(one, holder) and _has(other, holder)):
            return holder
    return option


def _has(leaves: Leaves, holder: str) -> bool:
    return any(path == holder or path.startswith(f"{holder}.") for path in leaves)
