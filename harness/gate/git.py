"""Reading commits, the working tree and earlier baselines from git."""

import hashlib
import os
import subprocess
from pathlib import Path
from urllib.parse import unquote

from harness.errors import UsageError
from harness.gate.baseline import MARKER, Baseline, parse_baseline
from harness.gate.receipt import Provenance
from harness.settings import Project


def _git(root: Path, *arguments: str) -> bytes | None:
    """None when git fails, or is not there."""
    environment = os.environ | {"GIT_OPTIONAL_LOCKS": "0"}
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=root, env=environment, capture_output=True, check=False
        )
    except OSError:
        return None
    return None if done.returncode else done.stdout


def _line(root: Path, *arguments: str) -> str | None:
    return (_git(root, *arguments) or b"").decode(errors="replace").strip() or None


def commit_of(root: Path, revision: str) -> str | None:
    """Return the commit that a revision names, or None."""
    return _line(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")


def provenance(root: Path) -> Provenance:
    """Return the commit, the branch and the state of the working tree."""
    if (commit := commit_of(root, "HEAD")) is None:
        return Provenance()
    candidates = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
    default = next((found for name in candidates if (found := commit_of(root, name))), None)
    reachable = default and _git(root, "merge-base", "--is-ancestor", commit, default) is not None
    return Provenance(
        commit=commit,
        branch=_line(root, "branch", "--show-current"),
        dirty=bool(_git(root, "status", "--porcelain")),
        edits=hashlib.sha256(_git(root, "diff", "--no-ext-diff", "HEAD") or b"").hexdigest()[:16],
        on_default_branch=None if default is None else bool(reachable),
    )


def merge_base(root: Path, revision: str) -> str:
    """Return the merge base of HEAD and a revision, or raise `UsageError`."""
    if commit_of(root, "HEAD") is None:
        raise UsageError(f"--base needs a git repository with a commit, and {root} is not in one.")
    commit = commit_of(root, revision)
    if commit is None or (base := _line(root, "merge-base", "HEAD", commit)) is None:
        what = "is not a revision of this repository" if commit is None else "shares no history with HEAD"
        raise UsageError(
            f"--base {revision} {what}. Fetch it, with its history: in actions/checkout, set fetch-depth: 0."
        )
    return base


def baselines_at(project: Project, commit: str) -> dict[str, Baseline]:
    """Return the baselines as they were at a commit, by name."""
    listing = _git(project.root, "ls-tree", "-z", "--name-only", commit, "baselines/") or b""
    found = {}
    for file in filter(lambda name: name.endswith(".json"), os.fsdecode(listing).split("\0")):
        content = _git(project.root, "cat-file", "blob", f"{commit}:./{file}") or b""
        if MARKER.encode() in content:
            found[unquote(Path(file).stem)] = parse_baseline(content, f"{file} at {commit[:8]}")
    return found
