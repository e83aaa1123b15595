"""Accepts the relays of `mcp_command`. Every run listens, since the command may come from a config file."""

import _thread
import atexit
import contextlib
import functools
import os
import socket
import threading
from collections.abc import Iterator
from pathlib import Path

from harness.intercept.mcp.command import failures
from harness.intercept.mcp.mcp_relay import address
from harness.recording.recorder import Recorder

_recorders: list[Recorder] = []  # a pytest run may be inside another, and the process has one socket


@contextlib.contextmanager
def listening(recorder: Recorder) -> Iterator[None]:
    """Give the recorder each relay that is started under this process."""
    _listen(os.getpid())
    _recorders.append(recorder)
    try:
        yield
    finally:
        _recorders.remove(recorder)


@functools.cache
def _listen(pid: int) -> None:
    path = Path(address(pid))
    try:
        path.unlink(missing_ok=True)  # a killed run's
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(path))
        path.chmod(0o600)  # whoever connects can have a command run
        listener.settimeout(None)
        listener.listen()
    except (OSError, AttributeError) as error:
        failures.append(f"it needs a Unix socket at {path} ({error}).")
        return
    atexit.register(lambda: path.unlink(missing_ok=True) if os.getpid() == pid else None)
    _thread.start_new_thread(_accept, (listener,))  # a test may count the threads, or join them all


def _accept(listener: socket.socket) -> None:
    while True:
        with contextlib.suppress(OSError):
            relay, _ = listener.accept()
            threading.Thread(target=_serve, args=(relay,), name="harness-mcp", daemon=True).start()


def _serve(relay: socket.socket) -> None:
    from harness.intercept.mcp.session import serve

    with relay:
        relay.settimeout(None)  # the app may have set a default
        for recorder in _recorders[-1:]:
            serve(recorder, relay)
