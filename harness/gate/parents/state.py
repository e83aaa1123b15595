"""Reads from git whether a merge is under way, who its parents are, and which files are in conflict.

A rebase, a cherry-pick, a revert, a squash and a `stash pop` are merges too.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.baselines.files import MARKER
from harness.baselines.ours import is_in_our_baselines, is_in_our_cassettes, our_baseline_folders
from harness.gate.git import GitFailed, ask_git, commit_of, entries_of, objects_at, read_objects, refusal
from harness.loading import pattern_on_use
from harness.settings import Project
from harness.store.format import has_conflict

_MERGED, BASE_STAGE, _OURS, _THEIRS = range(4)  # the stages of git's index
_TRACE = pattern_on_use(r"cassettes/[^/]+/traces/[^/]+\.json")
_ACCEPTED_VCR = pattern_on_use(r"baselines/_vcr/(gate|[^/]*-[0-9a-f]{12})\.json")
_HEAD = pattern_on_use(r"baselines/[^/]+\.json")


@dataclass(frozen=True)
class Side:
    """One parent of a merge."""

    ref: str  # as git's own commands name it
    commit: str | None  # None: only the index holds it, as after a `stash pop`
    branch: str | None = None  # one that is at that commit

    @classmethod
    def at(cls, root: Path, ref: str, commit: str | None) -> "Side":
        """Return the side at a commit, with its branch."""
        if commit is None:
            return cls(ref, None)
        options = ("--count=1", "--format=%(refname:short)", f"--points-at={commit}")
        branch = ask_git(root, "for-each-ref", *options, "refs/heads", "refs/remotes")
        return cls(ref, commit, branch.decode(errors="replace").strip() or None)


@dataclass
class Merge:
    """What git says of the project. With no merge under way, it has no sides and no conflicts."""

    project: Project
    sides: list[Side] = field(default_factory=list)  # HEAD comes first
    # git's name for each version of a file in conflict, by its path from the project's root and its stage.
    unmerged: dict[str, dict[int, str]] = field(default_factory=dict)
    refusal: str | None = None  # why git cannot tell

    @classmethod
    def of(cls, project: Project) -> "Merge":
        """Return the state of the project's repository."""
        root = project.root
        try:
            git_folder = root / os.fsdecode(ask_git(root, "rev-parse", "--git-dir")).rstrip("\n")
        except GitFailed:
            return cls(project, refusal=refusal(root))
        try:
            unmerged = _index(root, "--unmerged", "--", ":/")
            others = _other_sides(root, git_folder)
            if unmerged and not others:
                others = [Side("the other side", None)]
            sides = [Side.at(root, "HEAD", commit_of(root, "HEAD")), *others] if others else []
        except GitFailed as error:
            return cls(project, refusal=f"git cannot tell whether a merge is under way:\n{error}")
        return cls(project, sides, unmerged)

    def objects_of(self, side: Side, folder: str) -> dict[str, str]:
        """Return git's name for each of a side's files in a folder, by its path in that."""
        if side.commit:
            return objects_at(self.project.root, side.commit, folder)
        objects = {}
        for path, stages in _index(self.project.root, "--stage", "--", folder).items():
            name = stages.get(_MERGED) or stages.get(_THEIRS)
            if name:
                objects[path.removeprefix(f"{folder}/")] = name
        return objects

    def staged_versions(self, path: str) -> list[bytes]:
        """Return what the index holds of a file in conflict, HEAD's first."""
        stages = self.unmerged.get(path, {})
        objects = {str(stage): stages[stage] for stage in (_OURS, _THEIRS) if stage in stages}
        return list(read_objects(self.project.root, objects).values())

    @cached_property
    def cassettes(self) -> list[str]:
        """Our files in `cassettes/` that are in conflict."""
        return [path for path in self.unmerged if self.is_our_cassette(path)]

    @cached_property
    def baselines(self) -> list[str]:
        """The files of suites' baselines that are in conflict."""
        return [path for path in self.unmerged if self._is_of_a_baseline(path)]

    @cached_property
    def accepted_vcr(self) -> list[str]:
        """The files of `accept --vcr` that are in conflict."""
        return [path for path in self.unmerged if _ACCEPTED_VCR.fullmatch(path)]

    @cached_property
    def users_files(self) -> list[str]:
        """The files in conflict that are not ours, and still have git's markers."""
        ours = {*self.cassettes, *self.baselines, *self.accepted_vcr}
        return [path for path in self.unmerged if path not in ours and has_conflict(self.on_disk(path))]

    def is_our_cassette(self, path: str) -> bool:
        """Return whether a path is of a file that we write in `cassettes/`."""
        if _TRACE.fullmatch(path):
            return self._holds(path, b'"harness_trace"')
        return is_in_our_cassettes(path)

    def _is_of_a_baseline(self, path: str) -> bool:
        if _HEAD.fullmatch(path):
            return self._holds(path, MARKER.encode())
        return is_in_our_baselines(path, self._baseline_folders)

    @cached_property
    def _baseline_folders(self) -> set[str]:
        return our_baseline_folders(self.project)

    def _holds(self, path: str, words: bytes) -> bool:
        return words in self.on_disk(path) or any(words in each for each in self.staged_versions(path))

    def on_disk(self, path: str) -> bytes:
        """Return a file's content, or nothing if there is no such file."""
        with contextlib.suppress(OSError):
            return (self.project.root / path).read_bytes()
        return b""

    def changed_by_it(self, folder: str) -> list[str]:
        """Return the files in a folder that the index has otherwise than HEAD does."""
        return self._differing("--cached", "--", folder)

    def changed_since(self, folder: str) -> list[str]:
        """Return the files in a folder that are no longer as the index has them."""
        return self._differing("--", folder)

    def _differing(self, *arguments: str) -> list[str]:
        options = ("--name-only", "--no-renames", "--relative", "-z")
        return entries_of(ask_git(self.project.root, "diff", *options, *arguments))

    def mark_resolved(self, paths: Collection[str]) -> None:
        """Put these files in the index as they are on the disk, as `git add` does. Raises `GitFailed`."""
        if not paths:
            return
        given = b"".join(os.fsencode(path) + b"\0" for path in sorted(paths))
        try:
            ask_git(self.project.root, "update-index", "--add", "--remove", "-z", "--stdin", given=given)
        except GitFailed as error:
            raise GitFailed(f"git cannot mark the settled files as resolved:\n{error}") from None


