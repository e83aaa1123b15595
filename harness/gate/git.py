"""Reading commits, the working tree and earlier baselines from git."""

import hashlib
import io
import os
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from harness.baselines.baseline import Baseline, parse_baseline
from harness.baselines.files import MARKER, BaselineFiles, is_part
from harness.errors import DamagedFile, UsageError
from harness.gate.receipt import Provenance
from harness.settings import Project

_NO_REPOSITORY = "fatal: not a git repository (or any"  # it has other words for one that is broken
_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


class GitFailed(UsageError):
    """git could not do what it was asked. The message is git's own."""


def ask_git(root: Path, *arguments: str, given: bytes = b"") -> bytes:
    """Return what a git command prints, or raise `GitFailed`."""
    environment = os.environ | {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=root, env=environment, input=given, capture_output=True, check=False
        )
    except OSError as error:
        raise GitFailed(f"git cannot be started: {error.strerror}.") from None
    if done.returncode:
        raise GitFailed(done.stderr.decode(errors="replace").strip().expandtabs(2))
    return done.stdout


def _git(root: Path, *arguments: str, given: bytes = b"") -> bytes | None:
    """None when git fails, or is not there."""
    try:
        return ask_git(root, *arguments, given=given)
    except GitFailed:
        return None


def refusal(root: Path) -> str | None:
    """Return why git cannot use the repository that a folder is in. None: it can, or there is none."""
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return None
    try:
        ask_git(root, "rev-parse", "--git-dir")
    except GitFailed as error:
        if _NO_REPOSITORY not in str(error):
            return f"git cannot use this repository:\n{error}"
    return None


def _line(root: Path, *arguments: str) -> str | None:
    return (_git(root, *arguments) or b"").decode(errors="replace").strip() or None


def commit_of(root: Path, revision: str) -> str | None:
    """Return the commit that a revision names, or None. Raises `GitFailed` if git refuses the repository."""
    commit = _commit_or_none(root, revision)
    if commit is None:
        words = refusal(root)
        if words:
            raise GitFailed(words)
    return commit


def _commit_or_none(root: Path, revision: str) -> str | None:
    return _line(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")


def lacks_attribute(root: Path, name: str, path: str) -> bool:
    """Return whether this is a git repository that neither sets nor unsets an attribute for a path."""
    return (_line(root, "check-attr", name, "--", path) or "").endswith(": unspecified")


def is_ignored(root: Path, path: Path) -> bool:
    """Return whether git ignores a path, so that a clone will not have it."""
    return _line(root, "check-ignore", "--", str(path)) is not None


def ignored_files(root: Path, folders: Sequence[str]) -> dict[str, str] | None:
    """Return the files in some folders that `git add` passes over, with their rules. None: no repository."""
    paths = _git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *folders)
    if paths is None:
        return None
    if not paths:
        return {}
    fields = os.fsdecode(_git(root, "check-ignore", "-z", "--verbose", "--stdin", given=paths) or b"").split(
        "\0"
    )
    matches = zip(fields[0::4], fields[1::4], fields[2::4], fields[3::4], strict=False)
    return {path: f"{pattern} ({source}, line {line})" for source, line, pattern, path in matches}


def versions_of(root: Path, path: str, commit: str, most: int) -> Iterator[bytes]:
    """Yield what a file has held up to a commit, the newest first. Nothing, where git cannot tell."""
    relative = Path(os.path.relpath(root / path, root)).as_posix()
    for each in (_line(root, "rev-list", f"--max-count={most}", commit, "--", path) or "").split():
        content = file_at(root, each, relative)
        if content is not None:
            yield content


def provenance(root: Path) -> Provenance:
    """Return the commit, the branch and the state of the working tree."""
    commit, *defaults = _commits_of(root, ["HEAD", *_DEFAULT_BRANCHES])
    if commit is None:
        return Provenance()
    default = next(filter(None, defaults), None)
    on_default_branch = None
    if default:
        on_default_branch = (
            commit == default or _git(root, "merge-base", "--is-ancestor", commit, default) is not None
        )
    return Provenance(
        commit=commit,
        branch=_line(root, "branch", "--show-current"),
        dirty=bool(_git(root, "status", "--porcelain")),
        edits=hashlib.sha256(_git(root, "diff", "--no-ext-diff", "HEAD") or b"").hexdigest()[:16],
        on_default_branch=on_default_branch,
    )


