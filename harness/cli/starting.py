"""`harness init`: a working suite, the settings, `.gitattributes` and a workflow."""

import configparser
import contextlib
import json
import os
import shlex
import tomllib
from importlib import metadata, resources
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.cli.options import open_cassettes, say
from harness.files import write_whole
from harness.gate.baseline_files import baseline_names

_NEXT = """
Next, with OPENAI_API_KEY set:
  harness record
  harness accept --reason "first baseline"
From then on, `pytest` replays offline and fails on any change.
For another server, put OPENAI_BASE_URL and OPENAI_MODEL under `env` in [tool.harness] first."""
_ADD_US = (
    "The workflow cannot reach this copy of replay-harness. Add it to your requirements, or to the "
    "Install step, by its git URL."
)
_MISSING = "command -v harness || { echo '::error::Install replay-harness here, by its git URL.'; exit 1; }"


def init(root: Path) -> None:
    """Add a working suite, the settings, .gitattributes and a CI workflow. Overwrites nothing."""
    project = open_cassettes(root).project
    root, has_begun = project.root, bool(baseline_names(project))
    config = _toml(root / "pyproject.toml")
    # GitHub reads workflows only at the top of a repository.
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    own_source = _own_source()
    install = [*_dependencies(root, config), own_source or _MISSING]
    suite = {
        f"{_tests_folder(root, config)}/test_sentiment.py": _starter("suite.py.txt"),
        "fixtures/sentiment.jsonl": _starter("cases.jsonl"),
    }
    files = {} if has_begun else suite  # an unrecorded suite would turn its gate red
    workflow_file = os.path.relpath(top / ".github/workflows/harness.yml", root)
    files[workflow_file] = workflow(install, root.relative_to(top))
    for name, text in files.items():
        if (root / name).exists():
            say(f"Kept {name}, which was there.")
        else:
            write_whole(root / name, text)
            say(f"Wrote {name}.")
    if "harness" not in config.get("tool", {}):
        _append(root, "pyproject.toml", _starter("settings.toml"))
    if lines := _missing_attributes(root / ".gitattributes"):
        _append(root, ".gitattributes", lines)
    if not own_source:
        say(f"\n{_ADD_US}")
    if not has_begun:
        say(_NEXT)


def workflow(install: list[str], folder: Path = Path()) -> str:
    """Return the GitHub workflow, with these install commands, for a project in `folder`."""
    text = _starter("workflow.yml").replace("INSTALL", "\n          ".join(install))
    if folder.parts:
        place = f"    defaults:\n      run:\n        working-directory: {json.dumps(folder.as_posix())}\n"
        text = text.replace("    steps:\n", f"{place}    steps:\n")
        text = text.replace(
            "path: harness-report.html", f"path: {json.dumps(f'{folder.as_posix()}/harness-report.html')}"
        )
    return text


def _starter(name: str) -> str:
    return (resources.files(__package__) / "starter" / name).read_text(encoding="utf-8")


def _missing_attributes(path: Path) -> str:
    """Our lines, less what the file already says of their patterns. The comment goes only with all."""
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    lines = map(str.split, text.splitlines())
    said = {(words[0], _attribute(word)) for words in lines for word in words[1:]}
    comment, *ours = _starter("gitattributes").splitlines(keepends=True)
    missing = []
    for pattern, *words in map(str.split, ours):
        if unsaid := [word for word in words if (pattern, _attribute(word)) not in said]:
            missing.append(" ".join([pattern, *unsaid]) + "\n")
    return "".join([comment, *ours] if missing == ours else missing)


def _attribute(word: str) -> str:
    """The name in `text`, `-text` or `eol=lf`. `binary` is git's short form that unsets `text`."""
    return "text" if word == "binary" else word.lstrip("-!").partition("=")[0]


def _toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}


def _tests_folder(root: Path, config: dict[str, Any]) -> str:
    """Where the project's pytest looks."""
    ini = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error):  # pytest will name the mistake
        ini.read([root / name for name in ("setup.cfg", "tox.ini", "pytest.ini")], encoding="utf-8-sig")
    table = config.get("tool", {}).get("pytest", {})
    tables = [ini[name] for name in ("pytest", "tool:pytest") if ini.has_section(name)]
    for settings in (*tables, table.get("ini_options", table)):
        paths: str | list[str] = settings.get("testpaths", "")
        for path in paths.split() if isinstance(paths, str) else paths:
            if (root / path).is_dir():
                return str(path)
    return "tests"


def _append(root: Path, name: str, text: str) -> None:
    path = root / name
    old = path.read_bytes() if path.exists() else b""
    end = b"\r\n" if b"\r\n" in old else b"\n"
    gap = b"" if not old else end if old.endswith(b"\n") else end * 2
    write_whole(path, old + gap + text.encode().replace(b"\n", end))
    say(f"{'Added to' if old else 'Wrote'} {name}.")


def _dependencies(root: Path, config: dict[str, Any]) -> list[str]:
    files = [name for name in ("requirements.txt", "requirements-dev.txt") if (root / name).exists()]
    steps = [f"pip install -r {name}" for name in files]
    if "build-system" in config or (root / "setup.py").exists():
        steps.append("pip install -e .")
    elif config.get("project", {}).get("dependencies"):  # an app that is not built as a package
        steps.append("pip install uv && uv pip install --system -r pyproject.toml")
    return steps


def _own_source() -> str | None:
    """By where this copy came from, never by name: a name on an index may be a stranger's package."""
    origin = json.loads(metadata.distribution("replay-harness").read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if "vcs_info" not in origin or url.scheme != "https":
        return None
    source = f"git+https://{url.netloc.rpartition('@')[2]}{url.path}@{origin['vcs_info']['commit_id']}"
    return shlex.join(["pip", "install", source])
