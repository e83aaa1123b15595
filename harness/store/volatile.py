"""Recognising text that changes by itself, and the mask that covers it."""

import re
from collections.abc import Sequence

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_KINDS = (
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r"(?:/private)?(?:/var/folders|/var/tmp|/tmp)/[\w./-]+",
    r"\\Temp\\[\w.\\-]+",
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?",
    r"\d{4}-\d\d-\d\d",
    r"\d\d?[/.]\d\d?[/.]\d{4}",
    r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: [AP]M)?",
    rf"{_MONTH} +\d\d?(?:,? \d{{4}})?|\d\d? {_MONTH} \d{{4}}",
    r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:[a-z]*day)?\b",
    r"\b[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b",
    r"\b[0-9a-f]{16,64}\b",
    r"\b0x[0-9a-f]{8,}\b",
)


def mask_for(pairs: Sequence[tuple[str | None, str | None]]) -> str | None:
    """Return a known regular expression under which the two texts of every pair are the same, if any."""
    texts = [(before, after) for before, after in pairs if before is not None and after is not None]
    if len(texts) < len(pairs):
        return None
    needed = []
    for kind in _KINDS:
        if any(re.findall(kind, before) != re.findall(kind, after) for before, after in texts):
            needed.append(kind)
            texts = [(re.sub(kind, "\0", before), re.sub(kind, "\0", after)) for before, after in texts]
    return "|".join(needed) if needed and all(before == after for before, after in texts) else None
