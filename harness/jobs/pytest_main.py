"""The command's `python -m pytest`. It runs as a script too, so it imports nothing of ours."""

import os
import runpy
import sys
from typing import NoReturn


def main() -> NoReturn:
    """Run pytest on this process's arguments, and exit."""
    # The command has to read why pytest did not start. A live run's own stderr is the user's terminal,
    # which our progress reaches as `sys.__stderr__`.
    if not os.path.sameopenfile(1, 2):
        sys.stderr = os.fdopen(1, "w", 1, encoding="utf-8", errors="backslashreplace", closefd=False)
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)
    sys.exit()


if __name__ == "__main__":
    main()
