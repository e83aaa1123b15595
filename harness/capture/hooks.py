"""Putting the hooks in place for a process, and taking them out again."""

import contextlib
import pkgutil
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

import wrapt

from harness.capture import httpx_hook
from harness.capture.children import Children
from harness.capture.guard import Guard
from harness.capture.recorder import Recorder

_ABSENT = object()
# A module of a client, and the function in `clients` that gives the attributes to set on it.
_CLIENTS = {
    "http.client": "http_client_hook:patch",
    "urllib3.connection": "http_client_hook:patch",
    "httplib2": "http_client_hook:patch",
    "aiohttp.client": "aiohttp_hook:patch",
    "botocore.auth": "botocore_hook:patch_signer",
    "botocore.crt.auth": "botocore_hook:patch_signer",
    "botocore.credentials": "botocore_hook:patch_credentials",
}


class Patches(contextlib.ExitStack):
    """Undone in reverse when the stack closes."""

    def set(self, changes: Iterable[tuple[Any, str, Any]]) -> None:
        for owner, name, value in changes:
            old = vars(owner).get(name, _ABSENT)
            setattr(owner, name, value)
            self.callback(delattr, owner, name) if old is _ABSENT else self.callback(
                setattr, owner, name, old
            )


@contextlib.contextmanager
def hooked(recorder: Recorder) -> Iterator[None]:
    """No client is imported for this: each is patched when the app imports it."""
    guard = Guard(recorder)
    patched: set[type] = set()
    with Patches() as patches:

        def patch_httpx(httpx: ModuleType) -> None:
            if guard.enabled and httpx.HTTPTransport not in patched:  # one may be an alias of the other
                patched.add(httpx.HTTPTransport)
                patches.set(httpx_hook.patch(httpx, recorder))

        def patch_client(module: ModuleType) -> None:
            if guard.enabled:
                patch = pkgutil.resolve_name(f"harness.capture.clients.{_CLIENTS[module.__name__]}")
                patches.set(patch(module, recorder))

        patches.callback(setattr, guard, "enabled", False)
        patches.set(guard.install())
        for name in ("httpx", "httpx2"):
            wrapt.register_post_import_hook(patch_httpx, name)
        for name in _CLIENTS:
            wrapt.register_post_import_hook(patch_client, name)
        patches.set((children := Children(recorder)).patches())
        patches.callback(children.proxy.close)
        recorder.stopper.install()
        recorder.ownership.listen_to_forks()
        patches.callback(recorder.ownership.close)
        yield
