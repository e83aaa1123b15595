"""The quick look at whether anything listens on a port."""

import socket
import subprocess
import sys

import pytest

from harness.host.listeners import is_surely_closed, sockets_listening_on
from harness.recording.traffic import own_servers

LISTENS_WHEN_TOLD = """
import socket
with socket.create_server(("127.0.0.1", int(input()))):
    print(flush=True)
    input()
"""


def test_a_port_is_closed_but_while_a_socket_listens():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        if not is_surely_closed(port):
            pytest.skip("This system does not list its sockets")
        server.listen()
        assert not is_surely_closed(port)
    assert is_surely_closed(port)


def test_a_strangers_server_is_sought_once_and_a_child_that_takes_its_port_is_seen(monkeypatch):
    searches, family_of = [], own_servers.family_of
    monkeypatch.setattr(own_servers, "family_of", lambda top: searches.append(top) or family_of(top))
    servers = own_servers.OwnServers()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", LISTENS_WHEN_TOLD], **pipes) as child:
        servers.spawns += 1
        with socket.create_server(("127.0.0.1", 0)) as stranger:
            port = stranger.getsockname()[1]
            if sockets_listening_on(port) is None:
                pytest.skip("This system does not list its sockets")
            assert not any(servers.has("127.0.0.1", port) for _ in range(3))
            assert len(searches) == 1
        print(port, file=child.stdin, flush=True)
        child.stdout.readline()
        assert servers.has("127.0.0.1", port)
