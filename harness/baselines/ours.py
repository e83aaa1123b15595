"""Tells our data by its path from the root. Other programs keep files in these two folders too."""

import re
from collections.abc import Collection

from harness.baselines.files import CASE_HALF, NOTE, baseline_names, folder_of
from harness.loading import pattern_on_use
from harness.settings import Project

_IN_CASSETTES = pattern_on_use(
    r"""cassettes/(
        .+/[0-9a-f]{40}([0-9a-f]{24})?(-[0-9a-f]{8})?\.json
      | .+/parts/[0-9a-f]{20}\.json
      | .+/tests/[0-9a-f]{16}\.json
      | .+/unproved/[0-9a-f]{16}
      | [^/]+/traces/answered/[^/]+\.json
      | (_staged/[^/]+/)?_credentials/[\w-]+
      | _staged/[^/]+/STAGE
    )""",
    re.VERBOSE,
)


def is_in_our_cassettes(path: str) -> bool:
    """Return whether only we would give a file in `cassettes/` this path. A trace's path does not tell."""
    return bool(_IN_CASSETTES.fullmatch(path))


def our_baseline_folders(project: Project) -> set[str]:
    """Return the names of the folders in `baselines/` that belong to a baseline of ours."""
    return {folder_of(project.baseline(name)).name for name in baseline_names(project)}


def is_in_our_baselines(path: str, folders: Collection[str]) -> bool:
    """Return whether a path is that of a case or a note, in one of these folders."""
    top, _, rest = path.partition("/")
    folder, _, part = rest.partition("/")
    return (
        top == "baselines" and folder in folders and bool(CASE_HALF.fullmatch(part) or NOTE.fullmatch(part))
    )
