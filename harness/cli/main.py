"""The `harness` command."""

import argparse
import inspect
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from harness.cli import accepting, checking, diffing, rebuilding, recording, starting, upkeep
from harness.cli.parser import parse_arguments
from harness.errors import HarnessError
from harness.report.display import visible

_INTERRUPTED = 130
_COMMANDS: dict[str, Callable[..., None]] = {
    "init": starting.init,
    "record": recording.record,
    "check": checking.check,
    "accept": accepting.accept,
    "rebuild": rebuilding.rebuild,
    "diff": diffing.diff,
    "show": checking.show,
    "calls": checking.calls,
    "report": checking.report,
    "faults": checking.faults,
    "import": upkeep.import_,
    "prune": upkeep.prune,
}


def run(root: Path) -> None:
    """Run the command that the process was given, on the project at `root`."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        name = _command_name(sys.argv[1:2])
        command = _COMMANDS[name]
        command(root, **parse_arguments(command, f"harness {name}", sys.argv[2:]))
    except HarnessError as error:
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
    parser = argparse.ArgumentParser(
        "harness",
        description="Record every model call once, replay offline, and fail on any change of behaviour.",
    )
    parser.add_argument("--version", action="version", version=version("replay-harness"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in _COMMANDS.items():
        commands.add_parser(name, help=inspect.getdoc(command))
    parser.parse_args(words)
    parser.print_help(sys.stderr)
    sys.exit(2)
