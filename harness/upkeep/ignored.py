"""The recordings and baselines that git would leave out of a commit, so that a clone would lack them."""

from collections import defaultdict
from pathlib import PurePosixPath

from harness.files import write_whole
from harness.gate.git import ignored_files, refusal
from harness.rewrite.secrets.credentials import NAMES_FOLDER
from harness.settings import Project
from harness.store import parts

_KEEP_PARTS = (
    f"# Long prompts are kept in {parts.FOLDER}/, which many a .gitignore leaves out. Commit this file.\n"
    f"!{parts.FOLDER}/\n"
)


def keep_in_git(project: Project) -> dict[str, list[str]]:
    """Undo a rule for `parts/`. Return the files that git still ignores, by the rule that does it."""
    ignored = _ours(ignored_files(project.root, ["cassettes", "baselines"]))
    if _needs_parts_kept(project, ignored):
        write_whole(project.cassettes / ".gitignore", _KEEP_PARTS)
        ignored = _ours(ignored_files(project.root, ["cassettes", "baselines"]))
    by_rule = defaultdict(list)
    for path, rule in sorted((ignored or {}).items()):
        by_rule[rule].append(path)
    return by_rule


def _needs_parts_kept(project: Project, ignored: dict[str, str] | None) -> bool:
    if (project.cassettes / ".gitignore").exists():
        return False
    if ignored is None:  # there is no repository yet, or its rules cannot be read
        return not refusal(project.root) and any(project.cassettes.glob(f"**/{parts.FOLDER}/"))
    rules_for_parts = {rule for path, rule in ignored.items() if _is_part(path)}
    # One that hides recordings too may be meant to, and their prompts must then stay hidden.
    other_rules = {rule for path, rule in ignored.items() if not _is_part(path)}
    return bool(rules_for_parts) and rules_for_parts.isdisjoint(other_rules)


def _is_part(path: str) -> bool:
    return path.startswith("cassettes/") and PurePosixPath(path).parent.name == parts.FOLDER


def _ours(ignored: dict[str, str] | None) -> dict[str, str] | None:
    """Leave out other programs' files, and a stage that is ignored whole: committing one is a choice."""
    if ignored is None:
        return None
    stages = tuple(path.removesuffix("STAGE") for path in ignored if path.endswith("/STAGE"))
    return {
        path: rule
        for path, rule in ignored.items()
        if (path.endswith(".json") or f"/{NAMES_FOLDER}/" in path) and not path.startswith(stages)
    }
