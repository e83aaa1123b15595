"""vcrpy's cassettes as files: their names, and where a project has them."""

import gzip
import os
import re
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath

_HEAD = re.compile(
    rb'^(?:\xef\xbb\xbf)?interactions:|"interactions":[\s\[{]*(?:\]|"request"|"response")', re.MULTILINE
)
_HEAD_BYTES = 512
_USUAL_SUFFIXES = (".yaml", ".yml", ".json", ".gz")
_NOT_THE_PROJECTS = ("node_modules", "site-packages", "__pycache__")


def path_from(root: Path, path: str | os.PathLike[str]) -> str:
    """Return the way to a file from the project's root."""
    absolute = Path(os.path.normpath(Path(path).absolute()))
    if not absolute.is_relative_to(root):
        absolute = absolute.resolve()  # the root has no links in it
    if absolute.drive != root.drive:
        return absolute.as_posix()
    return Path(os.path.relpath(absolute, root)).as_posix()


def argument_for(test: str, file: Path, folder: Path) -> str:
    """Return a test as pytest takes it in a folder. Its id may start from another root."""
    return f"{path_from(folder, file)}::{test.partition('::')[2]}"


def name_of(path: str | os.PathLike[str], root: Path) -> str:
    """Return a cassette's name as it is in every clone. The way to one outside the project is not."""
    way = PurePath(path_from(root, path))
    return way.name if way.is_absolute() or ".." in way.parts else way.as_posix()


def looks_like_a_cassette(path: Path) -> bool:
    """Return whether a file begins as vcrpy's own serializers begin one."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head.startswith(b"\x1f\x8b"):  # a persister of the project's has gzipped it
            with gzip.open(path) as unpacked:
                head = unpacked.read(_HEAD_BYTES)
    except (OSError, EOFError, zlib.error):
        return False
    return bool(_HEAD.search(head))


def cassettes_under(top: Path, known: Collection[Path]) -> Iterator[Path]:
    """Yield the cassettes in a folder and below it, but for the `known` ones, whose suffixes count too."""
    suffixes = {*_USUAL_SUFFIXES, *(path.suffix for path in known)}
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _NOT_THE_PROJECTS]
        for name in files:
            path = Path(folder, name)
            if (
                path.suffix in suffixes
                and path not in known
                and path.is_file()
                and looks_like_a_cassette(path)
            ):
                yield path
