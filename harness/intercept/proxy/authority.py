"""A throwaway certificate authority, which only a run's children trust. Its key never leaves memory."""

import os
import shutil
import ssl
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from harness.host.off_loop import off_loop

if TYPE_CHECKING:
    import trustme

# Each names all the authorities that some clients trust. Node's adds to its own.
_WHOLE_BUNDLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "HTTPLIB2_CA_CERTS",
)
_EXTRA_BUNDLES = ("NODE_EXTRA_CA_CERTS", "DENO_CERT")


class Authority:
    """It is made when a case first starts a child."""

    def __init__(self) -> None:
        self._bundles: dict[str, str] = {}  # by the file that each adds our certificate to
        self._contexts: dict[str, ssl.SSLContext] = {}
        self._lock = threading.RLock()
        self._removal: Callable[[], object] = lambda: None
        self.trusted_too: set[str] = set()  # the files that children were meant to trust

    @cached_property
    def _signer(self) -> "trustme.CA":
        import trustme

        return trustme.CA(organization_name="replay-harness, for one run")

    @cached_property
    def _folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="harness-trust-"))
        folder.chmod(0o755)  # a child may run as another user
        self._removal = weakref.finalize(self, _remove, folder, os.getpid())  # at exit, if never closed
        return folder

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return what makes a child trust us, beside all that it would have trusted."""
        with self._lock:
            given = {name: env.get(name, "") for name in (*_WHOLE_BUNDLES, *_EXTRA_BUNDLES)}
            given = {name: file for name, file in given.items() if file and Path(file).is_file()}
            self.trusted_too |= set(given.values()) - set(self._bundles.values())
            usual = next((given[name] for name in _WHOLE_BUNDLES[:3] if name in given), None) or _systems()
            bases = dict.fromkeys(_WHOLE_BUNDLES, usual) | dict.fromkeys(_EXTRA_BUNDLES, "") | given
            return {name: self._bundle(base) for name, base in bases.items()}

    def _bundle(self, base: str) -> str:
        if base in self._bundles.values():
            return base
        if base not in self._bundles:
            path = self._folder / f"{len(self._bundles)}.pem"
            path.write_bytes(self._signer.cert_pem.bytes() + (Path(base).read_bytes() if base else b""))
            self._bundles[base] = str(path)
        return self._bundles[base]

    @off_loop
    def posing_as(self, host: str) -> ssl.SSLContext:
        """Return a server's context with a certificate for a name or an IP address."""
        with self._lock:
            if host not in self._contexts:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.set_alpn_protocols(["http/1.1"])
                self._signer.issue_cert(host).configure_cert(context)
                self._contexts[host] = context
            return self._contexts[host]

    def close(self) -> None:
        """Delete the bundles."""
        self._removal()


def _systems() -> str:
    import certifi

    return ssl.get_default_verify_paths().cafile or certifi.where()


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and no fork of it
        shutil.rmtree(folder, ignore_errors=True)
