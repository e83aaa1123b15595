"""The program that an MCP client starts in a server's place: `mcp_relay.py PID COMMAND...`.

It joins its stdio to the pytest process that it runs under or, with none, becomes the server. It is run by
its path, and imports only what starts quickly.
"""

import contextlib
import os
import socket
import sys
import threading
from collections.abc import Iterator

_RUN_VARIABLE = b"HARNESS_CONTROLLER="


def address(pid: int) -> str:
    """Return where a pytest process listens. A client may pass on no TMPDIR."""
    return f"/tmp/harness-mcp-{pid}.sock"


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:  # noqa: PTH123
        return file.read()
    return b""


def _ancestors() -> Iterator[int]:
    pid = os.getppid()
    while pid:
        yield pid
        if stat := _read(f"/proc/{pid}/stat"):
            pid = int(stat.rpartition(b")")[2].split()[1])
        else:
            with os.popen(f"/bin/ps -o ppid= -p {pid} 2>/dev/null") as listing:
                pid = int(listing.read().strip() or 0)


def _candidates(maker: int) -> Iterator[int]:
    """The process that made the command comes last: a config file may be another worker's or run's."""
    line = [os.getpid()]
    for pid in _ancestors():
        line.append(pid)
        yield pid
    for pid in line:  # a client that has detached itself
        variables = _read(f"/proc/{pid}/environ").split(b"\0")
        values = (each.removeprefix(_RUN_VARIABLE) for each in variables if each.startswith(_RUN_VARIABLE))
        yield from map(int, filter(bytes.isdigit, values))
    yield maker


def _connect(maker: int) -> socket.socket | None:
    for path in map(address, _candidates(maker)):
        try:
            if os.stat(path).st_uid == os.getuid():  # noqa: PTH116
                (run := socket.socket(socket.AF_UNIX)).connect(path)
                return run
        except (FileNotFoundError, ConnectionRefusedError):
            pass
    return None


def _send_input(run: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 2**16):
            run.sendall(data)
        run.shutdown(socket.SHUT_WR)


def main(maker: str, *command: str) -> None:
    """Relay until either side ends."""
    if (run := _connect(int(maker))) is None:
        try:
            os.execvp(command[0], command)
        except OSError as error:
            sys.exit(f"Cannot start the MCP server {command[0]}: {error.strerror}.")
    import json

    start = {"command": command, "folder": os.getcwd(), "env": dict(os.environ)}  # noqa: PTH109
    socket.send_fds(run, [b"\n"], [2])  # for the real server to log to
    run.sendall(json.dumps(start).encode() + b"\n")
    threading.Thread(target=_send_input, args=(run,), daemon=True).start()
    with contextlib.suppress(OSError):
        for line in run.makefile("rb"):
            if line.strip().isdigit():  # the server has ended with this code
                sys.exit(int(line))
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
