"""Tells whether the app coped with a reply that its parser refused, by replaying it with other values.

A regular expression, a YAML reader or a test for a word cannot be watched. But if the app read the reply
by any means, a reply that says something else changes what it does, and a default stays the same.
"""

import re
import string
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from harness.capture.ledger import Entry, Ledger
from harness.capture.recorder import Recorder
from harness.diagnose.parse_log import ParseLog, wording
from harness.diagnose.replies import Problem
from harness.score.calling import NOT_THE_APPS
from harness.score.parsers import logging_parses
from harness.score.plain import as_text
from harness.tape.private import map_strings
from harness.wire.call import Exchange

Leaves = dict[tuple[Any, ...], Any]  # an output's values, by path

_OPENING = 12  # letters and digits by which a quotation of a text is known
_FIELD_NAME = r"""(?P<kept>```\w*|\\u\w{4}|\\.|\b[^\W\d]\w*+(?=["'*\s]{0,3}[:=]))"""
_FIGURE = re.compile(rf"{_FIELD_NAME}|\d|\b(?:[Tt]rue|[Ff]alse)\b")
_WORD = re.compile(rf"{_FIELD_NAME}|\b(?!(?:[Tt]rue|[Ff]alse|null|None)\b)[^\W\d]+")
_OTHER_FIGURE = dict(zip("0123456789", "1234567898", strict=True))
_OTHER_FIGURE |= {"true": "false", "false": "true", "True": "False", "False": "True"}
_ROT13 = str.maketrans(
    string.ascii_letters, "".join(s[13:] + s[:13] for s in (string.ascii_lowercase, string.ascii_uppercase))
)


def _other_figures(text: str) -> str:
    return _FIGURE.sub(lambda found: found["kept"] or _OTHER_FIGURE.get(found[0], "1"), text)


def _other_words(text: str) -> str:
    def other(word: str) -> str:
        return word.translate(_ROT13) if word.isascii() else "x" * len(word)

    return _WORD.sub(lambda found: found["kept"] or other(found[0]), text)


class _Replies:
    """Serves the replies of a finished run again, in their order."""

    def __init__(self, entries: Sequence[Entry], exchanges: Sequence[Exchange]) -> None:
        self._waiting: dict[str, deque[Exchange]] = defaultdict(deque)
        for entry, exchange in zip(entries, exchanges, strict=True):
            self._waiting[entry.key].append(exchange)

    def __call__(self, key: str, _sample: int, exchange: Exchange) -> tuple[Exchange, bool]:
        return (self._waiting[key].popleft() if self._waiting[key] else exchange), True


@dataclass
class Rerun:
    """One finished run of a user's function, and the means to run it again offline."""

    recorder: Recorder
    ledger: Ledger
    entries: Sequence[Entry]
    log: ParseLog
    output: Any  # as plain data
    again: Callable[[Ledger], Any]  # gives the output as plain data

    def reads(self, problems: dict[int, Problem], alterable: Collection[int]) -> bool:
        """Whether the output rests on these replies. Only those that no later request quotes are altered."""
        if not any(problem.json_owed for problem in problems.values()) and self._is_their_text(problems):
            return True
        from harness.wire.faults import reworded

        recorded = [entry.call.exchange for entry in self.entries]
        quotes = self._quotes(problems)
        first = _leaves(self._scrubbed(self.output))
        for edit in (_other_figures, _other_words):
            altered = {index: each for index in alterable if (each := reworded(recorded[index], edit))}
            if not altered:
                continue
            outcome, failures = self._run([altered.get(i, exchange) for i, exchange in enumerate(recorded)])
            if outcome is not None and failures < len(self.log.failures):
                continue  # the other values happen to be valid
            if outcome is None or _differ(first, outcome, quotes):
                # The app may have kept state from the first run, and then a difference shows nothing.
                control, _ = self._run(recorded)
                return control is not None and not _differ(first, control, quotes)
        return False

    def _is_their_text(self, problems: dict[int, Problem]) -> bool:
        """The app took prose for what it is, and returned nothing else."""
        replies = {wording(entry.call.text) for entry in self.entries}
        said = _leaves(self.output).values()
        texts = {wording(leaf) for leaf in said if isinstance(leaf, str)}
        wanted = {wording(self.entries[index].call.text) for index in problems}
        return (
            all(isinstance(leaf, str) for leaf in said) and texts <= replies and bool(texts & wanted - {""})
        )

    def _quotes(self, problems: dict[int, Problem]) -> set[str]:
        """What marks a text in the output as a report of the failure, such as an `error` or `raw` field."""
        texts = [problem.text or "" for problem in problems.values()]
        texts += [failure.text or "" for failure in self.log.failures]
        quotes = {wording(text)[:_OPENING] for text in texts if not text.strip(" \n.!").isalnum()}
        symptoms = (failure.symptom.removeprefix("JSONDecodeError: ") for failure in self.log.failures)
        return (quotes | {wording(symptom)[:_OPENING] for symptom in symptoms}) - {""}

    def _run(self, exchanges: Sequence[Exchange]) -> tuple[Leaves | None, int]:
        """The output, or None if the app raised or asked something new; and how many parses failed."""
        ledger = Ledger(self.ledger.owner, self.ledger.store, self.ledger.case, sample=self.ledger.sample)
        ledger.offline, ledger.substitute = True, _Replies(self.entries, exchanges)
        with self.recorder.ownership.owned_by(ledger), logging_parses(ledger) as log:
            try:
                output = _leaves(self._scrubbed(self.again(ledger)))
            except NOT_THE_APPS:
                raise
            except BaseException:
                output = None
        return None if ledger.problems else output, len(log.failures)

    def _scrubbed(self, output: Any) -> Any:
        """A live run sees text that `redact` keeps from a replay."""
        return map_strings(output, self.recorder.library.scrubber.text)


def _leaves(value: Any) -> Leaves:
    def walk(node: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
        if node and isinstance(node, dict | list):
            for key, child in node.items() if isinstance(node, dict) else enumerate(node):
                if key != "<type>":
                    yield from walk(child, (*path, key))
        else:
            yield path, node

    return dict(walk(value, ()))


def _differ(first: Leaves, second: Leaves, quotes: set[str]) -> bool:
    if first.keys() != second.keys():
        return True
    changed = (leaf for path, leaf in first.items() if as_text(leaf) != as_text(second[path]))
    return any(not (isinstance(leaf, str) and any(q in wording(leaf) for q in quotes)) for leaf in changed)
