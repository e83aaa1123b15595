"""The baseline: an accepted scorecard, read from its files."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeVar

from harness.baselines import format as stored
from harness.baselines import format1
from harness.baselines.files import CASE_HALF, MARKER, NOTE, BaselineFiles, read_files
from harness.baselines.format import Head, Note
from harness.errors import DamagedFile
from harness.metrics.classification import AGGREGATES
from harness.settings import Project
from harness.store.format import describe_damage, has_conflict
from harness.suites.metric import Aggregate
from harness.suites.results.figures import fill_figures
from harness.suites.results.scorecard import Row, Scorecard

T = TypeVar("T")
WRITE_ANEW = 'Once no recording is missing, write it anew: harness accept --reason "..."'


class Conflicted(DamagedFile):
    """A baseline has merge conflict markers: the one kind of damage that `accept` mends."""


class Baseline(Scorecard):
    """A scorecard that a person accepted, and why. After a merge, a custom aggregate has no figure."""

    reason: str  # after a merge, that of each branch
    commit: str | None = None  # HEAD when it was accepted


def read_baseline(project: Project, name: str) -> Baseline | None:
    """Return a suite's baseline, or None if it has none. Raises `DamagedFile`."""
    files = read_files(project, project.baseline(name))
    return None if files.head is None and not files.parts else parse_baseline(files)


def parse_baseline(files: BaselineFiles) -> Baseline:
    """Return the baseline in these files, or raise `DamagedFile`, naming one."""
    reader = _Reader(files)
    if files.head is None:
        raise reader.incomplete(f"{files.path}{files.at} is missing, though {files.folder}/ is there")
    head = reader.head(files.head)
    if isinstance(head, Baseline):
        if files.has_notes:
            raise DamagedFile(
                f"{files.path}{files.at} has format 1, and {files.folder}/ is from a later accept. "
                "Restore both from one commit, or delete the folder."
            )
        return head
    rows, notes = reader.rows(), reader.notes()
    if reader.conflicted:  # last, since accept must not write over any other damage
        first, *others = reader.conflicted
        more = f", and so have {len(others):,} more of the baseline's files" if others else ""
        raise Conflicted(f"{first} has merge conflict markers{more}. {WRITE_ANEW}")
    assert head is not None
    newest = list(newest_notes(notes).values())
    if not rows or not newest:
        raise reader.incomplete(f"{files.folder}/{'reasons' if rows else 'cases'}/{files.at} is missing")
    baseline = Baseline(
        **head.model_dump(exclude={MARKER, "order"}),
        rows=rows,
        reason=_joined(newest),
        commit=newest[0].commit if len(newest) == 1 else None,
    )
    if len(newest) == 1 and newest[0].scores == stored.scores_digest(baseline):
        baseline.figures, baseline.by_tag = newest[0].figures, newest[0].by_tag
    else:
        _derive_figures(baseline)
    return baseline


def read_head(project: Project, name: str) -> Scorecard | None:
    """Return what a baseline's head holds, or None if there is none or it has conflict markers.

    Only in format 1 does that include rows. Raises `DamagedFile`.
    """
    files = read_files(project, project.baseline(name), parts=())
    if files.head is None:
        return None
    head = _Reader(files).head(files.head)
    if isinstance(head, Head):
        return Scorecard(**head.model_dump(exclude={MARKER, "order"}), rows=[])
    return head


def parse_notes(files: BaselineFiles) -> dict[str, Note]:
    """Return the notes in these files by name, but for any with conflict markers. Raises `DamagedFile`."""
    return _Reader(files).notes()


def newest_notes(notes: Mapping[str, Note]) -> dict[str, Note]:
    """Return the notes that no other follows: one, or after a merge one for each branch."""
    followed = {name for note in notes.values() for name in note.follows}
    return {name: note for name, note in notes.items() if name not in followed}


