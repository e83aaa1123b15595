"""A fake model provider on loopback, which remembers all that it hears."""

import contextlib
import json
import select
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Heard:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def prompt(self):
        return self.json["messages"][-1]["content"]


@dataclass
class Reply:
    """`body` is JSON-like data or bytes. `chunks` is an iterable of bytes, each sent as it is yielded."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    chunks: object = None
    cut: bool = False  # close the connection in place of the end of the chunks, or of any reply


def completion(text, *, finish="stop", model="gpt-4o-mini", tokens=(10, 5), tool_calls=None):
    message = {"role": "assistant", "content": text} | ({"tool_calls": tool_calls} if tool_calls else {})
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model}
    return Reply(head | {"choices": choices, "usage": usage})


def events(*pieces, finish="stop"):
    """The chunks of a streamed chat completion."""
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o-mini"}
    choices = [{"index": 0, "delta": {"content": piece}, "finish_reason": None} for piece in pieces]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    lines = [json.dumps(head | {"choices": [choice]}, ensure_ascii=False) for choice in choices]
    return [f"data: {line}\n\n".encode() for line in [*lines, "[DONE]"]]


def stream(chunks, cut=False):
    return Reply(headers={"content-type": "text/event-stream"}, chunks=chunks, cut=cut)


def failure(status, message="The server had an error.", code=None):
    return Reply({"error": {"message": message, "type": code, "code": code}}, status)


class Provider:
    """Set `answer` to a function of a `Heard` that gives a `Reply`, or the text of a chat completion."""

    serving = set()

    def __init__(self, host="127.0.0.1", tls=None):
        """`tls` is a server's `SSLContext`."""
        self.heard = []
        self.answer = lambda heard: heard.prompt.upper()
        self.closing = threading.Event()  # what a reply that never ends waits on
        self._server = _Server((host, 0), _Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._server.provider = self
        self.port = self._server.server_port
        self.url = f"http{'s' if tls else ''}://{host}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.serving.add(self)

    def close(self):
        self.serving.discard(self)
        self.closing.set()
        with contextlib.suppress(OSError):  # on Linux this wakes the server, which else waits out its poll
            self._server.socket.shutdown(socket.SHUT_RD)
        self._server.shutdown()
        self._server.server_close()


def accept_waiting_connections():
    """Wait until each provider has started the thread of every connection that was made to it.

    `record` tries a port and hangs up. A thread that started for that during the next case would be taken
    for a server that the case is starting.
    """
    deadline = time.monotonic() + 2
    for provider in list(Provider.serving):
        while provider._server.has_connection_waiting() and time.monotonic() < deadline:
            time.sleep(0.001)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    is_accepting = False

    def _handle_request_noblock(self):
        self.is_accepting = True
        try:
            super()._handle_request_noblock()
        finally:
            self.is_accepting = False

    def has_connection_waiting(self):
        return bool(select.select([self.socket], [], [], 0)[0]) or self.is_accepting


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def _read_body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def do_POST(self):
        provider = self.server.provider
        heard = Heard(
            self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, self._read_body()
        )
        provider.heard.append(heard)
        reply = provider.answer(heard)
        if isinstance(reply, str):
            streamed = b'"stream"' in heard.body and heard.json.get("stream")
            reply = stream(events(reply[:2], reply[2:])) if streamed else completion(reply)
        self.close_connection = self.close_connection or reply.cut
        if reply.cut and reply.chunks is None:
            return
        self.send_response(reply.status)
        for name, value in ({"content-type": "application/json"} | reply.headers).items():
            self.send_header(name, value)
        if reply.chunks is None:
            body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in reply.chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if not reply.cut:
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_PUT = do_DELETE = do_POST

    def log_message(self, *_):
        pass
