"""The project's root and pytest's temporary folders, and the markers that recordings hold in their place."""

import atexit
import functools
import json
import os
import re
import secrets
from collections.abc import Collection
from pathlib import Path
from typing import Literal
from urllib.parse import quote, quote_plus

from harness.models import Request
from harness.rewrite.strings import Span
from harness.rewrite.substitution import edit_request, edit_text, whole_words

_MARK = "harness-path"
PROJECT, TEMP = f"/{_MARK}/project", f"/{_MARK}/tmp"
_SLASHES = ("/", "\\/", "\\\\/", "\\\\\\/", "%2F", "%2f")  # plain, in JSON once and twice over, in a URL
_GOES_ON = re.compile(r"\.?[A-Za-z\d_-]")  # as in a sibling's name
_IS_RELATIVE = re.compile(r"(?:(?<![\w.])\.\.?|~)\Z")
# Before a root of one name only: `my-/app` is another folder, and `http://app` a host.
_IS_NO_START = re.compile(r"(?:[._-]|:\\*/|%3A%2F)\Z")
_SHELL_DEFAULT = re.compile(r"\$\{\w+:?-\Z")
_NEXT_NAME = re.compile(r"(?:\\*/|%2[Ff])([\w.-]*[\w-])")
_LINK = "harness-link-"
_SPECIAL_TO_A_SHELL = re.compile(r"""[\s"'`$\\;&|<>()*?\[\]{}]""")
_STARTS_A_VALUE = re.compile(r'(?:\A"?|[:,\[]\s*\\*")\Z')
_ENDS_AS_A_PATH = re.compile(r'(?:(?!\\[nrt])[^\s";&|<>])*(?:"|\s*\Z)')
PATH_MARKER = re.compile(rf"{_MARK}(?:\\*/|%2[Ff])(?:project|tmp)|<project>|<tmp>")
_NAMES_TEMP = re.compile(rf"{_MARK}(?:\\*/|%2[Ff])tmp".encode())


def names_temp(request: Request) -> bool:
    """Return whether a request holds a temporary folder's marker, which is another folder in each case."""
    head = " ".join([request.url, *request.headers.values()]).encode(errors="replace")
    return bool(_NAMES_TEMP.search(head) or _NAMES_TEMP.search(request.body))


class Folders:
    """The folders of this process that have markers, and each way to spell them."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._roots = [each for each in _names_of(root) if each.parent != each]
        self.by_marker = {PROJECT: root}
        self._links: dict[Path, Path] = {}  # by the folder that each leads to
        self._plain: dict[Path, list[str]] = {}  # a folder's names through one of them
        self._respell()

    def add(self, marker: str, folder: Path) -> None:
        """Let a marker stand for a temporary folder from now on."""
        self.by_marker = self.by_marker | {marker: folder}
        self._respell()

    def drop(self, markers: Collection[str]) -> None:
        """Forget the folders of a test that has ended."""
        self.by_marker = {marker: each for marker, each in self.by_marker.items() if marker not in markers}
        self._respell()

    @property
    def are_plain(self) -> bool:
        """Whether a shell would take each folder's name as it stands."""
        return not any(map(_needs_quotes, self.by_marker.values()))

    def plain_name(self, folder: Path) -> str:
        """Return a name for a folder that needs no quotes in a command: its own, or one through a link."""
        if not _needs_quotes(folder):
            return str(folder)
        if folder not in self._plain:
            # `find`, `du` and `cp` do not follow a link that ends a path.
            target = folder.parent
            if _needs_quotes(Path(folder.name)):
                target = folder
            if target not in self._links:
                self._links[target] = link = Path("/tmp", f"{_LINK}{secrets.token_hex(6)}")
                link.symlink_to(target)
                atexit.register(link.unlink, missing_ok=True)
            link = self._links[target]
            names = [f"{link}/{folder.name}"]
            if target == folder:
                names = [f"{link}/.", str(link)]
            self._plain = self._plain | {folder: names}
            self._respell()
        return self._plain[folder][0]

    def _respell(self) -> None:
        self.spelled = _Spelled(self._roots, self.by_marker, self._plain)


