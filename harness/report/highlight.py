"""Two texts, each cut into the pieces that the other shares and the pieces that it does not."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

Pieces = list[tuple[str, bool]]  # True: only this side has it

MOST_TOKENS = 300  # matching is worse than linear, so longer stretches are matched by line, or marked whole
_WORDS = re.compile(r"\w+|\s+|.")
_LINES = re.compile(r".*\n|.+")


def highlight(before: str, after: str) -> tuple[Pieces, Pieces]:
    for pattern in (_WORDS, _LINES):
        old, new = pattern.findall(before), pattern.findall(after)
        head = shared_length(old, new)
        tail = shared_length(old[head:][::-1], new[head:][::-1])
        opening, closing = "".join(old[:head]), "".join(old[len(old) - tail :])
        old, new = old[head : len(old) - tail], new[head : len(new) - tail]
        if max(len(old), len(new)) <= MOST_TOKENS:
            steps = SequenceMatcher(None, old, new).get_opcodes()
            break
    else:
        steps = [("replace", 0, len(old), 0, len(new))]

    def side(middle: Pieces) -> Pieces:
        return [piece for piece in [(opening, False), *middle, (closing, False)] if piece[0]]

    return (
        side([("".join(old[start:end]), kind != "equal") for kind, start, end, _, _ in steps]),
        side([("".join(new[start:end]), kind != "equal") for kind, _, _, start, end in steps]),
    )


def shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))
