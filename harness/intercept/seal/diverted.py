"""What the seal hands to the proxy."""

import socket
from collections.abc import Callable
from typing import NamedTuple


class Diverted(NamedTuple):
    """A child's connection that the seal has brought to us, and where it was bound."""

    sock: socket.socket
    host: str  # a name or an IP address. Empty, like `port`, where the kernel would not show it
    port: int
    server: str  # what a live call connects to. Empty: the URL's host, as through a company's proxy
    is_tls: bool
    on_settled: Callable[[bool], None]  # hears whether a request came, once the ledger knows of it
