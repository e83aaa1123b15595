"""`harness init`: a working suite, the settings, `.gitattributes` and a workflow."""

import json
import shlex
import tomllib
from importlib import metadata, resources
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import typer

from harness.cli.options import open_library, say
from harness.files import write_whole

_NEXT = """
Next, with OPENAI_API_KEY set (or OPENAI_BASE_URL and OPENAI_MODEL, for another server):
  harness record
  harness accept --reason "first baseline"
From then on, `pytest` replays offline and fails on any change."""


def init(context: typer.Context) -> None:
    """Add a working suite, the settings, .gitattributes and a CI workflow. Overwrites nothing."""
    root = open_library(context).project.root
    settings = root / "pyproject.toml"
    tool = (
        tomllib.loads(settings.read_text(encoding="utf-8-sig")).get("tool", {}) if settings.exists() else {}
    )
    files = {
        f"{_tests_folder(root, tool)}/test_sentiment.py": _starter("suite.py.txt"),
        "fixtures/sentiment.jsonl": _starter("cases.jsonl"),
        ".github/workflows/harness.yml": workflow(_install_steps(root)),
    }
    for name, text in files.items():
        if (root / name).exists():
            say(f"Kept {name}, which was there.")
        else:
            write_whole(root / name, text)
            say(f"Wrote {name}.")
    if "harness" not in tool:
        _append(root, "pyproject.toml", _starter("settings.toml"))
    attributes = root / ".gitattributes"
    if not attributes.exists() or b"baselines/" not in attributes.read_bytes():
        _append(root, ".gitattributes", _starter("gitattributes"))
    say(_NEXT)


def workflow(install: list[str]) -> str:
    return _starter("workflow.yml").replace("INSTALL", "\n          ".join(install))


def _starter(name: str) -> str:
    return (resources.files(__package__) / "starter" / name).read_text(encoding="utf-8")


def _tests_folder(root: Path, tool: dict[str, Any]) -> str:
    """Where the project's pytest looks."""
    table = tool.get("pytest", {})
    paths = table.get("ini_options", table).get("testpaths", [])
    listed = paths.split() if isinstance(paths, str) else paths
    return next((path for path in listed if (root / path).is_dir()), "tests")


def _append(root: Path, name: str, text: str) -> None:
    path = root / name
    old = path.read_bytes() if path.exists() else b""
    end = b"\r\n" if b"\r\n" in old else b"\n"
    gap = b"" if not old else end if old.endswith(b"\n") else end * 2
    write_whole(path, old + gap + text.encode().replace(b"\n", end))
    say(f"{'Added to' if old else 'Wrote'} {name}.")


def _install_steps(root: Path) -> list[str]:
    steps = [
        f"pip install -r {name}"
        for name in ("requirements.txt", "requirements-dev.txt")
        if (root / name).exists()
    ]
    settings = root / "pyproject.toml"
    if (root / "setup.py").exists() or (settings.exists() and b"[build-system]" in settings.read_bytes()):
        steps.append("pip install -e .")
    # By where this copy came from, never by name: a name on an index may be a stranger's package.
    origin = json.loads(metadata.distribution("replay-harness").read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if "vcs_info" in origin and url.scheme == "https":
        source = f"git+https://{url.netloc.rpartition('@')[2]}{url.path}@{origin['vcs_info']['commit_id']}"
        return [*steps, shlex.join(["pip", "install", source])]
    missing = "Add replay-harness, by its git URL or a wheel, to the dependencies that this step installs."
    return [*steps, f"command -v harness || {{ echo '::error::{missing}'; exit 1; }}"]
