"""A server on loopback that sends the very bytes that a test gives it, as the fake provider cannot."""

import contextlib
import socketserver
import threading
from dataclasses import dataclass, field
from http.client import parse_headers


@dataclass
class RawReply:
    """`framing` is "length", "chunked" or "close". With `cut`, the server hangs up before the body's end."""

    pieces: list = field(default_factory=list)
    status: int = 200
    reason: bytes = b"OK"
    lines: list = field(default_factory=list)
    version: bytes = b"HTTP/1.1"
    framing: str = "length"
    cut: bool = False

    def written(self, method):
        size = sum(map(len, self.pieces)) + (7 if self.cut else 0)
        framing = {
            "length": [(b"Content-length", b"%d" % size)],
            "chunked": [(b"transfer-Encoding", b"chunked")],
        }
        lines = [*self.lines[:1], *framing.get(self.framing, []), *self.lines[1:]]
        head = [b"%b %d %b" % (self.version, self.status, self.reason), *(b"%b: %b" % line for line in lines)]
        pieces = self.pieces
        if not self.has_body(method):
            pieces = []
        elif self.framing == "chunked":
            pieces = [
                b"%x\r\n%b\r\n" % (len(each), each) for each in (pieces if self.cut else [*pieces, b""])
            ]
        return b"\r\n".join([*head, b"", b"".join(pieces)])

    def has_body(self, method):
        return method != "HEAD" and self.status not in (204, 304)

    def closes(self, method):
        """Only where the client can tell, or it would race to use the connection again."""
        values = [value for _, value in self.lines]
        if self.has_body(method) and (self.cut or self.framing == "close"):
            return True
        return b"close" in values or (self.version == b"HTTP/1.0" and b"keep-alive" not in values)


class RawServer(socketserver.ThreadingTCPServer):
    """`replies` has a `RawReply` for each path. `heard` holds each request's path and headers."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.heard = {}, []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionError):
            while line := self.rfile.readline():
                method, path, _ = line.decode().split()
                headers = parse_headers(self.rfile)
                self.rfile.read(int(headers.get("content-length", 0)))
                self.server.heard.append((path, headers))
                reply = self.server.replies.get(path, RawReply(status=404))
                self.wfile.write(reply.written(method))
                if reply.closes(method) or headers.get("connection") == "close":
                    return
