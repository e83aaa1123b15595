"""One client's session with a stdio MCP server. Each request is an effect of the case that is running.

A reply holds the `notifications` that came first, and then a `result`, an `error`, the server's `exit` code,
or a `request` of the server's. The client's answer to that is the next effect, so that it is in a key too.
"""

import contextlib
import itertools
import json
import os
import select
import shlex
import socket
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import Empty
from typing import Any, NoReturn
from weakref import WeakSet

from harness.errors import CallRefused, Halt
from harness.host.sending import sending
from harness.intercept.mcp.messages import SET_UP, answer_to, portable, request_of, without_secrets
from harness.intercept.mcp.server import Inbox, Launch, Server
from harness.intercept.tools import wire
from harness.models import Request, Response
from harness.providers.values import Json, load, obj
from harness.recording.live import LiveCall
from harness.recording.problem import Problem
from harness.recording.recorder import Recorder
from harness.recording.scope import Scope

_GIVEN_UP: Json = {"given_up": True}  # put in an inbox when the client no longer waits
_INVALID, _NO_SUCH_METHOD, _INTERNAL = -32600, -32601, -32603
_NO_STREAMS = "harness does not record MCP's subscriptions/listen, and told the client that there is none."


def serve(recorder: Recorder, relay: socket.socket) -> None:
    """Answer a relay until it ends."""
    _, descriptors, _, _ = socket.recv_fds(relay, 1, 1)
    with contextlib.ExitStack() as stack, contextlib.suppress(OSError, Halt):
        for descriptor in descriptors:
            stack.callback(os.close, descriptor)
        lines = stack.enter_context(relay.makefile("rb"))
        if descriptors and (start := lines.readline()).endswith(b"\n"):
            session = _Session(recorder, relay, Launch(**json.loads(start), stderr=descriptors[0]))
            stack.callback(session.close)
            for line in filter(bytes.strip, lines):
                session.hear(obj(load(line.decode(errors="replace"))))


@dataclass(eq=False)
class _Exchange:
    """A request of the client's, until it is answered."""

    message: Json
    request: Request
    scope: Scope | None  # None in an unmarked test, where nothing is recorded
    from_server: Inbox = field(default_factory=Inbox)
    from_client: Inbox = field(default_factory=Inbox)
    outcome: Future[Json] = field(default_factory=Future)
    number: int | None = None  # its id at the real server, once it has been sent there

    def give_up(self) -> None:
        self.from_server.put(_GIVEN_UP)
        self.from_client.put(_GIVEN_UP)


