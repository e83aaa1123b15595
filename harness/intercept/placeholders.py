"""Gives the app placeholder keys in replay, so that it takes the branch that it took with real ones."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from harness.host.audit import listening_to
from harness.rewrite.secrets.credentials import PLACEHOLDER, read_env_file

_ENV_FILE = re.compile(r"(^|[/\\])(\.env(\.[\w.-]+)?|[\w.-]+\.env)$")


@dataclass
class _Choice:
    """Variables that are names for one key. One at most has a placeholder: the one that the app asks for."""

    names: list[str]  # those that the project has not deleted
    made_by: CodeType | None = None  # the function that has it now. Its next question is for another name


class Placeholders:
    """Values for unset variables. They are in the environment only while something of ours runs.

    Whatever the project itself gives such a variable outranks its placeholder, and stays.
    """

    def __init__(self, values: Mapping[str, str], root: Path, choices: Sequence[Sequence[str]] = ()) -> None:
        """Each of `choices` has variables that are names for one key, the usual one first."""
        self._environ = os.environ
        self._plain_class = type(os.environ)
        # A reader such as pydantic-settings prefers the environment to the file, and never writes to it.
        in_file = read_env_file(root / ".env")
        self._values = {name: in_file.get(name, value) for name, value in values.items()}
        self._groups = []
        for names in choices:
            if in_file.keys().isdisjoint(names):
                self._groups.append(names)
            else:  # the file has chosen
                for name in set(names) - in_file.keys():
                    del self._values[name]
        self._choices: dict[str, _Choice] = {}  # by variable, while they are shown
        self._standing: dict[str, str | None] = {}  # those in place, each with what the variable was
        self._env_files: set[str] = set()  # those that the project has opened
        self._is_shown = False
        self._serves_unmarked = False
        self._hidden: set[str] = set()  # from a `conftest.py`
        self._asked_for: set[str] = set()  # by code that unmarked tests share, which got the placeholder
        self._yielding_environ = _yielding(type(os.environ), self)

    @contextlib.contextmanager
    def shown(self, *, serves_unmarked: bool = False) -> Iterator[None]:
        """Put them in the environment for a while, for code that unmarked tests may share."""
        before, self._serves_unmarked = self._serves_unmarked, serves_unmarked
        try:
            with contextlib.nullcontext() if self._is_shown else self._in_place():
                yield
        finally:
            self._serves_unmarked = before

    @contextlib.contextmanager
    def _in_place(self) -> Iterator[None]:
        environ, plain_class = self._environ, type(self._environ)
        for names in self._groups:
            self._choices |= dict.fromkeys(names, _Choice(list(names)))
            if not any(map(self._held, names)):
                self._place(names[0])
        for name in self._values:
            # CI sets an absent secret to an empty text.
            if name not in self._choices and not self._held(name):
                self._place(name)
        self._is_shown = True
        environ.__class__ = self._yielding_environ
        try:
            with listening_to(["open"], self._note_opened):
                yield
        finally:
            environ.__class__ = plain_class
            self._is_shown = False
            self._choices = {}
            for name in list(self._standing):
                self.withdraw(name)

    def _held(self, name: str) -> str | None:
        """Return a variable's value, without that counting as the app's asking for it."""
        try:
            return self._plain_class.__getitem__(self._environ, name)
        except KeyError:
            return None

    def _place(self, name: str) -> None:
        self._standing[name] = self._held(name)
        self._plain_class.__setitem__(self._environ, name, self._values[name])

    def _standing_rival(self, name: str) -> str | None:
        """Return the other name for this variable's key, if that has the placeholder."""
        choice = self._choices.get(name)
        others = [other for other in choice.names if other != name] if choice else []
        return next(filter(self._is_standing, others), None)

    def _move_to(self, name: str) -> None:
        """Give this variable the placeholder that another name for its key has."""
        rival = self._standing_rival(name)
        if rival and name in self._choices[name].names:
            self.withdraw(rival)
            self._place(name)

    def insist_on(self, name: str) -> None:
        """Give a placeholder to code that cannot do with another name for its key, even one that is set."""
        if name in self._choices and name in self._choices[name].names:
            self.withdraw_rival(name)
            self._place(name)

    def look_up(self, name: str) -> str | None:
        """Return a variable for code that can do without it. A function gets the first name it tries."""
        choice = self._choices.get(name)
        if choice and choice.made_by is not _caller().f_code:
            self._move_to(name)
        if self._is_hidden_from_caller(name):
            return None
        if choice:
            choice.made_by = _caller().f_code
        return self._held(name)

    def withdraw_rival(self, name: str) -> None:
        """Take out the placeholder under another name for this variable's key."""
        rival = self._standing_rival(name)
        if rival:
            self.withdraw(rival)

    def note_deleted(self, name: str) -> None:
        """Pass a placeholder that the project has deleted to the next name for its key."""
        choice = self._choices.get(name)
        if choice and name in choice.names and name in self._standing:
            choice.names.remove(name)
            choice.made_by = None
            if choice.names and not any(map(self._held, choice.names)):
                self._place(choice.names[0])

    def withdraw(self, name: str) -> None:
        """Take a variable's placeholder out, unless the project has put another value there."""
        if name not in self._standing:
            return
        before = self._standing.pop(name)
        if self._held(name) != self._values[name]:
            return
        if before is None:
            self._plain_class.__delitem__(self._environ, name)
        else:
            self._plain_class.__setitem__(self._environ, name, before)

    def give_way_to(self, name: str, value: str) -> None:
        """Note that the project sets a variable to what it holds already, as a `.env` file's loader does."""
        if PLACEHOLDER not in value and self._is_standing(name) and value == self._values[name]:
            del self._standing[name]

    def _is_standing(self, name: str) -> bool:
        return name in self._standing and self._held(name) == self._values[name]

    def given_to_shared_code(self, *, has_sent: bool) -> list[str]:
        """Return the unset variables whose made-up keys an unmarked test may have met."""
        in_files = {name for path in self._env_files for name in read_env_file(Path(path))}
        names = self._values.keys() if has_sent else self._asked_for | (in_files & self._values.keys())
        return sorted(name for name in names if self._is_unset_key(name))

    def hidden_from_conftest(self) -> list[str]:
        """Return the variables that a `conftest.py` has found unset, and has left so."""
        keys = (name for name in self._hidden if PLACEHOLDER in self._values[name])
        return sorted(name for name in keys if self._is_standing(name) or self._is_unset_key(name))

    def _is_unset_key(self, name: str) -> bool:
        return PLACEHOLDER in self._values[name] and not self._held(name)

    def _note_opened(self, _event: str, arguments: tuple[Any, ...]) -> None:
        path = str(arguments[0])
        if "env" in path and _ENV_FILE.search(path):
            self._env_files.add(path)

    def is_in_an_opened_file(self, name: str) -> bool:
        """Return whether the project has opened a `.env` file with a value for this variable."""
        if name not in self._standing and name not in self._choices:
            return False
        return any(name in read_env_file(Path(path)) for path in list(self._env_files))

    def _is_hidden_from_caller(self, name: str) -> bool:
        """Return whether a `conftest.py` or a pytest plugin asks for a placeholder, for unmarked tests too.

        It asks to give a default or to skip a test, and must get the answer that it would without us.
        """
        if not (self._serves_unmarked and self._is_standing(name)):
            return False
        module = str(_caller().f_globals.get("__name__"))
        is_hidden = module.rpartition(".")[2] == "conftest" or module.startswith("pytest_")
        (self._hidden if is_hidden else self._asked_for).add(name)
        return is_hidden


