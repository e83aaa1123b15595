"""Keeping the stand-ins that recorded replies gave the app from any real service."""

import json

from harness.recording.effects import Effects
from harness.recording.ledger import Entry
from harness.rewrite.secrets.credentials import is_secret
from harness.rewrite.secrets.fields import CONTENT_FIELDS, unpacked
from harness.rewrite.secrets.finder import Finder
from harness.store.format import Take
from harness.wire.json_body import parse_json

_PROMPT_FIELDS = (*CONTENT_FIELDS, "prompt", "instructions")


class StandInsInUse:
    """The stand-ins that a live run has replayed. An app may keep one from case to case."""

    def __init__(self) -> None:
        self._finder = Finder()
        self._givers: dict[str, list[Effects]] = {}  # none for what only a model's reply held
        self._asked_with: dict[str, set[str]] = {}  # for each, those that its request carried

    def note(self, take: Take, givers: list[Effects]) -> None:
        """Note a take that has been served, with the effects that must run live to get its secrets."""
        for stand_in in take.stand_ins:
            if is_secret(stand_in.text):
                if stand_in.text not in self._givers:
                    self._givers[stand_in.text] = []
                    self._finder.add(stand_in.text)
                known = self._givers[stand_in.text]
                known += [each for each in givers if each not in known]

    def note_effect(self, entry: Entry, take: Take, effects: Effects) -> None:
        """Note an effect's take. To get its secrets, what its request carried must be live as well."""
        if not take.stand_ins:
            return
        carried = self._carried_by(entry)
        is_built_on_others = take.token and self._givers_of(carried)
        self.note(take, [] if is_built_on_others else [effects])
        for stand_in in take.stand_ins:
            self._asked_with.setdefault(stand_in.text, set()).update(carried)

    def givers_for(self, entry: Entry) -> list[Effects] | None:
        """Return the effects that gave the stand-ins which a request carries, or None if it has none.

        One in a prompt is only text to the model, which replay will give it too.
        """
        carried = self._carried_by(entry)
        return self._givers_of(carried) if carried else None

    def _givers_of(self, stand_ins: set[str]) -> list[Effects]:
        """Follow each back to the first, so that one pass marks a whole chain of renewed cookies."""
        seen, unread = set(stand_ins), list(stand_ins)
        while unread:
            earlier = self._asked_with.get(unread.pop(), set()) - seen
            seen |= earlier
            unread += earlier
        return list(dict.fromkeys(each for stand_in in seen for each in self._givers[stand_in]))

    def _carried_by(self, entry: Entry) -> set[str]:
        if not self._givers:
            return set()
        raw = entry.asked.raw
        body = unpacked(raw).decode(errors="replace")
        if entry.asked.traffic != "effect" and isinstance(data := parse_json(body.encode()), dict):
            body = json.dumps([value for name, value in data.items() if name not in _PROMPT_FIELDS])
        return set(self._finder.values_in("\n".join([raw.url, *raw.headers.values(), body])))
