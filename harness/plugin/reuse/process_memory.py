"""What a process still holds of files that have been edited since it read them.

Python imports a module once. So a notebook's second `pytest.main()`, or a worker that serves many runs, would
judge the code as it was. Only a process that may run pytest again is watched.

Of what it read before its first run, only edits to functions and literal constants can be noticed.
"""

import contextlib
import functools
import hashlib
import os
import site
import stat
import sys
import sysconfig
from collections.abc import Iterator
from io import FileIO
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import psutil

from harness.host.audit import listen_for_good
from harness.plugin.reuse.old_code import differs_from_source, is_same
from harness.recording.scope import current

Digests = dict[str, str | None]  # by file. None: it was not there

_OUR_FOLDERS = ("cassettes", "baselines", ".harness")
_UNKNOWN = "unknown"  # a digest that no file has
_A_CASE = ""  # in place of a module's file: a case or a fixture read it, perhaps into a cache
_WRITING = os.O_WRONLY | os.O_RDWR


class Outdated(NamedTuple):
    """A file that has changed, and the file of the module that holds its old content, if that is known."""

    file: str
    holder: str


class _Earlier(NamedTuple):
    """A module as it was before it was reloaded or dropped. Others may have imported names from it."""

    file: str
    module: ModuleType
    values: dict[str, Any]
    read: Digests

    def is_kept_by(self, holder: ModuleType, successor: ModuleType | None) -> bool:
        """Return whether another module has something of it that the one in its place has otherwise."""
        new = _namespace(successor) if successor else {}
        for name, value in _namespace(holder).copy().items():
            if value is self.module and value is not successor:
                return True
            is_imported = name in self.values and self.values[name] is value and not name.startswith("__")
            if is_imported and not isinstance(value, ModuleType) and not is_same(value, new.get(name)):
                return True
        return False


class ProcessMemory:
    """Notes each module's file as it is run, and the project's files that an import or a case reads."""

    def __init__(self) -> None:
        libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
        self._libraries = tuple(f"{path}{os.sep}" for path in (*libraries, Path(__file__).parents[2]))
        self._root = Path()
        self._read: dict[str, Digests] = {_A_CASE: {}}  # by the file of the module whose import read them
        self._earlier: list[_Earlier] = []
        self._outdated_at_start: set[Outdated] = set()
        self.is_running_tests = False
        self._loaded = self._own_modules()
        started = psutil.Process().create_time()
        for file, module in self._loaded.items():  # we did not see these being imported
            with contextlib.suppress(OSError):
                is_old = Path(file).stat().st_ctime > started and differs_from_source(module, file)
                self._read[file] = {file: _UNKNOWN if is_old else _digest(file)}
        listen_for_good(["exec", "open"], self._audit)

    def begin_run(self, root: Path) -> None:
        """Note what is outdated before a project's run imports anything."""
        self._root = root
        self._outdated_at_start = set(self._outdated())

    def end_run(self) -> list[Outdated]:
        """Return those of the outdated files that the run has not read again."""
        now = set(self._outdated())
        for file, holder in now - self._outdated_at_start:
            if file != holder:  # the run's own work, such as an index that it has written
                self._read.get(holder, {}).pop(file, None)
        return sorted(now & self._outdated_at_start)

    def _outdated(self) -> Iterator[Outdated]:
        loaded = self._own_modules()
        for file in self._loaded.keys() - loaded.keys():
            self._retire(file)
        self._loaded = loaded
        for holder in (_A_CASE, *loaded):
            yield from (Outdated(file, holder) for file in self._edited(self._read.get(holder, {})))
        for earlier in self._earlier:
            for file in self._edited(earlier.read):
                for holder, module in loaded.items():
                    if holder != earlier.file and earlier.is_kept_by(module, loaded.get(earlier.file)):
                        yield Outdated(file, holder)

    def _edited(self, read: Digests) -> Iterator[str]:
        for file, digest in read.copy().items():
            now = _digest(file)
            # A module that a test made in a temporary folder is deleted in time.
            if now != digest and (now or Path(file).is_relative_to(self._root)):
                yield file

    def _own_modules(self) -> dict[str, ModuleType]:
        """Return the loaded modules that are no library's, by file."""
        found = {}
        for name, module in list(sys.modules.items()):
            if issubclass(type(module), ModuleType) and name not in ("__main__", "__mp_main__"):
                file = _namespace(module).get("__file__")
                if isinstance(file, str) and self._is_own(file):
                    found[file] = module
        return found

    def _is_own(self, file: str) -> bool:
        return file.endswith(".py") and not file.startswith(self._libraries)

    def _retire(self, file: str) -> None:
        if file in self._loaded and file in self._read:
            module = self._loaded[file]
            self._earlier.append(_Earlier(file, module, _namespace(module).copy(), self._read.pop(file)))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            code = arguments[0]
            if getattr(code, "co_name", "") == "<module>" and self._is_own(code.co_filename):
                self._retire(code.co_filename)
                self._read[code.co_filename] = {code.co_filename: _digest(code.co_filename)}
        elif event == "open" and isinstance(arguments[0], str | Path) and not arguments[2] & _WRITING:
            with contextlib.suppress(OSError):  # the working directory may be gone
                self._note_read(str(arguments[0]), sys._getframe(1).f_back)

    def _note_read(self, name: str, frame: FrameType | None) -> None:
        if name.endswith((".py", ".pyc")) or (frame and frame.f_globals is globals()):
            return
        holder = self._importing(frame)
        if holder == _A_CASE and not (self.is_running_tests and current()):
            return
        path = Path(os.path.normpath(Path(name).absolute()))
        is_ours = any(path.is_relative_to(self._root / folder) for folder in _OUR_FOLDERS)
        if path.is_relative_to(self._root) and not (is_ours or str(path).startswith(self._libraries)):
            self._read.setdefault(holder, {})[str(path)] = _digest(str(path))

    def _importing(self, frame: FrameType | None) -> str:
        """Return the file of the innermost module whose top-level code is running, or else `_A_CASE`."""
        while frame:
            code = frame.f_code
            is_module = code.co_name == "<module>" and code.co_filename in self._read
            if is_module and frame.f_globals.get("__name__") != "__main__":
                return code.co_filename
            frame = frame.f_back
        return _A_CASE


@functools.cache
def process_memory() -> ProcessMemory:
    """Return this process's. Python never removes an audit hook, so there is only one."""
    return ProcessMemory()


def _namespace(module: ModuleType) -> dict[str, Any]:
    """Return a module's names, without loading one that is lazy."""
    return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]


def _digest(file: str) -> str | None:
    """Return a digest of a file's content, or None if it is no file that can be read."""
    with contextlib.suppress(OSError, ValueError):
        status = Path(file).stat()
        if stat.S_ISREG(status.st_mode):  # opening a pipe would wait
            return _digest_of(file, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return None


@functools.lru_cache(4096)
def _digest_of(file: str, version: object) -> str:
    with FileIO(file) as content:  # not `open`, which a test may have mocked
        return hashlib.file_digest(content, "sha256").hexdigest()