def reasons_since(earlier: BaselineFiles | None, files: BaselineFiles) -> str:
    """Return the reason of each accept that the earlier files lack, and of the newest, the oldest first."""
    notes, known = parse_notes(files), earlier.parts if earlier else {}
    newest = newest_notes(notes)
    return _joined(note for name, note in notes.items() if name in newest or f"reasons/{name}" not in known)


def ready_aggregates(card: Scorecard) -> dict[str, Aggregate]:
    """Return the built-in aggregates that a stored scorecard names, by metric."""
    return {name: AGGREGATES[o.aggregate] for name, o in card.metrics.items() if o.aggregate in AGGREGATES}


def _joined(notes: Iterable[Note]) -> str:
    return "; ".join(dict.fromkeys(note.reason for note in notes))


def _derive_figures(baseline: Baseline) -> None:
    """Set the figures of rows that no accept saw together. A custom aggregate is code, so it gets none."""
    ready = ready_aggregates(baseline)
    known = {name: o for name, o in baseline.metrics.items() if o.aggregate is None or name in ready}
    card = baseline.model_copy(update={"metrics": known})
    fill_figures(card, ready)
    baseline.figures, baseline.by_tag = card.figures, card.by_tag


class _Reader:
    """Parses a baseline's files. It lists those with conflict markers, and raises on any other damage."""

    def __init__(self, files: BaselineFiles) -> None:
        self._files, self._folder = files, files.folder
        self.conflicted: list[str] = []

    def head(self, content: bytes) -> Head | Baseline | None:
        def parse(content: bytes) -> Head | Baseline:
            if format1.is_format_1(content):
                return Baseline(**format1.baseline_fields(content, self._files.path))
            return Head.model_validate_json(content)

        return self._parse(self._files.path, content, parse)

    def rows(self) -> list[Row]:
        parts, rows = self._files.parts, []
        for name in dict.fromkeys(map(self._case_file, parts)):
            if name is None:
                continue
            for half, other in (("cases", "usage"), ("usage", "cases")):
                if f"{half}/{name}" not in parts:
                    raise DamagedFile(
                        f"{self._folder}/{half}/{name}{self._files.at} is missing. Restore it from git or, "
                        f"to take the case out of the baseline, delete {self._folder}/{other}/{name} too."
                    )
            try:
                rows.append(
                    stored.parse_row(parts[f"cases/{name}"], parts[f"usage/{name}"], name, self._folder)
                )
            except ValueError:  # find the file that is at fault
                self._part(f"cases/{name}", partial(stored.check_case, name=name))
                self._part(f"usage/{name}", partial(stored.check_usage, name=name))
        return sorted(rows, key=lambda row: row.id)

    def notes(self) -> dict[str, Note]:
        names = filter(NOTE.fullmatch, self._files.parts)
        found = {name: self._part(name, Note.model_validate_json) for name in names}
        return {name.removeprefix("reasons/"): note for name, note in found.items() if note}

    def incomplete(self, words: str) -> DamagedFile:
        both = f"{self._files.path} and {self._folder}/"
        return DamagedFile(f"{words}. Restore it from git or, to start anew, delete what is left of {both}.")

    def _case_file(self, part: str) -> str | None:
        if half := CASE_HALF.fullmatch(part):
            return half[2]
        if not NOTE.fullmatch(part):
            raise DamagedFile(f"{self._folder}/{part}{self._files.at} is no part of a baseline. Remove it.")
        return None

    def _part(self, name: str, parse: Callable[[bytes], T]) -> T | None:
        return self._parse(f"{self._folder}/{name}", self._files.parts[name], parse)

    def _parse(self, path: str, content: bytes, parse: Callable[[bytes], T]) -> T | None:
        content, shown = content.removeprefix(BOM_UTF8), path + self._files.at
        try:
            return parse(content)
        except ValueError as error:
            if has_conflict(content):
                self.conflicted.append(shown)
                return None
            words = f"{shown} {describe_damage(content, MARKER, stored.FORMAT, error)}."
            raise DamagedFile(f"{words} It was left as it is: restore a readable version from git.") from None
