"""`harness init`: a working suite, the settings, `.gitattributes`, the workflows and a skill."""

import configparser
import contextlib
import os
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

from harness import workflow
from harness.baselines.files import baseline_names
from harness.cli.options import open_cassettes, say
from harness.cli.parser import Option
from harness.errors import UsageError
from harness.files import write_whole
from harness.rewrite.secrets.credentials import noted_variables
from harness.workflow.declared import read_text, read_toml
from harness.workflow.installers import find_declared, plan_install
from harness.workflow.python_version import python_version

_NEXT = """
test_sentiment.py is a sample suite. Try it, then replace it with your own.
For a server other than OpenAI's, put OPENAI_BASE_URL and OPENAI_MODEL under `env` in [tool.harness].
Next, with OPENAI_API_KEY set:
  {run}harness record
  {run}harness accept --reason "first baseline"
From then on, `{run}pytest` replays offline and fails on any change."""
_GATE = """\
Make the job `gate` a required check, and create the GitHub label harness-approved.
A maintainer adds it to let through a pull request that scores worse or loosens the gate."""
_OLD_GATE = """\
{name} passes a pull request that has accepted a worse score, since it lacks --fail-on worse.
To get today's workflow, delete it and run harness init again."""
_REBUILD = """\
To rebuild in CI, create the GitHub label {label}, and the environment harness-rebuild with
required reviewers and these secrets: {keys}. The budget is at the top of the workflow."""
_SKILL_FOLDERS = (".agents/skills", ".claude/skills")  # Codex reads the first, and Claude Code the second


def init(
    root: Path,
    rebuild: Annotated[
        bool, Option(help="Add a workflow that rebuilds when a GitHub label is added.")
    ] = False,
    skill: Annotated[bool, Option(help="Add a skill that tells coding agents how to read the gate.")] = False,
) -> None:
    """Add a working suite, the settings, .gitattributes and a CI workflow. Overwrites nothing."""
    project = open_cassettes(root).project
    has_begun = bool(baseline_names(project))
    root = project.root if has_begun else _nearest_app(project.root)
    config = read_toml(root / "pyproject.toml")
    if not has_begun:  # an unrecorded suite would turn its gate red
        _write(root, f"{_tests_folder(root, config)}/test_sentiment.py", _starter("suite.py.txt"))
        _write(root, "fixtures/sentiment.jsonl", _starter("cases.jsonl"))
    prefix, notes = _write_workflows(root, with_rebuild=rebuild)
    if skill:
        for folder in _SKILL_FOLDERS:
            path = _top(root) / folder / "harness/SKILL.md"
            _write(root, os.path.relpath(path, root), _starter("skill.md"))
    if "harness" not in config.get("tool", {}):
        _append(root, "pyproject.toml", _starter("settings.toml"), "[tool.harness]")
    if lines := _missing_attributes(root / ".gitattributes"):
        _append(root, ".gitattributes", lines, "rules for baselines/ and cassettes/")
    for note in notes:
        say(f"\n{note}")
    if not has_begun:
        say(_NEXT.format(run=prefix.replace(" --no-sync", "")))


def _nearest_app(root: Path) -> Path:
    """Return the folder that the user is in, if only a requirements.txt there makes it a project."""
    here = Path.cwd()
    folders = [folder for folder in (here, *here.parents) if root in folder.parents]
    if any((root / name).exists() for name in ("pyproject.toml", "setup.py", "requirements.txt")):
        return root
    return next((folder for folder in folders if (folder / "requirements.txt").exists()), root)


def _top(root: Path) -> Path:
    """Return the top of the repository, which is the only place where GitHub reads workflows."""
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


def _write_workflows(root: Path, *, with_rebuild: bool) -> tuple[str, list[str]]:
    """Return what goes before `harness` in this project, and what is left to do for CI."""
    top = _top(root)
    folders = [folder for folder in (root, *root.parents) if folder.is_relative_to(top)]
    try:
        declared = find_declared(folders)
        install, python = plan_install(folders, declared), python_version(folders, declared)
    except (AttributeError, TypeError, ValueError) as error:  # a table or a URL of the wrong shape
        raise UsageError(
            f"The dependencies in pyproject.toml or a requirements file cannot be read: {error}. "
            "Your installer will name the place. Mend it, and run harness init again."
        ) from None
    place = root.relative_to(top)
    gate = workflow.path_for(top, place)
    name, notes = os.path.relpath(gate, root), []
    if _write(
        root, name, workflow.render(install, python, place), f", for {install.tool} on Python {python}"
    ):
        notes += [*install.notes, _GATE]
    elif "--fail-on" not in read_text(gate):
        notes.append(_OLD_GATE.format(name=name))
    if with_rebuild:
        path, label = workflow.rebuild_beside(gate)
        keys = sorted(noted_variables(root / "cassettes")) or ["OPENAI_API_KEY"]
        text = workflow.render_rebuild(install, python, place, label, keys)
        if _write(root, os.path.relpath(path, root), text):
            notes += [*install.notes, _REBUILD.format(label=label, keys=", ".join(keys))]
    return install.prefix, list(dict.fromkeys(notes))


def _write(root: Path, name: str, text: str, detail: str = "") -> bool:
    if (root / name).exists():
        say(f"Kept {name}, which was there.")
        return False
    write_whole(root / name, text)
    say(f"Wrote {name}{detail}.")
    return True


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


def _append(root: Path, name: str, text: str, what: str) -> None:
    path = root / name
    old = path.read_bytes() if path.exists() else b""
    end = b"\r\n" if b"\r\n" in old else b"\n"
    gap = b"" if not old else end if old.endswith(b"\n") else end * 2
    write_whole(path, old + gap + text.encode().replace(b"\n", end))
    say(f"Added {what} to {name}." if old else f"Wrote {name}, with {what}.")
