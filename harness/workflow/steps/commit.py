"""Commit the stage, and nothing else, on top of the commit that was labelled.

The branch's code made the artifact, so it is only data. It goes straight into git's index: no link, filter or
attribute of the branch can send it elsewhere.
"""

import base64
import os
import re
import subprocess
import sys
from pathlib import Path

PART = r"(?!(?i:git~))[\w%~-][\w.%~-]*"  # no leading dot, nor Windows' short name for .git
STAGED = re.compile(rf"({PART}/)+([\w-]+|{PART}\.json)", re.ASCII)


def git(*arguments: str, given: str = "") -> str:
    """Return what git prints, or stop."""
    done = subprocess.run(["git", *arguments], input=given, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit("Nothing was committed. If the branch has moved, add the GitHub label again.")
    return done.stdout.rstrip("\n")


def staged_files(artifact: Path) -> list[str]:
    """Return the artifact's files, or stop at one that no stage holds."""
    names = []
    for path in sorted(artifact.rglob("*")):
        name = path.relative_to(artifact).as_posix()
        if path.is_symlink() or not (path.is_dir() or (path.is_file() and STAGED.fullmatch(name))):
            sys.exit(f"Nothing was committed: {name!r} is not a file of a rebuild.")
        if path.is_file():
            names.append(name)
    return names


def tree_with(artifact: Path, stage: str, head: str) -> str:
    """Return the commit's tree, with each of the artifact's suites in place of that suite's stage."""
    names = staged_files(artifact)
    git("read-tree", head)
    for suite in {name.partition("/")[0] for name in names}:
        git("rm", "-rqf", "--cached", "--ignore-unmatch", "--", f":(literal){stage}/{suite}")
    paths = "".join(f"{artifact / name}\n" for name in names)
    blobs = git("hash-object", "-w", "--no-filters", "--stdin-paths", given=paths).split()
    entries = [f"100644 {blob}\t{stage}/{name}\0" for blob, name in zip(blobs, names, strict=True)]
    git("update-index", "-z", "--index-info", given="".join(entries))
    return git("write-tree")


def commit_stage(stage: str, head: str, branch: str) -> None:
    """Push the commit, if the branch is still at `head`."""
    tree = tree_with(Path(os.environ["RUNNER_TEMP"], "stage"), stage, head)
    changed = git("diff-tree", "-r", "-z", "--name-only", head, tree).split("\0")[:-1]
    if not all(path.startswith(f"{stage}/") for path in changed):
        sys.exit(f"Nothing was committed: {stage} is behind a link or a submodule.")
    if not changed:
        return
    who = ["-c", "user.name=github-actions[bot]"]
    who += ["-c", "user.email=41898282+github-actions[bot]@users.noreply.github.com"]
    commit = git(*who, "commit-tree", tree, "-p", head, "-m", "Add the recordings of a rebuild")
    login = base64.b64encode(f"x-access-token:{os.environ['GITHUB_TOKEN']}".encode()).decode()
    os.environ["HEADER"] = f"Authorization: Basic {login}"
    # The lease refuses a branch that has moved, gone back or been deleted.
    ref = f"refs/heads/{branch}"
    push = ["push", "--quiet", f"--force-with-lease={ref}:{head}", "origin", f"{commit}:{ref}"]
    git("--config-env=http.extraheader=HEADER", *push)
    Path(os.environ["GITHUB_OUTPUT"]).write_text(f"commit={commit}\n")


if __name__ == "__main__":
    commit_stage(os.environ["STAGE"], os.environ["HEAD_SHA"], os.environ["BRANCH"])
