"""Where our own package came from, and whether GitHub's runners could get it there.

It is never asked for by name alone: that name on an index may be a stranger's package.
"""

import json
import os
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from harness.gate.git import is_ignored
from harness.workflow.declared import US


class Source(NamedTuple):
    """A URL or a path to give pip, with no credential in it, and why CI may fail to get it."""

    target: str
    doubt: str = ""


def installed_from(folder: Path) -> str | None:
    """Return the URL that this copy was installed from, as pip would take it, or of its wheel in `folder`."""
    us = metadata.distribution(US)
    origin = json.loads(us.read_text("direct_url.json") or "{}")
    if not (url := origin.get("url")):  # as after --find-links
        return next(map(Path.as_uri, sorted(folder.glob(f"*/replay_harness-{us.version}-*.whl"))), None)
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return str(url) + (f"#subdirectory={origin['subdirectory']}" if origin.get("subdirectory") else "")


def source_at(place: str, folder: Path, top: Path) -> Source:
    """Return the source for a URL or a path, as seen from `folder` of the repository at `top`."""
    url = urlsplit(place)
    if url.scheme in ("", "file"):
        return _path(folder / url2pathname(url.path), folder, top)
    is_ssh = url.scheme.endswith("ssh")
    user, _, host = url.netloc.rpartition("@")
    netloc = f"{user.partition(':')[0]}@{host}" if is_ssh and user else host
    target = f"{url.scheme}://{netloc}{url.path}" + (f"#{url.fragment}" if url.fragment else "")
    if url.scheme.endswith("file") or url.hostname in ("localhost", "127.0.0.1", "::1"):
        return Source(target, "is on this machine only")
    if is_ssh:
        return Source(target, "needs an SSH key")
    return Source(target, "needs a credential" if user or url.query else "")


def _path(path: Path, folder: Path, top: Path) -> Source:
    path = Path(os.path.normpath(path))
    if not path.is_relative_to(top):
        return Source(path.as_posix(), "is outside this repository")
    relative = Path(os.path.relpath(path, folder)).as_posix()
    target = relative if relative.startswith(".") else f"./{relative}"
    if any((each / ".git").exists() for each in (path, *path.parents) if top in each.parents):
        return Source(target, "is in a repository of its own, which the workflow does not check out")
    return Source(target, "is ignored by git" if is_ignored(top, path) else "")
