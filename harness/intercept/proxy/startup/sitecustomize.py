"""Loaded first by each Python child of a run that has no seal, to bring its connections to the proxy.

aiohttp, urllib3, http.client and any client with `trust_env=False` ignore the proxy variables. The child may
be any Python 3, with nothing of ours installed. tunnels.py is the other side.
"""

import errno
import os
import socket
import sys

_PROXY_PORT = int(os.environ.get("HARNESS_PROXY_PORT") or 0)
_MADE_UP = "192.88.99."  # the network from which the seal answers lookups
_connect, _getaddrinfo = socket.socket.connect, socket.getaddrinfo
_connect_ex, _socket = socket.socket.connect_ex, socket.socket
_names = {}  # the host that each IP address was looked up for
_made_up = {}  # the address of each host that could not be looked up


def _look_up(host, port, family=0, type=0, proto=0, flags=0):
    """Remember the name. With no network, make an address up, so that the child goes on to connect."""
    name = host.decode() if isinstance(host, bytes) else host
    try:
        found = _getaddrinfo(host, port, family, type, proto, flags)
    except socket.gaierror:
        if not name or not port or flags & (socket.AI_NUMERICHOST | socket.AI_PASSIVE):
            raise
        ip = _made_up.setdefault(name, _MADE_UP + str(len(_made_up) % 254 + 1))
        found = _getaddrinfo(ip, port, family, type, proto, flags)
    for each in found:
        ip = each[4][0]
        is_loopback = ip == "::1" or str(ip).startswith("127.")
        if name and (name == "localhost" or not is_loopback):  # any other name would hide that it is local
            _names[ip] = name
    return found


def _ask_for_port(host, port):
    """Return a port that stands for the address, or 0 if the child is to go there itself."""
    address = ("[%s]:%d" if ":" in host else "%s:%d") % (host, port)
    question = "CONNECT %s HTTP/1.1\r\nhost: %s\r\nharness-port-for: python\r\n\r\n" % (address, address)
    with _socket() as proxy:
        proxy.settimeout(None)
        _connect(proxy, ("127.0.0.1", _PROXY_PORT))
        with proxy.makefile("rwb") as stream:
            stream.write(question.encode())
            stream.flush()
            reply = stream.read()
    if not reply.isdigit():
        raise ConnectionRefusedError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
    return int(reply)


def _diverted(sock, address):
    """Return where a socket is to connect, in place of an address."""
    is_tcp = sock.family in (socket.AF_INET, socket.AF_INET6) and sock.type == socket.SOCK_STREAM
    if not is_tcp or not isinstance(address, tuple) or address[1] in (0, _PROXY_PORT):
        return address
    host = os.fsdecode(address[0]) or "127.0.0.1"
    port = _ask_for_port(_names.get(host, host), address[1])
    if not port:
        if host.startswith(_MADE_UP):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return address
    if sock.family == socket.AF_INET:
        return "127.0.0.1", port
    sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    return "::ffff:127.0.0.1", port


def _connect_diverted(sock, address):
    return _connect(sock, _diverted(sock, address))


def _connect_ex_diverted(sock, address):
    try:
        return _connect_ex(sock, _diverted(sock, address))
    except ConnectionError as error:
        return error.errno


def _load_the_childs_own():
    """Leave `sys.path` as it would have been, and import the `sitecustomize` that this one hides."""
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    ours = sys.modules.pop(__name__)
    try:
        import sitecustomize  # noqa: F401
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    if _PROXY_PORT:
        socket.getaddrinfo = _look_up
        socket.socket.connect = _connect_diverted
        socket.socket.connect_ex = _connect_ex_diverted
    _load_the_childs_own()
