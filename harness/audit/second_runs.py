"""Sets a first run's differences against those of two more runs, and gives each its masks."""

import functools
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

from harness.audit.forms import as_text, digest_of
from harness.audit.observed import Difference, ObservedTest
from harness.audit.varying import what_varies

Twins = list[Difference | None]  # for each of a test's differences, the one that stands for it in another run
_WORD = re.compile(r"[\w.:+/=-]+")


def twins_in(tests: dict[str, ObservedTest], test: ObservedTest) -> Twins:
    """Return the twins of a test's differences among another run's tests.

    Equal requests are paired first, wherever they stand, or a new order would look like values that vary.
    """
    left = list(tests[test.id].differences if test.id in tests else ())
    # A wide fixture's requests may have gone to another test this time.
    cassettes = {each.cassette for each in test.differences}
    left = left or [
        each for other in tests.values() for each in other.differences if each.cassette in cassettes
    ]
    twins: Twins = [None] * len(test.differences)
    in_both_runs = _words_of(left) & _words_of(test.differences)
    for likeness in (_request_and_place, _request, functools.partial(_steady_part, in_both_runs)):
        waiting: dict[Hashable, list[Difference]] = {}
        for each in left:
            waiting.setdefault(likeness(each), []).append(each)
        for position, each in enumerate(test.differences):
            alike = waiting.get(likeness(each)) if twins[position] is None else None
            if alike:
                twins[position] = alike.pop(0)
        left = [each for alike in waiting.values() for each in alike]
    return twins


def _request(difference: Difference) -> Hashable:
    return difference.cassette, digest_of(difference.sent)


def _steady_part(in_both_runs: set[str], difference: Difference) -> Hashable:
    """Return its place or, where it was out of turn, its words that both runs have sent."""
    if difference.is_in_turn:
        return difference.cassette, difference.index
    words = _WORD.findall(as_text(difference.sent))
    return difference.cassette, *filter(in_both_runs.__contains__, words)


def _words_of(differences: Sequence[Difference]) -> set[str]:
    out_of_turn = (each for each in differences if not each.is_in_turn)
    return {word for each in out_of_turn for word in _WORD.findall(as_text(each.sent))}


def _request_and_place(difference: Difference) -> Hashable:
    return _request(difference), difference.index


def is_repeated(test: ObservedTest, twins: Twins) -> bool:
    """Return whether another run has sent each of a test's differing requests again, for the same reply."""
    return all(map(_is_the_same, test.differences, twins))


def _is_the_same(difference: Difference, twin: Difference | None) -> bool:
    if twin is None or (difference.is_in_turn and twin.index != difference.index):
        return False
    return digest_of(twin.sent) == digest_of(difference.sent)


def note_what_varies(test: ObservedTest, today: Twins, later: Twins) -> None:
    """Give a test's differences their masks."""
    for first, now, then in zip(test.differences, today, later, strict=True):
        if now is None:  # it was the recorded request this time, or was not sent
            first.is_unsteady = True
        elif first.kind == "crossed" or (first.is_in_turn and now.index != first.index):
            first.is_unsteady = not _is_the_same(first, now)
        else:
            runs = [first, now] if then is None else [first, now, then]
            first.masks, first.is_unsteady = what_varies(*(each.as_stored for each in runs))
            first.sent_masks = what_varies(*(each.sent for each in runs)).masks


def dated(later: Sequence[Difference]) -> list[Difference]:
    """Return those of a later date's differences that are a recorded request with another date in it.

    Today it is the recorded one, to the letter. So it needs its masks before tomorrow.
    """
    found = []
    for each in later:
        if each.kind == "edited" and each.recorded is not None:
            masks, is_unsteady = what_varies(each.recorded, each.recorded, each.sent)
            if masks and not is_unsteady:
                found.append(replace(each, as_stored=each.sent, masks=masks, sent_masks=masks))
    return found