def parents_of_head(root: Path) -> list[Side]:
    """Return the parents of HEAD if it is a merge, and else none."""
    try:
        commits = ask_git(root, "rev-parse", "HEAD^@").decode().split()
    except GitFailed:
        return []
    if len(commits) < 2:
        return []
    return [Side.at(root, f"HEAD^{number}", commit) for number, commit in enumerate(commits, 1)]


def _index(root: Path, *arguments: str) -> dict[str, dict[int, str]]:
    files: dict[str, dict[int, str]] = defaultdict(dict)
    for entry in entries_of(ask_git(root, "ls-files", "-z", *arguments)):
        about, _, path = entry.partition("\t")
        _, name, stage = about.split()
        files[path][int(stage)] = name
    return dict(files)


def _other_sides(root: Path, git_folder: Path) -> list[Side]:
    """Return what is being joined to HEAD, as the files of this worktree's git folder say."""
    if (git_folder / "MERGE_HEAD").exists():  # a line for each commit, where git's name gives only the first
        commits = (git_folder / "MERGE_HEAD").read_text("ascii", "replace").split()
        return [Side.at(root, "MERGE_HEAD", commit) for commit in commits]
    refs = ["CHERRY_PICK_HEAD", "REVERT_HEAD^"]
    # REBASE_HEAD can outlast its rebase, and is also there at a stop to amend a commit.
    is_rebasing = (git_folder / "rebase-merge").exists() or (git_folder / "rebase-apply").exists()
    if is_rebasing and not (git_folder / "rebase-merge" / "amend").exists():
        refs.insert(0, "REBASE_HEAD")
    for ref in refs:
        # git's other store of references keeps these in no file.
        if (git_folder / ref.removesuffix("^")).exists() or (git_folder / "reftable").exists():
            commit = commit_of(root, ref)
            if commit:
                return [Side.at(root, ref, commit)]
    return []