class _Session:
    def __init__(self, recorder: Recorder, relay: socket.socket, launch: Launch) -> None:
        self._recorder, self._relay, self._server = recorder, relay, Server(launch)
        self._name = without_secrets(portable(launch.command, recorder.cassettes.project.root))
        self._listing: tuple[object, _Exchange] | None = None  # the last request, if it listed the tools
        self._open: dict[str, _Exchange] = {}  # by the client's id
        self._asking: dict[str, _Exchange] = {}  # by our id for a request of the server's
        self._threads: WeakSet[threading.Thread] = WeakSet()
        self._ids, self._writing = itertools.count(1), threading.Lock()
        recorder.cassettes.scrubber.learn_from(launch.env)

    def hear(self, message: Json) -> None:
        """Take one message of the client's."""
        method = message.get("method")
        if method is None and "id" in message:
            if exchange := self._asking.pop(repr(message["id"]), None):
                exchange.from_client.put(message)
        elif method is None:
            self._fail(None, _INVALID, "Each line must be one JSON-RPC message.")
        elif method == "notifications/cancelled":
            if exchange := self._open.pop(repr(obj(message.get("params")).get("requestId")), None):
                self._listing = None
                exchange.give_up()
        elif "id" not in message:
            self._server.send(message)
        elif method == "ping":  # how many there are is a matter of time
            self._say({"id": message["id"], "result": {}})
        elif method == "subscriptions/listen":
            if _NO_STREAMS not in self._recorder.warnings:
                self._recorder.warnings.append(_NO_STREAMS)
            self._fail(message["id"], _NO_SUCH_METHOD, _NO_STREAMS)
        else:
            self._begin(message)

    def _begin(self, message: Json) -> None:
        recorder, request = self._recorder, request_of(self._name, message)
        scope = None if (found := recorder.scope()) is recorder.strays else found
        if scope is None and "PYTEST_CURRENT_TEST" not in os.environ:
            words = self._about(f"was sent {message['method']} while no test was running.")
            words += " Stop its client before the case returns."
            recorder.strays.ledger.note(Problem(kind="blocked", message=words))
            self._fail(message["id"], _INTERNAL, words)
            return
        exchange = _Exchange(message, request, scope)
        if scope and self._joins_listing(exchange, (scope, scope.sample, request.body)):
            return
        try:
            # Requests that follow one another have an order, as this thread's. One that overlaps has none.
            with sending() if self._open else contextlib.nullcontext():
                answer = self._answer(exchange, request)
            if isinstance(answer, LiveCall):
                self._ask(exchange, answer)
            elif message["method"] in SET_UP:
                self._server.repeat(message)
        except (CallRefused, Halt) as refusal:
            self._listing = None
            self._fail(message["id"], _INTERNAL, str(refusal))
            return
        self._open[repr(message["id"])] = exchange
        if isinstance(answer, Response) and answer.status and "request" not in obj(load(answer.body)):
            self._run(exchange, answer)  # it waits for nothing, so replies keep the order of the requests
            return
        thread = threading.Thread(target=self._run, args=(exchange, answer), name="harness-mcp", daemon=True)
        self._threads.add(thread)
        thread.start()

    def _joins_listing(self, exchange: _Exchange, identity: object) -> bool:
        """A client lists the tools after each call until one list is back, so timing decides how often."""
        if exchange.message["method"] != "tools/list":
            self._listing = None
        elif (listing := self._listing) and listing[0] == identity:
            address = _part(exchange.message, "id")
            listing[1].outcome.add_done_callback(lambda done: self._say(address | done.result()))
            return True
        else:
            self._listing = identity, exchange
        return False

    def _ask(self, exchange: _Exchange, call: LiveCall) -> None:
        try:
            exchange.number = self._server.ask(exchange.message, exchange.from_server)
        except (OSError, ValueError) as error:
            call.discard()
            self._refuse(exchange, f"cannot be started ({error}). Mend the command given to mcp_command.")

    def _answer(self, exchange: _Exchange, request: Request) -> Response | LiveCall:
        return self._recorder.answer(exchange.scope, request) if exchange.scope else LiveCall()

    def _run(self, exchange: _Exchange, answer: Response | LiveCall) -> None:
        try:
            reply = self._reply(exchange, answer, None)
            while asked := obj(reply.get("request")):
                self._asking[repr(number := f"harness-{next(self._ids)}")] = exchange
                self._say(asked | {"id": number})
                if (said := exchange.from_client.get()) is _GIVEN_UP:
                    return
                answer = self._answer(exchange, answer_to(exchange.request, asked, said))
                reply = self._reply(exchange, answer, said | {"id": reply.get("id")})
        except (CallRefused, Halt) as refusal:
            reply = {"error": {"code": _INTERNAL, "message": str(refusal)}}
        outcome = _part(reply, "result", "error")
        if "result" not in outcome:
            self._listing = None
        if "exit" in reply:
            self._write(b"%d" % reply["exit"])
        elif self._open.pop(repr(exchange.message["id"]), None) and reply is not _GIVEN_UP:
            self._say({"id": exchange.message["id"]} | outcome)
            exchange.outcome.set_result(outcome)

    def _reply(self, exchange: _Exchange, answer: Response | LiveCall, said: Json | None) -> Json:
        """Return the next reply, whose notifications the client has had. `said` answers the one before."""
        if isinstance(answer, Response):
            return self._replayed(exchange, answer)
        try:
            if exchange.number is None:  # the real server never asked
                self._start_again(exchange)
            if said:
                self._server.send(said)
            return self._live(exchange, answer)
        finally:
            answer.discard()

    def _replayed(self, exchange: _Exchange, response: Response) -> Json:
        if response.status is None:
            assert exchange.scope
            exchange.scope.at_rest.append(exchange.give_up)
            try:
                return exchange.from_client.get(timeout=response.patience)
            except Empty:
                response.overrun()
        if exchange.number is not None:  # the real server waits for this answer
            self._start_again(exchange)
        reply = obj(load(response.body))
        for notification in reply.get("notifications", ()):
            self._notify(exchange, notification)
        return reply

    def _live(self, exchange: _Exchange, call: LiveCall) -> Json:
        notifications = []
        while "method" in (message := exchange.from_server.get()) and "id" not in message:
            obj(message.get("params")).pop("progressToken", None)
            notifications.append(_part(message, "method", "params"))
            self._notify(exchange, notifications[-1])
        if message is _GIVEN_UP:
            call.end("cancelled")
            self._server.cancel(exchange.number or 0)
            return message
        if "exit" in message and exchange.scope and not self._server.has_answered:
            words = (
                f"ended with code {message['exit']} before it answered anything. Run it by hand to see why."
            )
            self._refuse(exchange, words)
        reply: Json = {"notifications": notifications} if notifications else {}
        if "method" in message:
            reply["request"] = _part(message, "method", "params")
        else:
            reply |= _part(message, "result", "error", "exit")
        wire.finish(call, wire.encoded(reply))
        return reply | _part(message, "id")

    def _notify(self, exchange: _Exchange, notification: Json) -> None:
        if notification.get("method") != "notifications/progress":
            self._listing = None  # the tools may have changed
            self._say(notification)
        elif token := _part(obj(obj(exchange.message.get("params")).get("_meta")), "progressToken"):
            self._say(notification | {"params": obj(notification.get("params")) | token})

    def _start_again(self, exchange: _Exchange) -> NoReturn:
        """One exchange cannot be partly live and partly replayed."""
        assert exchange.scope
        restarts = self._recorder.restarts
        self._recorder.refuse(exchange.scope, restarts.ask([exchange.scope.effects]))

    def _about(self, words: str) -> str:
        command = shlex.join(word if isinstance(word, str) else "..." for word in self._name)
        return f"The MCP server `{command}` {words}"

    def _refuse(self, exchange: _Exchange, words: str) -> NoReturn:
        if exchange.scope is None:
            raise CallRefused(self._about(words))
        self._recorder.refuse(exchange.scope, Problem(kind="usage", message=self._about(words)))

    def _fail(self, number: Any, code: int, words: str) -> None:
        self._say({"id": number, "error": {"code": code, "message": words}})

    def _say(self, message: Json) -> None:
        self._write(wire.encoded({"jsonrpc": "2.0"} | message))

    def _write(self, line: bytes) -> None:
        with self._writing, contextlib.suppress(OSError):  # the client has gone
            self._relay.sendall(line + b"\n")

    def close(self) -> None:
        """Answer what is open for as long as the client listens, then stop the server."""
        (hang_up := select.poll()).register(self._relay, select.POLLHUP)
        for exchange in list(self._open.values()):
            exchange.from_client.put(_GIVEN_UP)
        while any(thread.is_alive() for thread in self._threads) and not hang_up.poll(10):
            pass
        for exchange in list(self._open.values()):
            exchange.give_up()
        self._server.close()


def _part(message: Json, *names: str) -> Json:
    return {name: message[name] for name in names if name in message}
