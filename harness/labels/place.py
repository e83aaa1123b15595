"""Where a suite's labels are kept."""

import os
from pathlib import Path

from harness.files import portable_name
from harness.settings import Project
from harness.suites.suite import Suite


def labels_folder(project: Project, suite: Suite, source: Path) -> str:
    """Return the folder, from the root: beside the case file, or else beside `source`, which has the suite.

    A case file outside the project is passed over, since nothing beside it would be committed.
    """
    beside = source
    if isinstance(suite.cases, Path):
        case_file = Path(os.path.normpath(project.root / suite.cases))
        if case_file.is_relative_to(project.root):
            beside = case_file
    return project.shown(beside.parent / f"{portable_name(suite.name)}.labels")
