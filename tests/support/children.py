"""Child processes that hold an address of their own, and small servers for them."""

import contextlib
import json
import shutil
import socketserver
import ssl
import subprocess
import sys
import threading

import pytest
import trustme

from tests.support.provider import Provider

QUESTION = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "hi"}]})
_URLLIB = """
import sys, urllib.request as u
request = u.Request(sys.argv[1], sys.argv[2].encode(), {"content-type": "application/json"})
print(u.urlopen(request).read().decode())
"""
_FETCH = """
const [url, body] = process.argv.slice(1), headers = {"content-type": "application/json"};
fetch(url, {method: "POST", body, headers}).then(r => r.text()).then(console.log);
"""
_NODE_HTTP = """
const [url, body] = process.argv.slice(1), headers = {"content-type": "application/json"};
require(url.split(":")[0]).request(url, {method: "POST", headers}, r => r.pipe(process.stdout)).end(body);
"""
CLIENTS = {
    "curl": lambda url: ["curl", "-sS", "-H", "content-type: application/json", url, "-d", QUESTION],
    "urllib": lambda url: [sys.executable, "-S", "-c", _URLLIB, url, QUESTION],
    "fetch": lambda url: ["node", "-e", _FETCH, url, QUESTION],
    "node:http": lambda url: ["node", "-e", _NODE_HTTP, url, QUESTION],
}


def run(command, **options):
    """Return all that a program prints, whether or not it fails."""
    if command[0] != sys.executable and shutil.which(command[0]) is None:
        pytest.skip(f"{command[0]} is not installed")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, timeout=60, **pipes | options).stdout.strip()


def python(code, *arguments, **options):
    return run([sys.executable, "-S", "-c", code, *map(str, arguments)], **options)


def ask(origin, client="curl", *, before=(), after=(), **options):
    """Return the model's answer, or else what the client said."""
    said = run([*before, *CLIENTS[client](f"{origin}/v1/chat/completions"), *after], **options)
    return json.loads(said)["choices"][0]["message"]["content"] if '"choices"' in said else said


def talk(host, port, first="", **options):
    """Send some bytes from a child, and return the reply or the error's name."""
    code = """
import socket, sys
try:
    sock = socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=20)
    sock.sendall(bytes.fromhex(sys.argv[3]))
    print(sock.recv(99).decode())
except OSError as error:
    print(type(error).__name__)
"""
    return python(code, host, port, first.encode("latin-1").hex(), **options)


@contextlib.contextmanager
def database(host="127.0.0.1", *, speaks_first=False):
    """A server that is no web server. `heard` holds what each client sent."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if speaks_first:
                self.request.sendall(b"welcome")
            while data := self.request.recv(99):
                server.heard.append(data)
                self.request.sendall(data.lower())

    with socketserver.ThreadingTCPServer((host, 0), Handler) as server:
        server.heard, server.port, server.daemon_threads = [], server.server_address[1], True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def secure_provider(folder, monkeypatch, *names, host="127.0.0.1"):
    """A provider with TLS, under an authority that the user's environment trusts."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host, *names).configure_cert(context)
    authority.cert_pem.write_to_path(folder / "company.pem")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(folder / "company.pem"))
    return contextlib.closing(Provider(host, context))


def messages(run):
    return [problem.message for problem in run.ledger.problems]
