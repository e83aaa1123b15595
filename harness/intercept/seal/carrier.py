"""Carries a diverted connection on to the server that it was meant for."""

import _thread
import contextlib
import contextvars
import socket
from collections.abc import Iterator

from harness.intercept.seal.address import Address
from harness.intercept.seal.greeting import greeting_of, read_greeting, readable

_CONNECT_SECONDS = 30
_SILENCE_SECONDS = 0.1  # a web client speaks at once, so its server need hear nothing of us
_READ_BYTES = 2**18
_LISTEN = b"0A"
_speaking_first: set[Address] = set()


def listeners(port: int) -> Iterator[str]:
    """Yield each address of this machine at which something listens on a port."""
    for file, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{file}", "rb") as table:
            next(table)
            for _, local, _, state, *_ in map(bytes.split, table):
                if state != _LISTEN:  # they come first
                    break
                if int(local[-4:], 16) == port:
                    words = (bytes.fromhex(local[at : at + 8].decode()) for at in range(0, len(local) - 5, 8))
                    yield socket.inet_ntop(family, b"".join(word[::-1] for word in words))


def require_listener(address: Address) -> None:
    """Raise what a connection to this machine would, without troubling a server that is there."""
    fitting = (address.ip, "::") if ":" in address.ip else (address.ip, "::", "0.0.0.0")
    if not any(ip in fitting for ip in listeners(address.port)):
        connect(address).close()  # a firewall's rule may lead somewhere all the same


def _socket_for(address: Address) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in address.ip else socket.AF_INET)


def connect(address: Address) -> socket.socket:
    """Return a connection to an address."""
    with contextlib.ExitStack() as on_error:
        sock = on_error.enter_context(_socket_for(address))
        sock.settimeout(_CONNECT_SECONDS)
        sock.connect(address)
        on_error.pop_all()
    return sock


def database_for(client: socket.socket, address: Address) -> socket.socket | None:
    """Return a connection to a server of this machine, or None if its client speaks a protocol of the web.

    A silent client may be waiting for the server, as MySQL's does, so what that says is passed on meanwhile.
    """
    if address not in _speaking_first and readable([client], _SILENCE_SECONDS):
        return connect(address) if greeting_of(client, None).kind in ("other", "nothing") else None
    with _socket_for(address) as server:
        server.setblocking(False)
        server.connect_ex(address)
        while client not in readable([client, server], None):
            if not (said := server.recv(_READ_BYTES)):
                return server.dup()
            _speaking_first.add(address)
            client.sendall(said)
        # A gRPC server speaks first too, so it is still the client's bytes that decide.
        return server.dup() if greeting_of(client, None).kind in ("other", "nothing") else None


def carry(client: socket.socket, server: socket.socket, *, until_post: bool = False) -> bool:
    """Pass bytes both ways until both sides have finished, and close the server's.

    With `until_post`, stop before any later request that is a POST, and return whether one came.
    """
    is_handed_back = False

    def pour_back() -> None:
        how = _pour(server, client, until_post=False)
        with contextlib.suppress(OSError):
            if how is not None and not is_handed_back:
                client.shutdown(how)
        busy.release()

    with server:
        for sock in (client, server):
            sock.setblocking(True)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (busy := _thread.allocate_lock()).acquire()
        _thread.start_new_thread(contextvars.copy_context().run, (pour_back,))  # it is ours too
        how = _pour(client, server, until_post=until_post)
        is_handed_back = how is None
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_RDWR if how is None else how)
        busy.acquire()
    return is_handed_back


def _pour(source: socket.socket, sink: socket.socket, *, until_post: bool) -> int | None:
    """Return how the sink is to be shut down, or None on coming to a POST."""
    with contextlib.suppress(OSError):
        while data := source.recv(_READ_BYTES):
            sink.sendall(data)
            if until_post and read_greeting(source.recv(_READ_BYTES, socket.MSG_PEEK)).method == "POST":
                return None
        return socket.SHUT_WR  # the other way may go on
    return socket.SHUT_RDWR
