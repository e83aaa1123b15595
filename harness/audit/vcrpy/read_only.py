"""Keeps vcrpy from recording, and from changing any cassette, whatever the project has set."""

import contextlib
import errno
import functools
import os
import threading
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import yaml

from harness.audit.vcrpy.files import cassettes_under, looks_like_a_cassette, path_from
from harness.audit.vcrpy.lazy_patches import Changes, LazyPatches
from harness.errors import DamagedFile, UsageError
from harness.host.audit import listening_to
from harness.host.clock import real_time
from harness.imports.vcr_file import BadCassette, PastLimit, check_size, check_yaml, read_cassette

_CODE = (".py", ".pyc")  # what a serializer may import as it reads


@dataclass(slots=True)
class Opening:
    """One load of a cassette."""

    cassette: Any  # vcrpy's
    persister: Any  # the project's
    record_mode: str  # the one that the project asked for
    files: list[Path] = field(default_factory=list)  # those that were read. pytest-recording may join several
    interactions: list[dict[str, Any]] = field(default_factory=list)  # as stored, before any filter
    damage: str | None = None  # why it was refused


@contextlib.contextmanager
def read_only(root: Path, on_opening: Callable[[Opening], None] = lambda opening: None) -> Iterator[None]:
    """Open every cassette in record mode `none`. One that is damaged or too large raises `DamagedFile`."""
    guard = functools.partial(_refuse_to_change, root, real_time())
    with LazyPatches() as patches, listening_to(["os.remove", "os.rename", "shutil.rmtree", "open"], guard):
        patches.on_import("vcr.cassette", functools.partial(_never_record, root, on_opening))
        patches.on_import("pytest_recording._vcr", _never_rewrite)
        yield


def turn_recording_off(options: Namespace) -> None:
    """Change the plugins' options too, since a project's own fixtures may clear cassettes by them."""
    for name in ("record_mode", "vcr_record", "deprecated_vcr_record"):
        if getattr(options, name, None):
            setattr(options, name, "none")


def _refuse_to_change(root: Path, started: float, event: str, arguments: tuple[Any, ...]) -> None:
    """Refuse the project's own code a change to a cassette that was there before the run.

    Code that deletes one in order to record it again expects that it may not be there.
    """
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return
    if event == "os.remove" and arguments[1] not in (-1, None):  # a step of `rmtree`, which has been checked
        return
    for target in arguments[: 2 if event == "os.rename" else 1]:
        if isinstance(target, int):
            continue
        path = Path(os.path.abspath(os.fsdecode(target)))  # noqa: PTH100 (it takes out each `..` too)
        if not path.is_relative_to(root) or "__pycache__" in path.parts:
            continue
        cassettes: Iterable[Path] = []
        if path.is_dir():
            cassettes = cassettes_under(path, ())
        elif path.is_file() and looks_like_a_cassette(path):
            cassettes = [path]
        if any(each.stat().st_ctime < started for each in cassettes):
            raise FileNotFoundError(errno.ENOENT, "harness lets no cassette be changed", str(path))


def _never_rewrite(module: ModuleType) -> Changes:
    """pytest-recording's mode `rewrite` deletes the file, in whatever format, before vcrpy opens it."""
    return [(module, "os", SimpleNamespace(**vars(os) | {"remove": lambda path: None}))]


def _never_record(root: Path, on_opening: Callable[[Opening], None], module: ModuleType) -> Changes:
    build = module.Cassette.__init__

    @functools.wraps(build)
    def build_read_only(cassette: Any, *arguments: Any, **options: Any) -> None:
        build(cassette, *arguments, **options)
        cassette._persister = _ReadOnlyPersister(cassette, root, on_opening)

    def ask_for(cassette: Any, record_mode: Any) -> None:
        vars(cassette)["record_mode"] = record_mode

    record_mode = property(lambda cassette: module.RecordMode.NONE, ask_for)
    return [(module.Cassette, "__init__", build_read_only), (module.Cassette, "record_mode", record_mode)]


class _ReadOnlyPersister:
    """Stands in front of the project's persister, and saves nothing."""

    def __init__(self, cassette: Any, root: Path, on_opening: Callable[[Opening], None]) -> None:
        self._cassette, self._persister = cassette, cassette._persister
        self._root, self._on_opening = root, on_opening

    def save_cassette(self, *arguments: Any, **options: Any) -> None:
        pass

    def load_cassette(self, path: Any, serializer: Any) -> Any:
        from vcr.persisters.filesystem import CassetteNotFoundError  # type: ignore[import-untyped]

        asked = vars(self._cassette)["record_mode"]
        opening = Opening(self._cassette, self._persister, getattr(asked, "value", asked))
        try:
            with listening_to(["open"], functools.partial(_note_file, opening, threading.get_ident())):
                loaded = self._persister.load_cassette(path, serializer=_CheckedSerializer(serializer))
            for request, response in zip(loaded[0], loaded[1], strict=False):
                opening.interactions.append({"request": request._to_dict(), "response": response})
        except CassetteNotFoundError:
            raise
        except Exception as error:
            opening.damage = self._damage(opening.files[-1] if opening.files else Path(path), error)
        finally:
            self._on_opening(opening)
        if opening.damage:
            raise DamagedFile(opening.damage)
        return loaded

    def _damage(self, path: Path, error: Exception) -> str:
        """Say what is wrong with a file. The error's own words may quote it, and it may hold credentials."""
        name = path_from(self._root, path)
        if isinstance(error, PastLimit):
            return f"{name}: {error}"
        try:
            read_cassette(path, name)
        except UsageError as explained:
            return str(explained)
        return f"{name}: the project's serializer raised {type(error).__name__}. Restore the file."


def _note_file(opening: Opening, thread: int, event: str, arguments: tuple[Any, ...]) -> None:
    """Note a file that a persister is about to read, and refuse one that is too large."""
    if threading.get_ident() != thread or isinstance(arguments[0], int):
        return
    path = Path(os.fsdecode(arguments[0])).absolute()
    if path.suffix not in _CODE and path.is_file():
        opening.files.append(path)
        check_size(path.stat().st_size)


class _CheckedSerializer:
    """Stands in front of the project's serializer. libyaml would crash the process on deep nesting."""

    def __init__(self, serializer: Any) -> None:
        self._serializer = serializer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._serializer, name)

    def deserialize(self, text: Any) -> Any:
        check_size(len(text))  # a persister may have unpacked it
        try:
            if isinstance(text, str):
                check_yaml(text, allows_objects=True)
        except PastLimit:
            raise
        except (BadCassette, yaml.YAMLError, UnicodeError):
            pass  # it may be in a format of the project's own
        return self._serializer.deserialize(text)
