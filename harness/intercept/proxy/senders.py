"""The clients through which the proxy sends a child's live calls. Replay makes none."""

import contextlib
import ssl
from functools import cached_property

import httpx

from harness.host.off_loop import off_loop
from harness.intercept.proxy.authority import Authority


class Senders:
    """They trust what the child would have."""

    def __init__(self, authority: Authority) -> None:
        self._authority = authority
        self._clients: dict[str, httpx.AsyncClient] = {}
        self._loaded: set[str] = set()

    @cached_property
    def _trusted(self) -> ssl.SSLContext:
        trusted = httpx.create_ssl_context()
        trusted.load_default_certs()  # the child may rely on an authority that only the system knows
        return trusted

    @off_loop
    def _client(self, name: str) -> httpx.AsyncClient:
        """A pool for each name, since a connection is verified only for the one that opened it."""
        for file in self._authority.trusted_too - self._loaded:
            self._loaded.add(file)
            with contextlib.suppress(OSError):  # the child would have got nothing from it either
                self._trusted.load_verify_locations(file)
        if name not in self._clients:
            limits = httpx.Limits(max_connections=None)
            self._clients[name] = httpx.AsyncClient(verify=self._trusted, limits=limits, trust_env=not name)
        return self._clients[name]

    async def send(self, request: httpx.Request, server: str) -> httpx.Response:
        """Send a request to a server or, with none, to its URL's host through the environment's proxy."""
        client = self._client(request.url.host if server else "")
        if server:
            request.extensions = {**request.extensions, "sni_hostname": request.url.host}
            request.url = request.url.copy_with(host=server)
        try:
            return await client.send(request, stream=True)
        except httpx.ConnectError as error:
            if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise
            fix = "harness checks the certificate in the child's place: name its authority in SSL_CERT_FILE"
            raise httpx.ConnectError(f"{error}. {fix}") from None

    async def close(self) -> None:
        """Close their connections."""
        for client in self._clients.values():
            await client.aclose()
