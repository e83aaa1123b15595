"""Warns of a recorded reply that names the project's root where no marker stands for it."""

import re

from harness.recording.ledger import Ledger
from harness.rewrite.strings import Span, edit_strings


def root_warnings(ledger: Ledger) -> list[str]:
    """Return a warning if a reply would name this checkout, or a folder beside it, in every other one."""
    entries = [entry for entry in ledger.entries if entry.take]
    if not entries or (root := entries[0].store.cassettes.folders.root).parent == root:
        return []
    name = re.escape(root.as_posix())
    # Under a root of one name, `/app/login` may be a route and `/apple` anything.
    pattern = re.compile(rf"{name}[\w./-]*" if len(root.parts) > 2 else rf"(?<![\w./~]){name}[._-]\w[\w./-]*")
    found: list[str] = []

    def note(text: str) -> list[Span]:
        found.extend(pattern.findall(text))
        return []

    for entry in entries:
        assert entry.take
        edit_strings(entry.take.response().headers.get("content-type", ""), [entry.take.content], note)
        if found:
            return [
                f"A recorded reply of {entry.store.suite} holds {found[0][:200]} as plain text. Replayed in "
                "another checkout, it still names that path, and a command in it acts there. Keep the agent "
                "inside the project or tmp_path, and record that reply afresh."
            ]
    return []
