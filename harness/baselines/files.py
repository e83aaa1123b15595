"""Where a baseline's files are, and their bytes.

NAME.json        the head: the suite's source and metrics
NAME/cases/      what each case did, for reviewers
NAME/usage/      each case's bookkeeping, under the same file name
NAME/reasons/    a note for each accept
"""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from harness.errors import DamagedFile
from harness.files import portable_name
from harness.settings import Project
from harness.suites.outputs.plain import as_formatters_read, digest

MARKER = "harness_baseline"
JOURNAL = "ACCEPTING"
PARTS = ("cases", "usage", "reasons")
CASE_HALF = re.compile(r"(cases|usage)/([^/]*-[0-9a-f]{12}\.json)")
NOTE = re.compile(r"reasons/(\d{1,9})-[0-9a-f]{12}\.json")
_LONGEST_ID = 40  # Windows limits a whole path to 260 characters


@dataclass
class BaselineFiles:
    """The bytes of one baseline, from the disk or from a commit, with LF line ends."""

    path: str  # the head's, as messages give it
    head: bytes | None = None
    parts: dict[str, bytes] = field(default_factory=dict)  # by their path in the folder
    at: str = ""  # such as " at 1a2b3c4d"

    def __post_init__(self) -> None:
        self.head = self.head and self.head.replace(b"\r\n", b"\n")
        self.parts = {name: self.parts[name].replace(b"\r\n", b"\n") for name in sorted(self.parts)}

    @property
    def folder(self) -> str:
        return folder_of(Path(self.path)).as_posix()

    @property
    def has_notes(self) -> bool:
        return any(map(NOTE.fullmatch, self.parts))

    def digest(self) -> str:
        """Return a digest of all the files. That of a lone head is the one that older stages hold."""
        parts = (name.encode(errors="replace") + content for name, content in self.parts.items())
        return hashlib.sha256(b"".join([self.head or b"", *parts])).hexdigest()[:16]

    def data_digest(self) -> str:
        """Return a digest of what the files hold, however a formatter has written it."""
        try:
            files = {self.path: self.head or b"null", **self.parts}
            return digest({name: as_formatters_read(content) for name, content in files.items()})
        except ValueError:
            return self.digest()


def folder_of(head: Path) -> Path:
    """Return the folder beside a head. Its name is never that of another head, or of the journal."""
    name = head.stem
    if name.upper() == JOURNAL:
        name = f"%{ord(name[0]):02X}{name[1:]}"
    return head.parent / re.sub(r"(?i)\.(json)$", r"%2E\1", name)


@cache  # asked several times for each case
def case_file(case: str) -> str:
    """Return the name of a case's two files. The digest parts ids that a cut or a file system would join."""
    return f"{portable_name(case)[:_LONGEST_ID]}-{digest(case)[:12]}.json"


def is_part(name: str) -> bool:
    """Return whether a path in a baseline's folder is ours to read. Desktops and editors leave dot files."""
    part, _, rest = name.partition("/")
    return part in PARTS and rest[:1] not in ("", ".")


def read_files(project: Project, head: Path, parts: Sequence[str] = PARTS) -> BaselineFiles:
    """Return a baseline's head and the files in these parts of its folder, as far as they are there.

    Raises `DamagedFile` if one cannot be read.
    """
    folder, contents = folder_of(head), {}
    try:
        for part in (part for part in parts if (folder / part).is_dir()):
            for entry in list(os.scandir(folder / part)):
                name = f"{part}/{entry.name}"
                if is_part(name):
                    with open(entry, "rb", buffering=0) as file:  # noqa: PTH123 (a Path for each is slow)
                        contents[name] = file.read()
        return BaselineFiles(project.shown(head), head.read_bytes() if head.exists() else None, contents)
    except OSError as error:
        shown = project.shown(Path(error.filename or head))
        raise DamagedFile(f"{shown} cannot be read: {error.strerror}.") from None


def baseline_names(project: Project) -> list[str]:
    """Return the suites that have a baseline, or what is left of one. Another tool's files are left out."""
    heads = (path for path in project.baselines.glob("*.json") if path.is_file())
    notes = project.baselines.glob("*/reasons/*.json")
    names = {path.stem for path in heads if MARKER.encode() in path.read_bytes()}
    names |= {path.parts[-3] for path in notes if NOTE.fullmatch(f"reasons/{path.name}")}
    return sorted(set(map(unquote, names)))
