"""The command that stands in for a stdio MCP server."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from harness.errors import UsageError

failures: list[str] = []  # why this process cannot listen for relays, once it has tried


def mcp_command(argv: Sequence[str | os.PathLike[str]]) -> list[str]:
    """Return the command to configure for a stdio MCP server, so that its calls are recorded as effects.

    Replay does not start the server. Outside a run, and in an unmarked test, the command runs it.
    """
    is_list = isinstance(argv, list | tuple) and all(isinstance(each, str | os.PathLike) for each in argv)
    if not (is_list and argv):
        raise UsageError(
            'mcp_command takes the command as a list of texts, as in mcp_command(["python", "server.py"]).'
        )
    if failures:
        raise UsageError(f"mcp_command cannot record a server here: {failures[0]}")
    relay = Path(__file__).with_name("mcp_relay.py")
    return [sys.executable, "-I", "-S", str(relay), str(os.getpid()), *(os.fspath(each) for each in argv)]
