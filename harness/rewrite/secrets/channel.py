"""The line on which each pytest process tells its command of a secret, before it sends or writes anything.

It is a local socket or a pipe, so no secret is on disk, and none is lost when the process dies.
"""

import contextlib
import json
import math
import sys
import tempfile
import threading
import time
from multiprocessing.connection import Client, Connection, Listener

from harness.rewrite.secrets.credentials import PLACEHOLDER
from harness.rewrite.secrets.known import Change, Secret, Secrets

_LONGEST_FOLDER = 70  # characters; a socket's whole path may have about 100
_POLL_SECONDS = 0.05
_HELLO, _LAST = b"hello", b"last"


def tell(address: str, secrets: Secrets) -> None:
    """Pass on each real secret that this process learns from now on, and each change that may hide one."""
    connection = Client(address)
    connection.send_bytes(_HELLO)

    def send(secret: Secret) -> None:
        if secret.origin != "recorded" and PLACEHOLDER not in secret.value:
            with contextlib.suppress(OSError):  # the command was killed, and the next one sweeps
                connection.send_bytes(json.dumps(secret).encode())

    def send_change(change: Change) -> None:
        with contextlib.suppress(OSError):
            connection.send_bytes(json.dumps(change._asdict()).encode())

    for secret in secrets:
        send(secret)
    secrets.listeners.append(send)
    secrets.change_listeners.append(send_change)


class Hearing:
    """The command's end of the line. It adds all that it hears to the command's own secrets."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets, self._open = secrets, contextlib.ExitStack()
        address = None
        if sys.platform != "win32":
            is_short = len(tempfile.gettempdir()) <= _LONGEST_FOLDER
            folder = tempfile.TemporaryDirectory(prefix="harness-", dir=None if is_short else "/tmp")
            address = f"{self._open.enter_context(folder)}/line"
        self._listener = self._open.enter_context(Listener(address, backlog=128))
        self.address = str(self._listener.address)
        self._deadline = math.inf
        self._readers: list[threading.Thread] = []
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def _accept(self) -> None:
        while True:
            connection = self._listener.accept()
            with contextlib.suppress(EOFError, OSError):
                if connection.recv_bytes() == _LAST:
                    return connection.close()
            self._readers.append(threading.Thread(target=self._read, args=(connection,), daemon=True))
            self._readers[-1].start()

    def _read(self, connection: Connection) -> None:
        with connection, contextlib.suppress(EOFError, OSError):
            while True:
                is_late = time.monotonic() > self._deadline
                if connection.poll(0 if is_late else _POLL_SECONDS):
                    told = json.loads(connection.recv_bytes())
                    if isinstance(told, dict):
                        self._secrets.note_change(Change(**told))
                    else:
                        self._secrets.take_over(Secret(*told))
                elif is_late:
                    return

    def close(self, seconds: float) -> None:
        """Hear all that has been told, and wait so long for processes that are still running to end."""
        self._deadline = time.monotonic() + seconds
        with self._open, Client(self.address) as last:
            last.send_bytes(_LAST)
            self._accepting.join()
            for reader in self._readers:
                reader.join()
