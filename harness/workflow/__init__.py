"""The GitHub workflows that `harness init` writes, fitted to how the project is installed."""

import json
import os
import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from harness.workflow.embedding import script
from harness.workflow.installers import Install

# Each is the commit of that release's tag. A tag can be moved, and a commit cannot.
_ACTIONS = {
    "CHECKOUT": "actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2",
    "SETUP_PYTHON": "actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0",
    "UPLOAD": "actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0",
    "DOWNLOAD": "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
}
_AS_TEXT = """\
pause=$(python3 -Ic 'import uuid; print(uuid.uuid4())') # so that the runner obeys nothing in what follows
echo "::stop-commands::$pause"; trap 'echo "::$pause::"' EXIT"""
_STEP_LINE = "\n" + " " * 10
_LONGEST_LABEL = 50


def render(install: Install, python: str, folder: Path = Path()) -> str:
    """Return the gate's workflow for a project in `folder` of its repository."""
    parts = {
        "NAME": _named("harness", folder),
        "GATE": _named("gate", folder),  # a required check is known by its job's name alone
        "COMMENT": _named("comment", folder),
        "REPORT": _quoted(folder / "harness-report.html") if folder.parts else "harness-report.html",
    }
    return _fill("workflow.yml", install, python, folder, parts)


def render_rebuild(install: Install, python: str, folder: Path, label: str, keys: Sequence[str]) -> str:
    """Return the workflow that rebuilds when `label` is added. `keys` are the variables that need secrets."""
    parts = {
        "NAME": _named("harness rebuild", folder),
        "LABEL": label,
        "KEYS": _STEP_LINE.join(f"{name}: ${{{{ secrets.{name} }}}}" for name in keys),
        "STAGE": _quoted(folder / "cassettes/_staged"),
    }
    return _fill("rebuild.yml", install, python, folder, parts)


def rebuild_beside(gate: Path) -> tuple[Path, str]:
    """Return the rebuild's path and label. Two projects that shared one would push at once."""
    path = gate.with_stem(f"{gate.stem}-rebuild")
    return path, re.sub(r"[^A-Za-z0-9]+", "-", path.stem)[-_LONGEST_LABEL:].lstrip("-")


def _fill(template: str, install: Install, python: str, folder: Path, own: dict[str, str]) -> str:
    directory = f"working-directory: {_quoted(folder)}"
    parts = {
        **_ACTIONS,
        **own,
        "DEFAULTS": f"\n    defaults:\n      run:\n        {directory}" if folder.parts else "",
        "PYTHON": python,
        "INSTALL": _STEP_LINE.join(install.commands),
        "RUN": install.prefix,
        "AS_TEXT": _in_step(_AS_TEXT),
    }

    def part(found: re.Match[str]) -> str:
        if found["script"]:
            return _in_step(script(found["script"]))
        return parts[found["name"]]

    text = (resources.files(__package__) / template).read_text(encoding="utf-8")
    return re.sub(r"<(?:SCRIPT (?P<script>\w+)|(?P<name>[A-Z_]+))>", part, text)


def _in_step(text: str) -> str:
    """Indent all but the first line as a step's `run` is."""
    return re.sub(r"\n(?!\n)", _STEP_LINE, text)


def _named(name: str, folder: Path) -> str:
    return _quoted(f"{name} ({folder.as_posix()})") if folder.parts else name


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
