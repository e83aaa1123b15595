"""Where a connection is bound. It imports nothing of Linux's, since the proxy's tunnels use it too."""

from typing import NamedTuple


class Address(NamedTuple):
    """An IP address and a port. Both are empty when the kernel would not show them.

    A tunnel to another machine has the host's name in place of its IP address.
    """

    ip: str = ""
    port: int = 0

    @property
    def is_local(self) -> bool:
        return self.ip.startswith("127.") or self.ip in ("::1", "::", "0.0.0.0")

    @property
    def is_name_server(self) -> bool:
        return self.port == 53