class _Spelled:
    """The folders of one moment as text. That is worked out on demand, since most tests send nothing."""

    def __init__(self, roots: list[Path], by_marker: dict[str, Path], plain: dict[Path, list[str]]) -> None:
        self._roots, self._by_marker = roots, by_marker
        self._links = [(name, marker) for marker, each in by_marker.items() for name in plain.get(each, ())]

    @functools.cached_property
    def markers(self) -> dict[str, str]:
        """The marker for each spelling of a folder."""
        temporary = [(folder, marker) for marker, folder in self._by_marker.items() if marker != PROJECT]
        return {
            spelled: marker.replace("/", slash)
            for folder, marker in [*((root, PROJECT) for root in self._roots), *temporary, *self._links]
            for spelled, slash in _spellings(folder).items()
        }

    @functools.cached_property
    def clues(self) -> dict[str, bytes]:
        """Each spelling of a folder holds its clue, so most requests cost one search for each."""
        tops = [*self._roots, *(folder for marker, folder in self._by_marker.items() if marker == TEMP)]
        clues = {max(re.findall(r"[A-Za-z\d_.-]*", str(top)), key=len) for top in tops}
        if self._links:
            clues.add(_LINK)
        return {clue: clue.encode() for clue in clues}


def _needs_quotes(folder: Path) -> bool:
    return os.name == "posix" and bool(_SPECIAL_TO_A_SHELL.search(str(folder)))


def _names_of(root: Path) -> list[Path]:
    """Return each name of the root. A shell, and so a child, may know it by a link."""
    real, shell = root.resolve(), Path(os.environ.get("PWD", root))
    linked = [each for each in (shell, *shell.parents) if each.is_absolute() and each.resolve() == real]
    return list(dict.fromkeys([root, real, *linked]))


@functools.lru_cache(256)
def _spellings(folder: Path | str) -> dict[str, str]:
    """Return each way to write a folder, with how its slashes are written."""
    found: dict[str, str] = {}
    for path in {str(folder), str(folder).replace(os.sep, "/")}:
        once = {json.dumps(path, ensure_ascii=only)[1:-1] for only in (True, False)}
        twice = {json.dumps(each)[1:-1] for each in once}
        for text in {path, *once, *twice, quote(os.fsencode(path), safe="/:")}:
            found |= {text.replace("/", slash): slash for slash in reversed(_SLASHES[:4])}
        for text in {quote(os.fsencode(path), safe=""), quote_plus(os.fsencode(path))}:
            found |= {text.replace("%2F", slash): slash for slash in reversed(_SLASHES[4:])}
    return found


