"""What `accept` changes in a baseline's files, as texts for its journal to write."""

from collections.abc import Mapping, Sequence
from typing import Any

from syrupy.data import SnapshotCollection

from harness.baselines.baseline import Baseline, newest_notes, parse_notes
from harness.baselines.files import CASE_HALF, NOTE, read_files
from harness.baselines.format import Note, dump_head, dump_note, scores_digest
from harness.baselines.snapshot import BaselineLocation, RowExtension
from harness.settings import Project
from harness.suites.outputs.plain import digest
from harness.suites.results.scorecard import Row


def changes_to(project: Project, name: str, baseline: Baseline | None) -> dict[str, str | None]:
    """Return the new text of each file that must change for a suite to have this baseline, or none.

    The paths are from the project's root. None in place of a text removes the file.
    """
    files = read_files(project, project.baseline(name))
    texts: dict[str, str | None] = {
        part: None for part in files.parts if CASE_HALF.fullmatch(part) or NOTE.fullmatch(part)
    }
    head = None
    if baseline is not None:
        head, notes = dump_head(baseline), parse_notes(files)
        for note in notes:  # one with conflict markers is not among them, and goes
            del texts[f"reasons/{note}"]
        texts |= _new_note(baseline, notes)
        texts |= _write_snapshots(BaselineLocation(project, name), baseline.rows)
    changes = {
        f"{files.folder}/{part}": text
        for part, text in texts.items()
        if _differs(files.parts.get(part), text)
    }
    if _differs(files.head, head):
        changes[files.path] = head
    return changes


def _write_snapshots(location: Any, rows: Sequence[Row]) -> dict[str, str]:
    """Write each row through syrupy, and return the texts by their path in the baseline's folder.

    They go to the disk with the journal, all or none. syrupy itself only makes their folder.
    """
    texts = {}

    class ToJournal(RowExtension):
        @classmethod
        def write_snapshot_collection(cls, *, snapshot_collection: SnapshotCollection, **_: Any) -> None:
            for snapshot in snapshot_collection:
                files: Any = snapshot.data
                texts[f"cases/{snapshot.name}"] = files.case.decode()
                texts[f"usage/{snapshot.name}"] = files.usage.decode()

        _write_snapshot_collection = write_snapshot_collection  # syrupy 4

    for row in rows:
        ToJournal.write_snapshot(
            snapshot_location=ToJournal.get_location(test_location=location, index=row.id),
            snapshots=[(ToJournal.serialize(row), location, row.id)],
        )
    return texts


def _new_note(baseline: Baseline, notes: Mapping[str, Note]) -> dict[str, str]:
    fields = baseline.model_dump(include=set(Note.model_fields))
    note = Note(**fields, follows=list(newest_notes(notes)), scores=scores_digest(baseline))
    number = max((int(name.partition("-")[0]) for name in notes), default=0) + 1
    text = dump_note(note)
    return {f"reasons/{number:04}-{digest(text)[:12]}.json": text}


def _differs(content: bytes | None, text: str | None) -> bool:
    if text is None:
        return content is not None
    return content != text.encode()
