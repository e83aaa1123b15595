"""What a person must be told of the files that a run has written: of secrets in them, and of git."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.report import display
from harness.rewrite.secrets.credentials import is_guessable
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.upkeep.ignored import keep_in_git
from harness.upkeep.sweep import Swept


def sweep_warnings(cassettes: Cassettes, swept: Swept) -> Iterator[str]:
    """Yield a warning for each secret that a sweep has left, or has found in older files."""
    project = cassettes.project
    variables = cassettes.scrubber.variables.items()
    for word in sorted(swept.words):
        names = {name for name, (_, credential) in variables if credential == word.value}
        names.update([word.name] if word.origin == "variable" else [])
        holder = display.listed(sorted(names)) or "A credential that the app sent"
        yield (
            f"{holder} holds a short or plain word that is also in a prompt, a reply or an output. It is "
            "left there, and will be committed. If it is a real secret, change it to a long random one."
        )
    if swept.guessable:
        yield (
            "A request has a short password or key that is in no variable. Its digest is stored, from "
            "which it can be guessed. If it is real, read it from a variable such as SHOP_PASSWORD."
        )
    if swept.older:
        yield (
            f"A secret of this run was in older files, and has been taken out: "
            f"{_listed(project, swept.older)}. If they were ever committed, revoke it. "
            "Then run `harness accept` for the changed recordings."
        )
    if swept.doubtful:
        yield (
            "A value that this run sent as a credential is also in older recordings, which were left as "
            f"they are: {_listed(project, swept.doubtful)}. If it is a real secret, revoke it."
        )
    if swept.left:
        yield (
            f"A secret of this run is in recordings by an earlier release: {_listed(project, swept.left)}. "
            "Revoke it. To replace them:  harness rebuild SUITE --fresh, then accept and prune"
        )


def note_warnings(project: Project, swept: Swept) -> Iterator[str]:
    """Yield a warning if a secret can be guessed from the note that tells replay of it."""
    guessable = [path for path, secret in swept.notes.items() if is_guessable(secret.value)]
    if guessable:
        yield (
            "The app has a short password or key that is in no variable, and puts it into a prompt or an "
            f"output. It can be guessed from the name of {_listed(project, guessable)}. If it is real, "
            "delete that file, and read it from a variable such as SHOP_PASSWORD."
        )


def _listed(project: Project, paths: Iterable[Path]) -> str:
    return display.listed(sorted(map(project.shown, paths)), 3)


def git_warnings(project: Project) -> Iterator[str]:
    """Yield a warning for each rule that keeps a file out of git which a clone needs."""
    for rule, paths in keep_in_git(project).items():
        folders = sorted({path.rpartition("/")[0] + "/" for path in paths})
        tops = sorted({path.partition("/")[0] for path in paths})
        lines = "".join(f"\n  !{top}/\n  !**/{top}/**" for top in tops)
        yield (
            f"git ignores {display.count(len(paths), 'file')} that a clone needs, in "
            f"{display.visible(display.listed(folders, 3))}, by the rule {display.visible(rule)}.\n"
            f"Narrow that rule, or put these lines after it:{lines}"
        )
