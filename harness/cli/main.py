"""The `harness` command."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path

from harness.errors import HarnessError
from harness.loading import loading

_INTERRUPTED = 130
_COMMANDS = {
    "init": "starting:init",
    "record": "recording:record",
    "check": "checking:check",
    "accept": "accepting:accept",
    "rebuild": "rebuilding:rebuild",
    "diff": "diffing:diff",
    "show": "checking:show",
    "label": "judges.labelling:label",
    "calls": "checking:calls",
    "report": "checking:report",
    "faults": "checking:faults",
    "run": "running:run",
    "audit": "auditing:audit",
    "import": "upkeep.importing:import_",
    "prune": "upkeep.pruning:prune",
}
_WITHOUT_A_JOB = ("init", "diff", "calls", "run", "audit", "import")
# Fixed, so that what follows a set's order is the same each time. A proof runs under the next number.
_HASH_SEEDS = {"record": "1", "rebuild": "1", "accept": "3"}


def run(root: Path) -> None:
    """Run the command that the process was given, on the project at `root`."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with _plain_errors(), loading():
        name = _command_name(sys.argv[1:2])
        forks = name not in _WITHOUT_A_JOB and _can_fork(root)
        _use_hash_seed(_HASH_SEEDS.get(name), forks=forks)
        from harness.cli.parser import parse_arguments

        command = _command(name)
        arguments = parse_arguments(command, f"harness {name}", sys.argv[2:])
        if forks:
            from harness.jobs import standby

            standby.load_what_both_need()
            if name == "accept":  # it writes through syrupy, which imports pytest, as the fork will too
                import pytest  # noqa: F401
    if forks:
        standby.fork()
    with _plain_errors():
        command(root, **arguments)


def _command(name: str) -> Callable[..., None]:
    module, _, function = _COMMANDS[name].partition(":")
    return getattr(import_module(f"harness.cli.{module}"), function)  # type: ignore[no-any-return]


def _can_fork(root: Path) -> bool:
    """Return whether a fork would be as a new interpreter in `root` is. Only Linux forks safely."""
    return (
        sys.platform == "linux"
        and sys.orig_argv[1:] == sys.argv  # no option such as -E
        and None not in (sys.stdin, sys.stderr)
        and (Path.cwd() == root or "PYTHONPATH" not in os.environ)  # it may be relative
        and signal.getsignal(signal.SIGCHLD) != signal.SIG_IGN
    )


def _use_hash_seed(seed: str | None, *, forks: bool) -> None:
    """Give it to each pytest that the command starts. A fork has ours, so for that we start again."""
    if seed and os.environ.get("PYTHONHASHSEED") != seed:
        os.environ["PYTHONHASHSEED"] = seed
        if forks:
            os.execv(sys.executable, [sys.executable, *sys.argv])


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        from harness.report.display import visible

        print(visible(str(error)), file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:  # as in `harness calls triage | head`
        sys.stdout = None  # or Python complains as it flushes at exit
        sys.exit(1)
    except OSError as error:
        print(f"{error.filename or 'A file'} cannot be used: {error.strerror}.", file=sys.stderr)
        sys.exit(HarnessError.exit_code)


def _command_name(words: list[str]) -> str:
    if words and words[0] in _COMMANDS:
        return words[0]
    import argparse
    import inspect
    from importlib.metadata import version

    parser = argparse.ArgumentParser(
        "harness",
        description="Record every model call once, replay offline, and fail on any change of behaviour.",
    )
    parser.add_argument("--version", action="version", version=version("replay-harness"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in _COMMANDS:
        commands.add_parser(name, help=inspect.getdoc(_command(name)))
    parser.parse_args(words)
    parser.print_help(sys.stderr)
    sys.exit(2)
