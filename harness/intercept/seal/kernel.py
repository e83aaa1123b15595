"""Linux's seccomp notifications for `connect`, as seccomp_unotify(2) describes them."""

import ctypes
import errno
import fcntl
import os
import socket
import struct
from typing import NamedTuple

# By machine: its AUDIT_ARCH, and the numbers of `connect` and `seccomp`.
MACHINES = {"x86_64": (0xC000003E, 42, 317), "aarch64": (0xC00000B7, 203, 277)}
OLDEST_KERNEL = (5, 9)  # the first with SECCOMP_IOCTL_NOTIF_ADDFD

_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_SET_NO_NEW_PRIVS, _SET_PTRACER = 38, 0x59616D61
_SET_MODE_FILTER, _SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE = 1, 4, 8, 32
_LOAD, _JUMP_IF_EQUAL, _RETURN, _ALLOW, _NOTIFY = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FC00000
_RECEIVE, _SEND, _ADD_FD = 0xC0502100, 0xC0182101, 0x40182103
_CONTINUE, _SET_FD = 1, 1
_NOTIFICATION = struct.Struct("=QI4x16xi4xQI28x")

_libc = ctypes.CDLL(None, use_errno=True)


class Held(NamedTuple):
    """A call of `connect` that waits for an answer."""

    id: int
    thread: int
    fd: int
    pointer: int  # to its address, in the caller's memory
    size: int


def _call(function: str, *arguments: int) -> int:
    result: int = getattr(_libc, function)(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result


def install_filter() -> int:
    """Hold each `connect` of the calling thread and of all that it starts, for good. Return the listener."""
    arch, connect, seccomp = MACHINES[os.uname().machine]
    steps = [
        (_LOAD, 0, 0, 4),
        (_JUMP_IF_EQUAL, 0, 3, arch),
        (_LOAD, 0, 0, 0),
        (_JUMP_IF_EQUAL, 0, 1, connect),
        (_RETURN, 0, 0, _NOTIFY),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    flags, is_restricted = _SPEC_ALLOW | _NEW_LISTENER | _WAIT_KILLABLE, False
    while True:
        try:
            return _call("syscall", seccomp, _SET_MODE_FILTER, flags, ctypes.addressof(program))
        except OSError as error:
            if error.errno == errno.EINVAL and flags & _WAIT_KILLABLE:  # before Linux 5.19
                flags &= ~_WAIT_KILLABLE
            elif error.errno == errno.EACCES and not is_restricted:  # only now, since it stops `sudo`
                is_restricted = not _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            else:
                raise


def allow_reading_by(pid: int) -> None:
    """Let a process read this one's memory. Yama, where it is on, allows that only to ancestors."""
    _libc.prctl(*map(ctypes.c_long, (_SET_PTRACER, pid, 0, 0, 0)))


def receive(listener: int) -> Held:
    """Return the next call that is held."""
    return Held(*_NOTIFICATION.unpack(fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size))))


def let_go(listener: int, held: Held) -> None:
    """Let the kernel make the connection that was asked for."""
    fcntl.ioctl(listener, _SEND, struct.pack("=QqiI", held.id, 0, 0, _CONTINUE))


def answer(listener: int, held: Held, error: int) -> None:
    """End the call with this error number, or with 0 for success. The kernel does nothing."""
    fcntl.ioctl(listener, _SEND, struct.pack("=QqiI", held.id, 0, -error, 0))


def put_socket(listener: int, held: Held, sock: socket.socket, flags: int) -> None:
    """Put a socket in place of the caller's, which had these flags."""
    sock.setblocking(not flags & os.O_NONBLOCK)
    request = struct.pack("=QIIII", held.id, _SET_FD, sock.fileno(), held.fd, flags & os.O_CLOEXEC)
    fcntl.ioctl(listener, _ADD_FD, request)


def borrow_socket(pid: int, fd: int) -> int | None:
    """Return a copy of another process's descriptor, or None where that is forbidden, as in Docker."""
    try:
        process = _call("syscall", _PIDFD_OPEN, pid, 0)
        try:
            return _call("syscall", _PIDFD_GETFD, process, fd, 0)
        finally:
            os.close(process)
    except OSError:
        return None
