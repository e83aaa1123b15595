"""The commands that install a project and us, with uv, Poetry or pip."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.gate.git import is_ignored
from harness.workflow import source
from harness.workflow.declared import US, Declared, is_installed, named, needed, read_text

_HOW = "Add it to your development dependencies by an https git URL, or as a wheel that you commit."
_AGAIN = "Then delete the workflow and run harness init again."
_PRIVATE = "A private URL needs a token: see docs/guides/ci.md in its repository."
_OWN_INDEX = re.compile(r"--no-index|(-i|--index-url)\b")
_READS_PROJECT = re.compile(r" (-r|-e|--group) ")
_BY_NAME = re.compile(r"replay[-_.]harness(?![\w-]|\s*@)", re.IGNORECASE)


@dataclass
class Install:
    """A workflow's Install step, what goes before `harness` after it, and what to tell the user."""

    commands: list[str]
    prefix: str = ""
    tool: str = "pip"
    notes: list[str] = field(default_factory=list)


@dataclass
class _Recipe:
    """How a tool installs the project, and what the project's files say of us."""

    tool: str
    commands: list[str]
    requirements: list[str]
    entry: dict[str, Any] = field(default_factory=dict)  # ours, in the tool's own table of sources
    run: str = ""
    pip: str = "pip {}"
    home: Path | None = None  # what the entry's path is relative to


def find_declared(folders: Sequence[Path]) -> Declared:
    """Return the nearest folder's requirements. `folders` go from the project up to its repository's top."""
    return next(filter(Declared.exists, map(Declared, folders)), Declared(folders[0]))


def plan_install(folders: Sequence[Path], declared: Declared) -> Install:
    """Return the Install step for the project in the first of `folders`."""
    recipe = _recipe(declared, folders)
    commands, notes = _with_us(recipe, declared.folder, folders[-1])
    prefix = recipe.run
    if (up := Path(os.path.relpath(declared.folder, folders[0])).as_posix()) != ".":
        commands = [f"cd {up}", *commands]
        prefix = prefix.replace(" run", f" --project {up} run")
    if not recipe.commands:
        notes.append(
            "Found no dependencies of your app. If it has any, add them to the workflow's Install step."
        )
    return Install(commands, prefix, recipe.tool, notes)


def _recipe(declared: Declared, folders: Sequence[Path]) -> _Recipe:
    above = map(Declared, folders[folders.index(declared.folder) :])
    workspace = next((each for each in above if _has_member(each, declared.folder)), None)
    if workspace or (declared.folder / "uv.lock").exists():
        return _uv(declared, workspace)
    backend = declared.config.get("build-system", {}).get("build-backend", "")
    if (declared.folder / "poetry.lock").exists() or declared.poetry or backend.startswith("poetry"):
        return _poetry(declared)
    if declared.project and (declared.tools.get("uv", {}).keys() - {"pip"} or backend == "uv_build"):
        return _uv(declared, None)
    return _pip(declared)


def _has_member(workspace: Declared, folder: Path) -> bool:
    table = workspace.tools.get("uv", {}).get("workspace")

    def lists(key: str) -> bool:
        patterns = [pattern for pattern in table.get(key, ()) if Path(pattern).parts]
        return any(folder in workspace.folder.glob(pattern) for pattern in patterns)

    return table is not None and (folder == workspace.folder or (lists("members") and not lists("exclude")))


def _uv(declared: Declared, workspace: Declared | None) -> _Recipe:
    home = workspace or declared
    settings = declared.tools.get("uv", {})
    sets = {"group": declared.groups, "extra": declared.extras}
    chosen = [(kind, name) for kind in sets for name in needed(sets[kind])]
    for conflict in settings.get("conflicts", ()):
        rivals = [each for each in chosen if any(item.get(each[0]) == each[1] for item in conflict)]
        rivals.sort(key=lambda each: not is_installed(sets[each[0]][each[1]]))
        chosen = [each for each in chosen if each not in rivals[1:]]
    command = ["uv", "sync"]
    if (lock := home.folder / "uv.lock").exists() and not is_ignored(home.folder, lock):
        command.append("--locked")
    if workspace:
        command.append("--all-packages")
    if {"conflicts", "dependency-groups"} & settings.keys():  # then some groups cannot be installed
        command += ["--no-default-groups"] if declared.groups else []
    else:
        command.append("--all-groups")
        chosen = [each for each in chosen if each[0] == "extra"]
    command += [word for kind, name in chosen for word in (f"--{kind}", name)]
    environment = Path(os.path.relpath(home.folder / ".venv", declared.folder)).as_posix()
    recipe = _Recipe(
        "uv",
        ["pip install uv", shlex.join(command)],
        [*_listed(declared), *_listed(home), *settings.get("dev-dependencies", ())],
        run="uv run --no-sync ",
        pip=f"uv pip {{}} --python {environment}",
    )
    for each in (home, declared):
        uv = each.tools.get("uv", {})
        if entry := _our_entry(uv.get("sources", {})):
            recipe.entry, recipe.home = entry, each.folder
        elif not recipe.entry and _has_own_index(uv):
            recipe.entry = {"index": True}
    return recipe


def _has_own_index(uv: dict[str, Any]) -> bool:
    return bool({"index-url", "no-index"} & uv.keys()) or any(i.get("default") for i in uv.get("index", ()))


