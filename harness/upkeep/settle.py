"""Settles our own files in `cassettes/` that a merge has left in conflict.

Each version is taken from a parent's commit. Our files are named by their content and look alike, so git
takes some for renames of others, and what it leaves in the index under a name may be another file's.
"""

import json
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from harness.baselines import call_counts
from harness.files import remove_with_empty_folders, write_whole
from harness.gate.git import read_objects
from harness.gate.parents.state import BASE_STAGE, Merge
from harness.proof import unproved
from harness.store import parts
from harness.store.format import Recording, has_conflict
from harness.wire.json_body import parse_json


@dataclass
class Settled:
    """What was done with the files in conflict, by their paths from the project's root."""

    paths: list[str] = field(default_factory=list)
    # Those of which one side's replies, or its trace or count of calls, had to go.
    one_sided: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)  # no side has a version without markers


def settle_cassettes(merge: Merge) -> Settled:
    """Give each of our files in conflict a whole content, and mark it as resolved. Raises `GitFailed`."""
    settled, project = Settled(), merge.project
    if not merge.sides:
        return settled
    sides = [merge.objects_of(side, "cassettes") for side in merge.sides]
    added = [path for path in merge.changed_by_it("cassettes") if has_conflict(merge.on_disk(path))]
    paths = sorted({*merge.cassettes, *filter(merge.is_our_cassette, [*added, *_swallowed(merge, sides)])})
    contents = [_read(merge, objects, paths) for objects in sides]
    for path in paths:
        versions = [side[path] for side in contents if path in side] or merge.staged_versions(path)
        whole = [version for version in versions if not has_conflict(version)]
        if versions and not whole:
            settled.lacking.append(path)
            continue
        settled.paths.append(path)
        if not whole:  # both sides have removed it
            remove_with_empty_folders(project.root / path, project.cassettes)
            continue
        present = merge.on_disk(path)
        whole.sort(key=lambda version: version != present)  # the user may have checked one out
        content, is_one_sided = _joined(path, list(dict.fromkeys(whole)))
        write_whole(project.root / path, content)
        if is_one_sided:
            settled.one_sided.append(path)
    merge.mark_resolved([*settled.paths, *_restore_parts(merge, sides)])
    return settled


def _swallowed(merge: Merge, sides: list[dict[str, str]]) -> list[str]:
    """Return each file that a side changed, and that git has merged into another of its folder."""
    in_conflict = {
        (PurePosixPath(path).parent, name)
        for path in merge.cassettes
        for stage, name in merge.unmerged[path].items()
        if stage != BASE_STAGE
    }
    files = ((PurePosixPath("cassettes", path), name) for objects in sides for path, name in objects.items())
    return [
        str(path)
        for path, name in files
        if (path.parent, name) in in_conflict and not (merge.project.root / path).exists()
    ]


def _read(merge: Merge, objects: dict[str, str], paths: list[str]) -> dict[str, bytes]:
    names = {path: objects.get(path.removeprefix("cassettes/")) for path in paths}
    return read_objects(merge.project.root, {path: name for path, name in names.items() if name})


def _joined(path: str, versions: list[bytes]) -> tuple[bytes, bool]:
    """Return one file's content, and whether something that another version holds is lost by it."""
    place = PurePosixPath(path)
    if len(versions) == 1:
        return versions[0], False
    if place.parent.name == unproved.FOLDER:  # a proof that failed on either side still stands
        return max(versions, key=_rank_of_note), False
    if place.match("traces/answered/*"):
        return _joined_uses(versions), False
    if place.suffix != ".json" or place.parent.name == parts.FOLDER:
        return versions[0], False
    if place.parent.name in (call_counts.FOLDER, "traces") and len(place.parts) > 3:
        return versions[0], True
    return _joined_recordings(versions)


def _rank_of_note(content: bytes) -> tuple[bool, bool]:
    note = parse_json(content)
    state = note.get("state") if isinstance(note, dict) else None
    return state == "failed", state == "waiting"


def _joined_uses(versions: list[bytes]) -> bytes:
    """Return the note of all that a trace has answered on any side."""
    try:
        notes = [json.loads(version) for version in versions]
        uses = {json.dumps(use, sort_keys=True): use for note in notes for use in note["uses"]}
        notes[0]["uses"] = sorted(uses.values(), key=lambda use: (use["step"], use["asked_by"], use["reply"]))
    except (ValueError, LookupError, TypeError):
        return versions[0]
    return (json.dumps(notes[0], ensure_ascii=False, indent=1) + "\n").encode()


def _joined_recordings(versions: list[bytes]) -> tuple[bytes, bool]:
    """Return the first recording, with the samples and retries that only another has."""
    try:
        kept, *others = (Recording.parse(version, with_request=True) for version in versions)
    except ValueError:  # as in format 1
        return versions[0], True
    own = len(kept.takes)
    theirs = [take for other in others for take in other.takes]
    if not kept.private:  # an effect's takes are the steps of one run
        for take in theirs:
            if kept.take(take.sample, take.n) is None:
                kept.takes.append(take)
    held = {(take.sample, take.n, take.digest()) for take in kept.takes}
    is_one_sided = any((take.sample, take.n, take.digest()) not in held for take in theirs)
    if len(kept.takes) == own:
        return versions[0], is_one_sided
    kept.takes.sort(key=lambda take: (take.sample, take.n))
    return kept.dump().encode(), is_one_sided


def _restore_parts(merge: Merge, sides: list[dict[str, str]]) -> list[str]:
    """Bring back each part that one side pruned and a recording of the other needs. Return their paths."""
    project = merge.project
    gone = {
        f"cassettes/{path}": name
        for objects in sides
        for path, name in objects.items()
        if PurePosixPath(path).parent.name == parts.FOLDER and not (project.cassettes / path).exists()
    }
    ours = {path: name for path, name in gone.items() if merge.is_our_cassette(path)}
    restored = set()
    for path, content in read_objects(project.root, ours).items():  # all, since a part may name others
        write_whole(project.root / path, content)
        restored.add(project.root / path)
    for folder in {path.parent.parent for path in restored}:
        for part in restored.intersection(parts.Parts(folder).unused(list(folder.glob("*.json")))):
            remove_with_empty_folders(part, project.cassettes)
            restored.remove(part)
    return [project.shown(path) for path in restored]
