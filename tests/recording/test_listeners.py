"""The quick look at whether anything listens on a port."""

import socket

import pytest

from harness.host.listeners import is_surely_closed


def test_a_port_is_closed_but_while_a_socket_listens():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        if not is_surely_closed(port):
            pytest.skip("This system does not list its sockets")
        server.listen()
        assert not is_surely_closed(port)
    assert is_surely_closed(port)
