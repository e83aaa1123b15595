"""Warns of today's date in a child's request. A second run cannot show it: we move only our own clock."""

import functools
import re
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from itertools import accumulate

from harness.explain.masks import argument, candidates, setting
from harness.explain.survey import Survey, survey
from harness.host.clock import real_time
from harness.recording.ledger import Entry, Ledger
from harness.rewrite.ids.volatile import Spot, joined, spot_of, tokens
from harness.store.nearest import without_headers

_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_survey = functools.lru_cache(1)(survey)  # once a process, and not for each case


def date_warnings(ledger: Ledger, *, in_suite: bool = False) -> list[str]:
    """Return a warning with the masks, if a child sent today's date where none covers it."""
    if not any(entry.by_child for entry in ledger.entries):
        return []
    today = _day_of(datetime.fromtimestamp(real_time(), UTC))
    if not (choices := dict(_dates(ledger, today))):
        return []
    store = ledger.entries[0].store
    cassettes, on_disk = store.cassettes, _survey(store.cassettes)
    folder = cassettes.project.folder(store.suite).name
    texts = {text for entry in ledger.answered() for text in _texts(entry)}

    @functools.cache
    def is_safe(mask: str, everywhere: bool) -> bool:
        if not all(today.search(found) for text in texts for found in re.findall(mask, text)):
            return False
        return not _hides(mask, on_disk, lambda name: everywhere or name == folder)

    head = (
        f"A child process sends today's date, {next(iter(choices.values()))}. If that comes from its clock, "
        "tomorrow's request will have no recording."
    )
    masks = [next((mask for mask in each if is_safe(mask, not in_suite)), "") for each in choices]
    if not all(masks):
        return [
            f"{head} No mask is safe here: each would hide another date too. Give the child a fixed date."
        ]
    if in_suite and not (on_disk.is_whole and all(is_safe(mask, True) for mask in masks)):
        place = f"the @harness.suite(...) of {store.suite}"
        line = argument([*cassettes.masks.get(store.suite, ()), *masks])
    else:
        place = "[tool.harness] of pyproject.toml"
        line = setting("mask", [*cassettes.project.settings.mask, *masks])
    return [f"{head} Leave it out of the key, in {place}:\n  {line}"]


def _dates(ledger: Ledger, today: re.Pattern[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield the masks for each place where a child names today, and the date as it stands there."""
    replies, seen = "", set[str]()
    for entry in ledger.answered():
        for text in _texts(entry) if entry.by_child else ():
            if text not in seen and today.search(text):
                found = _times(text)
                for index, spot in enumerate(found):
                    # A date that a reply gave is the same tomorrow.
                    if (named := today.search(spot.old)) and spot.old not in replies:
                        yield tuple(candidates(text, found, index)), named[0]
            seen.add(text)
        call = entry.call
        said = f"{call.text} {call.tool_calls} {call.response.body.decode(errors='replace')}"
        replies += said if today.search(said) else ""


def _hides(mask: str, on_disk: Survey, counts: Callable[[str], bool]) -> bool:
    """Whether the mask matches, in a recording, any date but the one on which that was made."""
    return any(
        not _day_of(datetime.fromisoformat(each.at)).search(found)
        for each in on_disk.requests
        if counts(each.folder)
        for text in each.texts()
        for found in re.findall(mask, text)
    )


def _day_of(moment: datetime) -> re.Pattern[str]:
    return re.compile("|".join(map(_spellings, {moment.date(), moment.astimezone().date()})))


def _texts(entry: Entry) -> list[str]:
    return list(without_headers(entry.store.leaves(entry.request)).values())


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