def _commits_of(root: Path, revisions: Sequence[str]) -> list[str | None]:
    """Return the commit that each of these plain names stands for, or None, in one call of git."""
    asked = "".join(f"{revision}^{{commit}}\n" for revision in revisions).encode()
    answers = _git(root, "cat-file", "--batch-check=%(objectname)", given=asked)
    if answers is None:
        return [None] * len(revisions)
    return [None if " " in line else line for line in answers.decode().splitlines()]  # "NAME missing"


def merge_base(root: Path, revision: str) -> str:
    """Return the merge base of HEAD and a revision, or raise `UsageError`."""
    if commit_of(root, "HEAD") is None:
        raise UsageError(f"--base needs a git repository with a commit, and {root} is not in one.")
    commit = commit_of(root, revision)
    fix = "Fetch it, with its history: in actions/checkout, set fetch-depth: 0."
    if commit is None:
        raise UsageError(f"--base {revision} is not a revision of this repository. {fix}")
    try:
        return ask_git(root, "merge-base", "HEAD", commit).decode().strip()
    except GitFailed as error:
        if str(error):  # it says nothing when there is no merge base
            raise GitFailed(f"git cannot find the merge base with {revision}:\n{error}") from None
        raise UsageError(f"--base {revision} shares no history with HEAD. {fix}") from None


def baselines_at(project: Project, commit: str) -> dict[str, Baseline]:
    """Return the baselines as they were at a commit, by name."""
    return {name: parse_baseline(files) for name, files in baseline_files_at(project, commit).items()}


def baseline_files_at(project: Project, commit: str) -> dict[str, BaselineFiles]:
    """Return the files of each baseline at a commit, by its name."""
    contents = files_at(project.root, commit, "baselines", is_of_a_baseline)
    return baseline_files_in(project, contents, f" at {commit[:8]}")


def baseline_files_in(project: Project, contents: Mapping[str, bytes], at: str) -> dict[str, BaselineFiles]:
    """Return the files of each baseline by its name, given all of them by their path in `baselines/`."""
    heads = {}
    parts: dict[str, dict[str, bytes]] = defaultdict(dict)
    for path, content in contents.items():
        top, _, part = path.partition("/")
        if part:
            parts[unquote(top)][part] = content
        else:
            heads[unquote(top.removesuffix(".json"))] = content
    found = {}
    for name in sorted(heads.keys() | parts.keys()):
        files = BaselineFiles(project.shown(project.baseline(name)), heads.get(name), parts[name], at)
        if files.has_notes or MARKER.encode() in (files.head or b""):
            found[name] = files
    return found


def is_of_a_baseline(path: str) -> bool:
    """Return whether a path in `baselines/` is one that a baseline could have."""
    top, _, part = path.partition("/")
    return is_part(part) if part else top.endswith(".json")


def files_at(root: Path, commit: str, folder: str, is_wanted: Callable[[str], bool]) -> dict[str, bytes]:
    """Return a folder's files at a commit, by their path in it, in two calls of git."""
    try:
        objects = objects_at(root, commit, folder)
        return read_objects(root, {path: name for path, name in objects.items() if is_wanted(path)})
    except GitFailed as error:
        raise DamagedFile(
            f"git cannot read {folder}/ at {commit[:8]}. Fetch that commit in full.\n{error}"
        ) from None


def objects_at(root: Path, commit: str, folder: str) -> dict[str, str]:
    """Return git's name for each file of a folder at a commit, by its path in it. Raises `GitFailed`."""
    objects = {}
    for entry in entries_of(ask_git(root, "ls-tree", "-r", "-z", commit, f"{folder}/")):
        about, _, path = entry.partition(f"\t{folder}/")
        if " blob " in about:
            objects[path] = about.split()[2]
    return objects


def read_objects(root: Path, objects: Mapping[str, str]) -> dict[str, bytes]:
    """Return the content of each file, given git's name for it by its path. Raises `GitFailed`."""
    asked = "".join(f"{name}\n" for name in objects.values()).encode()
    answers = io.BytesIO(ask_git(root, "cat-file", "--batch", "--buffer", given=asked))
    blobs = {}
    for path in objects:
        size = answers.readline().rpartition(b" ")[2].strip()
        if not size.isdigit():
            raise GitFailed(f"git lacks the content of {path}.")
        blobs[path] = answers.read(int(size) + 1)[:-1]
    return blobs


def file_at(root: Path, commit: str, path: str) -> bytes | None:
    """Return a file as it was at a commit, or None if it was not there. The path is from `root`."""
    return _git(root, "cat-file", "blob", f"{commit}:./{path}")


def entries_of(listing: bytes) -> list[str]:
    """Return the entries that git has printed under `-z`."""
    return list(filter(None, os.fsdecode(listing).split("\0")))
