"""What a command that has written recordings or baselines says of git."""

from harness.cli.options import say
from harness.report.written import git_warnings
from harness.settings import Project


def say_what_git_ignores(project: Project) -> None:
    """Name each rule that keeps a file out of git which a clone needs."""
    for warning in git_warnings(project):
        say(f"\n{warning}")