class Paths:
    """The `Rewrite` of one case's paths: folders to their markers, and back."""

    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        # Under a root such as `/app`, `/app/login` may be a route. Each name is judged once, when first met.
        self._is_ours: dict[str, bool] = {}

    def portable(self, request: Request) -> Request:
        """Return the request with markers, or the same object if it names no folder."""
        head, body = " ".join([request.url, *request.headers.values()]), request.body
        for clue, in_bytes in self.folders.spelled.clues.items():
            if clue in head or in_bytes in body or "content-encoding" in request.headers:
                return edit_request(request, self.to_stored)
        return request

    def shown(self, text: str) -> str:
        """Return a text as a baseline holds it."""
        return edit_text(text, self.to_stored).replace(PROJECT, "<project>").replace(TEMP, "<tmp>")

    def to_stored(self, text: str, *, in_reply: bool = False) -> list[Span]:
        """Return where a text names a folder, and the markers to put there."""
        if not any(clue in text for clue in self.folders.spelled.clues):
            return []
        spans = whole_words(text, self.folders.spelled.markers, self._is_whole_path)
        return [span for span in spans if self._is_folder(text, span, in_reply)]

    def _is_short_root(self, marker: str) -> bool:
        return len(self.folders.root.parts) <= 2 and marker.endswith("project")

    def _is_whole_path(self, text: str, span: Span) -> bool:
        start, end, marker = span
        if not _ends_a_name(text, span) or text.startswith("..", end - 1):
            return False
        before = text[max(0, start - 60) : start]
        if self._is_short_root(marker) and _IS_NO_START.search(before):
            return bool(_SHELL_DEFAULT.search(before))
        return not _IS_RELATIVE.search(before[-3:])

    def _is_folder(self, text: str, span: Span, in_reply: bool) -> bool:
        _, end, marker = span
        if not self._is_short_root(marker):
            return True
        name = _name_after(text, end)
        if name not in self._is_ours:
            # A model that has been told of the folder may name a file that is yet to be made.
            is_told = in_reply and any(self._is_ours.values())
            self._is_ours[name] = is_told or os.path.lexists(self.folders.root / name)
        return self._is_ours[name]

    def to_present(self, text: str, *, may_be_unquoted: bool = False) -> list[Span]:
        """Return where a text holds a marker, and this run's folders to put there.

        A model that saw a plain name had no reason to quote it. A shell would split one with a space, and
        `rm -rf` would then take another folder. So with `may_be_unquoted`, such a name is given by a link.
        """
        if _MARK not in text:
            return []
        folders = self.folders.by_marker
        meanings = {
            marker.replace("/", slash): (folders[marker], slash) for marker in folders for slash in _SLASHES
        }
        spans = []
        for start, end, spelled in whole_words(text, {each: each for each in meanings}, _ends_a_name):
            folder, slash = meanings[spelled]
            if text.endswith("file://", 0, start):
                spans.append((start, end, quote(os.fsencode(folder), safe="/:")))
            else:
                name = str(folder)
                if may_be_unquoted and not (slash.startswith("%") or _is_alone(text, start, end)):
                    name = self.folders.plain_name(folder)
                if text.startswith(".", end):
                    name = name.removesuffix("/.")  # or it would be `..`
                spans.append((start, end, _written(name, slash, text)))
            if text.endswith("project", 0, end):
                self._is_ours[_name_after(text, end)] = True
        return spans


class ReplyPaths:
    """The `Rewrite` of one reply's paths. `names` is what its take says of them, or has to."""

    def __init__(self, paths: Paths, names: Literal["plain", "odd"] | None = None) -> None:
        self._paths = paths
        self.names = names

    def to_stored(self, text: str) -> list[Span]:
        spans = self._paths.to_stored(text, in_reply=True)
        if spans:
            self.names = "plain" if self._paths.folders.are_plain else "odd"
        return spans

    def to_present(self, text: str) -> list[Span]:
        if self.names is None:  # no marker in it is of our making
            return []
        return self._paths.to_present(text, may_be_unquoted=self.names == "plain")


def _ends_a_name(text: str, span: Span) -> bool:
    return not _GOES_ON.match(text, span[1])


def _is_alone(text: str, start: int, end: int) -> bool:
    """Return whether a path is a whole value, and so no part of a command."""
    return bool(_STARTS_A_VALUE.search(text, max(0, start - 20), start) and _ENDS_AS_A_PATH.match(text, end))


def _name_after(text: str, end: int) -> str:
    """Return the name of the file or the folder with which a path goes on, if it does."""
    found = _NEXT_NAME.match(text, end)
    if found is None:
        return ""
    return found[1]


def _written(name: str, slash: str, text: str) -> str:
    """Return a folder's name, spelled as its marker is in a text."""
    if slash.startswith("%"):
        return quote(os.fsencode(name), safe="").replace("%2F", slash)
    if slash != "/" or text.lstrip().startswith(("{", "[")):
        name = json.dumps(name, ensure_ascii=False)[1:-1]
    return name.replace("/", slash)
