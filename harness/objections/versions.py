"""The repository's files as they were at the base and as they are now, by their paths from the project."""

import os
import posixpath
from pathlib import Path

from harness.gate.git import ask_git, entries_of, file_at


class Versions:
    """Asks git once which files there are and which differ, so that only those are read from it.

    A file that git would not commit, or that is in a submodule, is on neither side.
    """

    def __init__(self, root: Path, commit: str) -> None:
        self._root, self._commit = root.resolve(), commit
        self._tracked = set(entries_of(ask_git(root, "ls-files", "-z", "--", ":/")))
        self._untracked = set(
            entries_of(ask_git(root, "ls-files", "-z", "-o", "--exclude-standard", "--", ":/"))
        )
        prefix = os.fsdecode(ask_git(root, "rev-parse", "--show-prefix")).rstrip("\n")
        options = ("--name-only", "--no-renames", "--no-relative", "-z")
        listing = ask_git(root, "diff", *options, commit, "--", ":/", ":!cassettes", ":!baselines")
        self.edited = {posixpath.relpath(f"/{path}", f"/{prefix}") for path in entries_of(listing)}

    def before(self, path: str) -> bytes | None:
        """Return a file as it was at the base, or None."""
        path = self._behind_links(path)
        if path in self.edited:
            return file_at(self._root, self._commit, path)
        return self.now(path) if path in self._tracked else None

    def now(self, path: str) -> bytes | None:
        """Return a file as it is on the disk, or None."""
        path = self._behind_links(path)
        file = self._root / path
        is_for_git = path in self._tracked or path in self._untracked
        return file.read_bytes() if is_for_git and file.is_file() else None

    def _behind_links(self, path: str) -> str:
        return Path(os.path.relpath(os.path.realpath(self._root / path), self._root)).as_posix()
