"""Why each removed baseline was removed. Its own notes go with it, and a reviewer still needs the reason."""

from collections.abc import Collection

from harness.settings import Project
from harness.store.format import Stored
from harness.suites.outputs.plain import digest

FOLDER = "baselines/_removed"


class Removal(Stored):
    """The note that one accept leaves of one baseline."""

    name: str
    reason: str


def note_of(name: str, reason: str) -> dict[str, str]:
    """Return a note's text by its path. It is named for its content, so that branches merge."""
    text = Removal(name=name, reason=reason).model_dump_json() + "\n"
    return {f"{FOLDER}/{digest(text)[:12]}.json": text}


def removal_reasons(project: Project, but_for: Collection[str]) -> dict[str, str]:
    """Return the reason by the baseline's name, leaving out some files. A damaged note has none."""
    reasons = {}
    for path in sorted((project.root / FOLDER).glob("*.json")):
        if path.name in but_for:
            continue
        try:
            removal = Removal.model_validate_json(path.read_bytes())
        except ValueError:
            continue
        reasons[removal.name] = removal.reason
    return reasons
