"""Writing files so that a reader, or the run after a crash, never sees half of one."""

import contextlib
import os
import re
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from harness.errors import HarnessError

_UNFINISHED = ".harness-tmp"
_WRITERS = 16
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file all at once, or raise `HarnessError` and leave it as it was."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a file to write, which takes the place of `path` only if the block ends well.

    It waits for the disk, so that not even a power cut can leave half of a reply that has been paid for.
    """
    draft = path.with_name(f".{secrets.token_hex(6)}{_UNFINISHED}")
    try:
        try:
            with _created(draft) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)  # noqa: PTH105 (Path.replace parses the path again, to return it)
        except BaseException:
            with contextlib.suppress(OSError):  # it may never have been made
                draft.unlink()
            raise
    except OSError as error:
        raise HarnessError(f"Cannot write {path}: {error.strerror}. Mend that and run again.") from None


def _created(path: Path) -> BinaryIO:
    """Open a new file, after making its folder if there is none."""
    try:
        return path.open("wb")
    except (FileNotFoundError, NotADirectoryError):
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("wb")


def write_each(texts: Mapping[Path, str]) -> None:
    """Write many files, each whole. Side by side, so that the disk can serve their syncs together."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(write_whole, texts, texts.values()))


def remove_with_empty_folders(path: Path, top: Path) -> None:
    """Remove a file, if it is there, and the folders under `top` that this leaves empty."""
    path.unlink(missing_ok=True)
    for folder in path.parents[: len(path.parts) - len(top.parts) - 1]:
        with contextlib.suppress(OSError):
            folder.rmdir()


def sweep_drafts(folder: Path, *, below: bool = True) -> None:
    """Remove what a killed writer left in a folder, or `below` it too. No other writer may be running."""
    search = folder.rglob if below else folder.glob
    for draft in search(f".*{_UNFINISHED}"):
        draft.unlink(missing_ok=True)


def portable_name(name: str) -> str:
    """Return a file name that Windows and macOS keep as it is, and that `unquote` turns back."""
    quoted = quote(name, safe="")
    if _WINDOWS_DEVICE.match(quoted) or quoted.startswith("."):
        quoted = f"%{ord(quoted[0]):02X}{quoted[1:]}"
    return quoted[:-1] + "%2E" if quoted.endswith(".") else quoted
