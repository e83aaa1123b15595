"""Tells whether code that reads the same at the base and now also means the same."""

import ast
import functools
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from harness.objections.scopes import names_set_by
from harness.objections.source import Code, Meaning, Place, ProjectSource, names_in

# A project's suites share most of their code, and no node changes once its file is read.
_text_of = functools.cache(ast.dump)


def texts(code: Iterable[Code]) -> list[str]:
    """Return what each piece says, whatever its file and its layout."""
    return [_text_of(node) for _, node in code]


@dataclass(frozen=True)
class Edits:
    """Follows each name on both sides at once, so that it is compared with what it stood for."""

    before: ProjectSource
    after: ProjectSource
    but_for: Collection[Place] = ()  # definitions that may differ

    def behind(self, pairs: Iterable[tuple[Code, Code]]) -> list[str]:
        """Return the names that are edited behind some code, which is given as it was and as it is."""
        seen = dict.fromkeys(pairs)
        waiting, edited = list(seen), []
        while waiting:
            old, new = waiting.pop(0)
            for old_name, new_name in zip(names_in(old), names_in(new), strict=True):
                was = self._meaning(self.before, old.file, old_name)
                now = self._meaning(self.after, new.file, new_name)
                if texts(was.definitions) != texts(now.definitions) or was.libraries != now.libraries:
                    edited += _names_of(was) or [old_name]
                    continue
                for pair in zip(was.definitions, now.definitions, strict=True):
                    if pair not in seen:
                        seen[pair] = None
                        waiting.append(pair)
        return edited

    def _meaning(self, source: ProjectSource, file: str, name: str) -> Meaning:
        definitions, libraries = source.meaning(file, name)
        return Meaning([each for each in definitions if each.places.isdisjoint(self.but_for)], libraries)


def _names_of(meaning: Meaning) -> list[str]:
    return sorted({name for _, node in meaning.definitions for name in names_set_by(node)})
