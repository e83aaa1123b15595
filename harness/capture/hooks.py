"""Putting the hooks in place for a process, and taking them out again."""

import contextlib
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

import wrapt

from harness.capture import httpx_hook
from harness.capture.guard import Guard
from harness.capture.recorder import Recorder

_ABSENT = object()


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

        patches.callback(setattr, guard, "enabled", False)
        patches.set(guard.install())
        for name in ("httpx", "httpx2"):
            wrapt.register_post_import_hook(patch_httpx, name)
        recorder.stopper.install()
        recorder.ownership.listen_to_forks()
        patches.callback(recorder.ownership.close)
        yield
