"""A Sentry that listens on loopback and keeps the envelopes it is sent."""

import gzip
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LIMITS = {"span": "60:transaction;span:organization", "event": "60:default;error;security:organization"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.hang:
            self.server.closing.wait()
            return
        if self.headers["Content-Encoding"] == "br":  # the SDK's choice where Brotli is installed
            import brotli

            body = brotli.decompress(body)
        else:
            body = gzip.decompress(body)
        status, headers = self.server.status, self.server.reply_headers
        self.server.asked += 1
        if json.loads(body.splitlines()[1])["type"] == self.server.limited:
            status, headers = 429, {"X-Sentry-Rate-Limits": LIMITS[self.server.limited]}
        else:
            self.server.requests.append((self.path, self.headers, body))
        self.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """`limited` is a type of item that it refuses, as past the project's quota."""

    def __init__(self, status=200, reply_headers=None, hang=False, limited=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status, self.reply_headers, self.hang = status, reply_headers or {}, hang
        self.limited, self.asked = limited, 0
        self.closing = threading.Event()
        self.requests = []
        self.dsn = f"http://publickey@127.0.0.1:{self.server_port}/7"

    @property
    def text(self):
        return "\n".join(f"{headers}{body.decode()}" for _, headers, body in self.requests)

    def items(self, kind):
        """Each item of that type, as its header and its payload."""
        for _, _, body in self.requests:
            lines = [json.loads(line) for line in body.splitlines()[1:]]
            yield from (item for item in zip(lines[::2], lines[1::2], strict=True) if item[0]["type"] == kind)

    @property
    def events(self):
        return [event for _, event in self.items("event")]

    @property
    def spans(self):
        """With their attributes as plain values."""
        return [
            span | {"attributes": {name: typed["value"] for name, typed in span["attributes"].items()}}
            for _, batch in self.items("span")
            for span in batch["items"]
        ]

    def tree(self, parent=None):
        """The spans as nested `(op, name, children)`."""
        return [
            (span["attributes"]["sentry.op"], span["name"], self.tree(span["span_id"]))
            for span in self.spans
            if span.get("parent_span_id") == parent
        ]


@contextmanager
def receiving(**behaviour):
    with Receiver(**behaviour) as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.closing.set()
            receiver.shutdown()
