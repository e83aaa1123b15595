"""The real MCP server of one session. It is started only when a call has to be made."""

import contextlib
import itertools
import subprocess
import threading
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from harness.host.sending import sending
from harness.intercept.tools import wire
from harness.providers.values import Json, load, obj

_EXIT_SECONDS = 1.0  # clients wait for about two before they kill the relay
Inbox = SimpleQueue[Json]


@dataclass
class Launch:
    """How the client would have started the server."""

    command: list[str]
    folder: str
    env: dict[str, str]
    stderr: int


class Server:
    """Hands each message of the server's to a request that is open, or holds it for the next one.

    So all that the client hears is part of a recorded reply. The server's end comes as `{"exit": code}`.
    """

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._process: subprocess.Popen[bytes] | None = None
        self._ids = itertools.count(1)
        self._open: dict[int, tuple[Inbox, bool]] = {}  # each with whether the client waits for it
        self._held: list[Json] = []
        self._exit: Json | None = None
        self._lock = threading.Lock()
        self._outbox: SimpleQueue[tuple[Json, Inbox | None] | None] = SimpleQueue()
        self.has_answered = False

    def send(self, message: Json) -> None:
        """Have the server told a message, in its turn, if it is ever started."""
        self._outbox.put((message, None))

    def repeat(self, message: Json) -> None:
        """Do as `send` does for a request that was replayed. What follows waits for its reply."""
        unheard = Inbox()
        self._outbox.put((self._numbered(message, unheard, is_heard=False), unheard))

    def ask(self, message: Json, inbox: Inbox) -> int:
        """Send a request, and return its id. Raises `OSError` if the server cannot be started."""
        if self._process is None:
            self._start()
        self.send(message := self._numbered(message, inbox, is_heard=True))
        return int(message["id"])

    def _numbered(self, message: Json, inbox: Inbox, *, is_heard: bool) -> Json:
        number, params = next(self._ids), obj(message.get("params"))
        with self._lock:
            self._open[number] = inbox, is_heard
            while is_heard and self._held:
                inbox.put(self._held.pop(0))
            if self._exit:
                inbox.put(self._exit)
        if "progressToken" in (meta := obj(params.get("_meta"))):
            message = message | {"params": params | {"_meta": meta | {"progressToken": number}}}
        return message | {"id": number}

    def cancel(self, number: int) -> None:
        """Tell the server that nobody waits for a request any longer."""
        with self._lock:
            self._open.pop(number, None)
        self.send({"method": "notifications/cancelled", "params": {"requestId": number}})

    def _start(self) -> None:
        launch, pipe = self._launch, subprocess.PIPE
        with sending():
            process = subprocess.Popen(
                launch.command,
                cwd=launch.folder,
                env=launch.env,
                stdin=pipe,
                stdout=pipe,
                stderr=launch.stderr,
            )
        self._process = process  # before `_read`, which closes a server that ends at once
        for job in (self._write, self._read):
            threading.Thread(target=job, args=(process,), name="harness-mcp", daemon=True).start()

    def _write(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        with contextlib.suppress(OSError), process.stdin:  # if the server has ended, `_read` says so
            for message, reply in iter(self._outbox.get, None):
                process.stdin.write(wire.encoded({"jsonrpc": "2.0"} | message) + b"\n")
                process.stdin.flush()
                if reply:
                    reply.get()

    def _read(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout
        with process.stdout:
            for line in process.stdout:
                message = obj(load(line.decode(errors="replace")))
                if message.get("method") == "ping" and "id" in message:
                    self.send({"id": message["id"], "result": {}})
                elif message.keys() & {"method", "id"}:
                    self._route(message)
        self.close()

    def _route(self, message: Json) -> None:
        with self._lock:
            if "method" not in message:
                self.has_answered = True
                if self._is_open(message["id"]):
                    self._open.pop(message["id"])[0].put(message)
            elif message["method"] == "notifications/progress":
                token: Any = obj(message.get("params")).get("progressToken")
                if self._is_open(token) and self._open[token][1]:
                    self._open[token][0].put(message)
            elif inbox := next((inbox for inbox, is_heard in self._open.values() if is_heard), None):
                inbox.put(message)
            else:
                self._held.append(message)

    def _is_open(self, number: Any) -> bool:
        return isinstance(number, int) and number in self._open

    def close(self) -> None:
        """Stop the server as its client would have: end its input, then terminate it, then kill it."""
        if (process := self._process) is None:
            return
        self._outbox.put(None)
        for step in (process.terminate, process.kill):
            try:
                process.wait(_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                step()
        code = process.wait()
        with self._lock:
            self._exit = {"exit": code if code >= 0 else 128 - code}
            for inbox, _ in self._open.values():
                inbox.put(self._exit)