def _poetry(declared: Declared) -> _Recipe:
    command = ["poetry", "install", "--all-groups"]
    command += [word for name in needed(declared.extras) for word in ("--extras", name)]
    if declared.poetry.get("package-mode", True) and not _poetry_can_build(declared):
        command.append("--no-root")
    tables = [declared.poetry.get(name, {}) for name in ("dependencies", "dev-dependencies")]
    tables += [group.get("dependencies", {}) for group in declared.poetry.get("group", {}).values()]
    return _Recipe(
        "Poetry",
        ["pip install poetry", shlex.join(command)],
        [*_listed(declared), *(name for table in tables for name in table)],
        next(filter(None, map(_our_entry, tables)), {}),
        run="poetry run ",
        pip="poetry run pip {}",
    )


def _poetry_can_build(declared: Declared) -> bool:
    """`poetry init` describes a package, often for an app that has none. Installing that is an error."""
    module = re.sub(r"[-.]", "_", declared.name).lower()
    places = [declared.folder / top / name for top in (".", "src") for name in (module, f"{module}.py")]
    readme = declared.project.get("readme") or declared.poetry.get("readme")
    has_readme = not isinstance(readme, str) or (declared.folder / readme).exists()
    return has_readme and ("packages" in declared.poetry or any(map(Path.exists, places)))


def _pip(declared: Declared) -> _Recipe:
    files, extras, groups = declared.needed_files(), needed(declared.extras), needed(declared.groups)
    commands = [shlex.join(["pip", "install", "-r", name]) for name in files]
    if (
        declared.is_built()
        or declared.installed()
        or (declared.project and (declared.folder / "src").is_dir())
    ):
        commands.append(shlex.join(["pip", "install", "-e", f".[{','.join(extras)}]" if extras else "."]))
    elif declared.dependencies or extras:  # pip reads these only by building, which an app's layout can fail
        options = "".join(f" --extra {shlex.quote(name)}" for name in extras)
        commands += [
            "pip install uv",
            f'uv pip install --python "$(which python)" -r pyproject.toml{options}',
        ]
    if groups:
        options = "".join(f" --group {shlex.quote(name)}" for name in groups)
        commands += ["python -m pip install 'pip>=25.1'", f"pip install{options}"]
    lines = [line for name in files for line in declared.files[name]]
    setup = "".join(read_text(declared.folder / name) for name in ("setup.py", "setup.cfg"))
    requirements = [*_listed(declared), *lines, *([US] if _BY_NAME.search(setup) else [])]
    return _Recipe(
        "pip", commands, requirements, {"index": True} if any(map(_OWN_INDEX.match, lines)) else {}
    )


def _listed(declared: Declared) -> list[str]:
    sets = (*declared.extras.values(), *declared.groups.values())
    return [*declared.dependencies, *(line for lines in sets for line in lines)]


def _our_entry(table: dict[str, Any]) -> dict[str, Any]:
    """Return our entry in a table of sources, if it is more than a version."""
    entry = next((value for name, value in table.items() if named([name], US)), None)
    entry = entry[0] if isinstance(entry, list) and entry else entry
    places = {"git", "url", "path", "file", "index", "source", "workspace"}
    return entry if isinstance(entry, dict) and places & entry.keys() else {}


def _with_us(recipe: _Recipe, folder: Path, top: Path) -> tuple[list[str], list[str]]:
    """Return the commands with whatever else installs us, and a note if CI may not get us."""
    ours = named(recipe.requirements, US)
    if ours and (recipe.entry or all(each.url for each in ours)):
        return recipe.commands, _declared_notes(recipe, ours[0].url, folder, top)
    origin = source.installed_from(folder)
    if ours and (origin is None or recipe.tool != "pip"):
        problem = f"The project asks for {US} by name alone, and it is not on PyPI. {_HOW} {_AGAIN}"
        return [_fail(problem), *recipe.commands], [problem]
    failure = f"{{ {_fail(f'Could not get {US}. {_HOW} {_PRIVATE}')}; }}"
    # The project may come to list us, or may do so by a URL with no name.
    is_there = f"{recipe.pip.format('show')} --quiet {US} ||"
    if origin is None:
        note = f"CI cannot get {US}, since this copy does not say where it came from. {_HOW}"
        return [*recipe.commands, is_there, f"  {failure}"], [note]
    found = source.source_at(origin, folder, top)
    get = f"{recipe.pip.format('install')} {shlex.quote(found.target)}"
    if ours:  # a name is not looked up when the same command gives its source
        beside = f" {shlex.quote(found.target)}"
        commands = [each + beside if _READS_PROJECT.search(each) else each for each in recipe.commands]
        return [f"{get} --no-deps ||", f"  {failure}", *commands], _notes(found)
    return [*recipe.commands, is_there, f"  {get} ||", f"  {failure}"], _notes(found)


def _declared_notes(recipe: _Recipe, url: str | None, folder: Path, top: Path) -> list[str]:
    entry = recipe.entry
    if git := entry.get("git"):
        scp = re.fullmatch(r"([^/]+@[^/:]+):(?!//)(.*)", git)
        url = f"git+ssh://{scp[1]}/{scp[2]}" if scp else f"git+{git if '://' in git else f'file://{git}'}"
    if not (place := entry.get("path") or entry.get("file") or entry.get("url") or url):
        return []
    if place.startswith(("/", "file:///")):  # in CI the checkout is elsewhere
        return _notes(source.Source(place, "is a path on this machine"))
    return _notes(source.source_at(place, recipe.home or folder, top))


def _notes(found: source.Source) -> list[str]:
    if not found.doubt:
        return []
    private = f" {_PRIVATE}" if found.doubt.startswith("needs") else ""
    return [f"On GitHub the workflow cannot get {US} yet: {found.target} {found.doubt}.\n{_HOW}{private}"]


def _fail(message: str) -> str:
    return f'echo "::error::{message}"; exit 1'
