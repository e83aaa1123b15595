"""Warns of today's date in a child's request. The proof cannot show it, since it moves only our own clock."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from itertools import accumulate

from harness.capture.clock import real_time
from harness.capture.ledger import Entry, Ledger
from harness.store.masks import candidates, setting
from harness.store.volatile import Spot, joined, spot_of, tokens

_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"


def date_warnings(ledger: Ledger) -> list[str]:
    """Return a warning with the masks, if a child sent today's date where none covers it."""
    if not any(entry.by_child for entry in ledger.entries):
        return []
    moment = datetime.fromtimestamp(real_time(), UTC)
    today = re.compile("|".join(map(_spellings, {moment.date(), moment.astimezone().date()})))
    masks: dict[str, str] = {}  # each with its date
    replies, seen = "", set[str]()
    for entry in ledger.answered():
        for text in _texts(entry):
            if text not in seen and today.search(text):
                found = _times(text)
                for index, spot in enumerate(found):
                    # A date that a reply gave is the same tomorrow.
                    if (named := today.search(spot.old)) and spot.old not in replies:
                        masks.setdefault(candidates(text, found, index)[0], named[0])
            seen.add(text)
        call = entry.call
        said = f"{call.text} {call.tool_calls} {call.response.body.decode(errors='replace')}"
        replies += said if today.search(said) else ""
    if not masks:
        return []
    line = setting("mask", [*entry.store.cassettes.project.settings.mask, *masks])
    return [
        f"A child process sends today's date, {next(iter(masks.values()))}. If that comes from its clock, "
        f"replay will miss tomorrow. Leave it out of the key, in [tool.harness] of pyproject.toml:\n  {line}"
    ]


def _texts(entry: Entry) -> Iterator[str]:
    leaves = entry.store.leaves(entry.request) if entry.by_child else {}
    return (text for path, text in leaves.items() if not path.startswith("header "))


def _times(text: str) -> list[Spot]:
    """Return its dates and times, each with the weekday or the clock beside it."""
    pieces = tokens(text)
    found = (
        spot_of(piece, piece, at)
        for piece, at in zip(pieces, accumulate(map(len, pieces), initial=0), strict=False)
    )
    return joined(text, [spot for spot in found if spot and spot.is_known])


def _spellings(day: date) -> str:
    name, slash = _MONTHS[3 * day.month - 3 : 3 * day.month], "(?:[/.]|%2F)"
    month, number = f"0?{day.month}", f"0?{day.day}"
    forms = (
        f"{day.year}[-/]{month}[-/]{number}",
        f"(?:{month}{slash}{number}|{number}{slash}{month}){slash}{day.year}",
        rf"{name}[a-z]* +{number}(?:,? {day.year}|(?!\d|,? \d{{4}}))",
        f"{number} {name}[a-z]* {day.year}",
    )
    return rf"(?<!\d)(?:{'|'.join(forms)})(?!\d)"
