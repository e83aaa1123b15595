"""The baselines of a merge's parents, and which of the project's own are still in conflict."""

from functools import cached_property
from pathlib import PurePosixPath
from urllib.parse import unquote

from harness.baselines.baseline import (
    WRITE_ANEW,
    Baseline,
    Conflicted,
    newest_notes,
    parse_baseline,
    parse_notes,
    read_baseline,
)
from harness.baselines.files import BaselineFiles, read_files
from harness.errors import DamagedFile
from harness.gate.git import GitFailed, baseline_files_in, commit_of, is_of_a_baseline, read_objects
from harness.gate.parents.state import Merge, Side, parents_of_head
from harness.settings import Project

SETTLE = 'harness accept --reason "..."'


class ParentBaselines:
    """Reads each baseline as the disk and the parents have it.

    `after_commit`: a merge that git has committed counts too, until an accept has seen its two sides joined.
    """

    def __init__(self, project: Project, *, after_commit: bool = False) -> None:
        self._project, self._after_commit = project, after_commit
        self._files: dict[Side, dict[str, BaselineFiles]] = {}
        self._damage_in_parents: dict[str, Exception] = {}
        self.parents: dict[str, list[tuple[Side, Baseline]]] = {}  # of those that have been read, by name
        self.conflicts: dict[str, str] = {}  # likewise: what to say of each that is in conflict
        self.unreadable: dict[str, list[str]] = {}  # why a parent is left out

    @cached_property
    def merge(self) -> Merge:
        return Merge.of(self._project)

    @cached_property
    def unmerged(self) -> dict[str, list[str]]:
        """The files that git has in conflict, by their baseline's name."""
        by_name: dict[str, list[str]] = {}
        for path in self.merge.baselines:
            by_name.setdefault(baseline_name(path), []).append(path)
        return by_name

    def read(self, name: str) -> Baseline | None:
        """Return a suite's baseline or, while that is in conflict, a parent's. Raises `DamagedFile`."""
        baseline, damage = None, None
        try:
            baseline = read_baseline(self._project, name)
        except DamagedFile as error:
            damage = error
        if self.merge.sides:
            self._read_parents(name, self.merge.sides)
        elif isinstance(damage, Conflicted):
            self._read_last_commits(name)
        elif self._after_commit and baseline and self._is_joined_by_git_alone(name):
            self._read_parents(name, self._parents_of_head)
        if damage is None and name not in self.unmerged:
            return baseline
        if name in self._damage_in_parents:  # it may be of a later release, and must not be written over
            raise DamagedFile(str(self._damage_in_parents[name]))
        parents = self.parents.get(name)
        if not parents and damage:
            raise damage
        self.conflicts[name] = self._conflict_words(name, damage)
        return parents[0][1] if parents else baseline

    def _read_parents(self, name: str, sides: list[Side]) -> None:
        self.parents[name], self.unreadable[name] = [], []
        for side in sides:
            try:
                files = self._files_of(side).get(name)
                if files:
                    self.parents[name].append((side, parse_baseline(files)))
            except (DamagedFile, GitFailed) as error:
                self.unreadable[name].append(f"Not compared with {side.ref}, whose baseline cannot be read.")
                if side.commit and not isinstance(error, Conflicted):
                    self._damage_in_parents[name] = error

    def _read_last_commits(self, name: str) -> None:
        """git has forgotten the merge that left these markers: they were added, and perhaps committed."""
        head = None if self.merge.refusal else commit_of(self._project.root, "HEAD")
        if head:
            self._read_parents(name, [Side("HEAD", head)])
            if not self.parents[name]:
                self._read_parents(name, self._parents_of_head)

    @cached_property
    def _parents_of_head(self) -> list[Side]:
        return parents_of_head(self._project.root)

    def _is_joined_by_git_alone(self, name: str) -> bool:
        files = read_files(self._project, self._project.baseline(name), parts=["reasons"])
        return len(newest_notes(parse_notes(files))) > 1

    def _files_of(self, side: Side) -> dict[str, BaselineFiles]:
        if side not in self._files:
            objects = self.merge.objects_of(side, "baselines")
            wanted = {path: name for path, name in objects.items() if is_of_a_baseline(path)}
            contents = read_objects(self._project.root, wanted)
            self._files[side] = baseline_files_in(self._project, contents, f" at {side.ref}")
        return self._files[side]

    def _conflict_words(self, name: str, damage: DamagedFile | None) -> str:
        if isinstance(damage, Conflicted):
            return str(damage)
        what = f"The merge has left the baseline of {name} incomplete"
        if name in self.unmerged:
            what = f"{self.unmerged[name][0]} is in conflict in git"
        return f"{what}. {WRITE_ANEW}"


def baseline_name(path: str) -> str:
    """Return the name of the baseline that a file is of, given its path from the project's root."""
    _, top, *inside = PurePosixPath(path).parts
    return unquote(top if inside else top.removesuffix(".json"))
