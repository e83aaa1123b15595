"""What /proc shows of the thread whose `connect` is held. Each function raises `OSError` where it may not."""

import contextlib
import os
import socket

from harness.intercept.seal.address import Address
from harness.intercept.seal.kernel import Held

_KINDS = {b"TCP": socket.SOCK_STREAM, b"MPTCP": socket.SOCK_STREAM, b"UDP": socket.SOCK_DGRAM}
_MAPPED = bytes(10) + b"\xff\xff"


def address_of(held: Held) -> Address | None:
    """Return where the call connects to, or None if that is no Internet address."""
    memory = os.open(f"/proc/{held.thread}/mem", os.O_RDONLY)
    try:
        raw = os.pread(memory, min(held.size, 24), held.pointer).ljust(24, b"\0")
    finally:
        os.close(memory)
    family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4], "big")
    if family == socket.AF_INET6 and not raw.startswith(_MAPPED, 8):
        return Address(socket.inet_ntop(family, raw[8:]), port)
    if family in (socket.AF_INET, socket.AF_INET6):
        return Address(socket.inet_ntoa(raw[4:8] if family == socket.AF_INET else raw[20:]), port)
    return None


def protocol_of(held: Held) -> tuple[socket.AddressFamily, socket.SocketKind] | None:
    """Return the socket's family and type, or None if it is no way into our network."""
    name = os.getxattr(f"/proc/{held.thread}/fd/{held.fd}", "system.sockprotoname").rstrip(b"\0")
    kind = _KINDS.get(name.removesuffix(b"v6"))
    if kind is None or os.readlink(f"/proc/{held.thread}/ns/net") != os.readlink("/proc/self/ns/net"):
        return None
    return socket.AF_INET6 if name.endswith(b"v6") else socket.AF_INET, kind


def inode_of(held: Held) -> int:
    """Return the number that tells the socket from all others."""
    return os.stat(f"/proc/{held.thread}/fd/{held.fd}").st_ino


def flags_of(held: Held) -> int:
    """Return the socket's flags, as `open` takes them."""
    return int(_field(f"{held.thread}/fdinfo/{held.fd}", b"flags"), 8)


def process_of(thread: int) -> int:
    """Return the process that a thread belongs to."""
    return int(_field(f"{thread}/status", b"Tgid"))


def parent_of(pid: int) -> int:
    """Return a process's parent, or 0."""
    return int(_field(f"{pid}/status", b"PPid"))


def name_of(pid: int) -> str:
    """Return the name of a process's program."""
    return _field(f"{pid}/status", b"Name").decode(errors="replace")


def was_given(pid: int, variable: str) -> bool:
    """Return whether a process started with a variable, given as the start of its `NAME=value`."""
    with contextlib.suppress(PermissionError), open(f"/proc/{pid}/environ", "rb") as file:
        return any(each.startswith(os.fsencode(variable)) for each in file.read().split(b"\0"))
    return False


def own_filters() -> int:
    """Return how many seccomp filters the calling thread is under."""
    return int(_field("thread-self/status", b"Seccomp_filters"))


def _field(file: str, name: bytes) -> bytes:
    with open(f"/proc/{file}", "rb") as lines:
        return next((line.partition(b":")[2].strip() for line in lines if line.startswith(name + b":")), b"0")
