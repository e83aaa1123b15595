"""What a command that has written recordings or baselines says of git."""

from harness.cli.options import say
from harness.gate.ignored import keep_in_git
from harness.report import display
from harness.settings import Project


def say_what_git_ignores(project: Project) -> None:
    """Name each rule that keeps a file out of git which a clone needs."""
    for rule, paths in keep_in_git(project).items():
        folders = sorted({path.rpartition("/")[0] + "/" for path in paths})
        tops = sorted({path.partition("/")[0] for path in paths})
        lines = "".join(f"\n  !{top}/\n  !**/{top}/**" for top in tops)
        say(
            f"\ngit ignores {display.count(len(paths), 'file')} that a clone needs, in "
            f"{display.visible(display.listed(folders, 3))}, by the rule {display.visible(rule)}.\n"
            f"Narrow that rule, or put these lines after it:{lines}"
        )
