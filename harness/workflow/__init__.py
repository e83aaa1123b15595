"""The GitHub workflow that `harness init` writes, fitted to how the project is installed."""

import json
import os
import re
from importlib import resources
from pathlib import Path

from harness.workflow.installers import Install


def render(install: Install, python: str, folder: Path = Path()) -> str:
    """Return the workflow for a project in `folder` of its repository."""
    text = (resources.files(__package__) / "workflow.yml").read_text(encoding="utf-8")
    directory = f"working-directory: {_quoted(folder)}"
    parts = {
        "NAME": _quoted(f"harness ({folder.as_posix()})") if folder.parts else "harness",
        "DEFAULTS": f"\n    defaults:\n      run:\n        {directory}" if folder.parts else "",
        "PYTHON": python,
        "INSTALL": "\n          ".join(install.commands),
        "RUN": install.prefix,
        "REPORT": _quoted(folder / "harness-report.html") if folder.parts else "harness-report.html",
    }
    return re.sub(r"<([A-Z]+)>", lambda found: parts[found[1]], text)


def path_for(top: Path, folder: Path) -> Path:
    """Return where a project's workflow goes: harness.yml, unless another project has that."""
    usual = top / ".github/workflows/harness.yml"
    if not usual.is_file():
        return usual
    text = usual.read_text(encoding="utf-8", errors="replace")
    places = re.findall(r"""defaults:\s+run:\s+working-directory: *["']?([^"'\n]*)""", text) or ["."]
    if folder in (Path(os.path.normpath(place.strip())) for place in places):
        return usual
    return usual.with_stem("-".join(["harness", *(folder.parts or ["root"])]))


def _quoted(value: object) -> str:
    return json.dumps(value.as_posix() if isinstance(value, Path) else value, ensure_ascii=False)