def _caller() -> FrameType:
    """Return the frame of the code that asks for a variable."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, "os"):
        frame = frame.f_back
    return frame


def _yielding(plain_class: type[Any], placeholders: Placeholders) -> type[Any]:
    """Return a class for `os.environ` in which a placeholder gives way to the project's own default."""

    class Environ(plain_class):  # type: ignore[misc]
        def setdefault(self, name: str, value: str) -> Any:
            placeholders.withdraw(name)
            placeholders.withdraw_rival(name)
            return super().setdefault(name, value)

        def __getitem__(self, name: str) -> Any:
            try:
                return super().__getitem__(name)
            except KeyError:
                placeholders.insist_on(name)
            return super().__getitem__(name)

        def __delitem__(self, name: str) -> None:
            super().__delitem__(name)
            placeholders.note_deleted(name)

        def __setitem__(self, name: str, value: str) -> None:
            if isinstance(value, str):
                placeholders.give_way_to(name, value)
                if value:
                    placeholders.withdraw_rival(name)
            super().__setitem__(name, value)

        def __contains__(self, name: str) -> bool:
            if placeholders.is_in_an_opened_file(name):  # a loader asks this, and then sets the variable
                placeholders.withdraw(name)
                placeholders.withdraw_rival(name)
            return placeholders.look_up(name) is not None

        def get(self, name: str, default: Any = None) -> Any:
            value = placeholders.look_up(name)
            if value is None:
                return default
            return value

    return Environ
