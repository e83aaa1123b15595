"""Putting the hooks in place for a process, and taking them out again."""

import contextlib
import functools
import inspect
import pkgutil
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

import wrapt

from harness.host.patches import Patches
from harness.intercept.network.guard import Guard
from harness.intercept.proxy.children import Children
from harness.recording import effects
from harness.recording.control import sleeps
from harness.recording.problem import Problem
from harness.recording.recorder import Recorder

if TYPE_CHECKING:
    from harness.intercept.seal.process import Seal

# The modules whose credentials have a `refresh` that sends, in one version of google-auth or another.
_GOOGLE_CREDENTIALS = (
    "google.auth.compute_engine.credentials",
    "google.auth.credentials",
    "google.auth.downscoped",
    "google.auth.external_account",
    "google.auth.external_account_authorized_user",
    "google.auth.identity_pool",
    "google.auth.impersonated_credentials",
    "google.oauth2.credentials",
    "google.oauth2.gdch_credentials",
    "google.oauth2.service_account",
)
# A module of a client, and the function under `clients` that gives the attributes to set on it.
_CLIENTS = {
    "httpx": "httpx_hook:patch",
    "httpx2": "httpx_hook:patch",
    "httpcore": "httpcore_hook:patch",
    "httpcore2": "httpcore_hook:patch",
    "http.client": "http_client.hook:patch",
    "urllib3.connection": "http_client.hook:patch",
    "urllib3.connectionpool": "http_client.hook:patch_pool",
    "httplib2": "http_client.hook:patch",
    "aiohttp.client": "aiohttp_hook:patch",
    "websockets.asyncio.client": "websockets_hook:patch",
    "websockets.sync.client": "websockets_hook:patch",
    "lm15.transports": "lm15_hook:patch",
    "dspy._vendor.lm15.transports": "lm15_hook:patch",
    "dspy.clients.cache": "dspy_hook:patch",
    "botocore.auth": "botocore_hook:patch_signer",
    "botocore.crt.auth": "botocore_hook:patch_signer",
    "botocore.credentials": "botocore_hook:patch_credentials",
    "vcr.patch": "vcr_hook:patch",
    "google.auth": "google_auth_hook:patch_default",
    **dict.fromkeys(_GOOGLE_CREDENTIALS, "google_auth_hook:patch_refresh"),
}
_HOOK_MODULES = (__name__, "harness.intercept.clients.")


class ClientHook:
    """All of one client's patches. If any does not fit, all go, and the socket guard stops its calls."""

    def __init__(self, package: str, recorder: Recorder) -> None:
        self._package, self._recorder = package, recorder
        self._patches = Patches()
        self._closed = False

    def install(self, module: ModuleType, patch: str) -> None:
        """Patch one of the client's modules. This runs inside the app's import, so it never raises."""
        if self._closed:
            return
        try:
            changes = pkgutil.resolve_name(f"harness.intercept.clients.{patch}")(module, self._recorder)
            self._patches.set(
                (owner, name, self._watched(new, getattr(owner, name, None))) for owner, name, new in changes
            )
        except Exception as error:
            self._give_up(error)

    def close(self) -> None:
        """Take the client's patches out for good."""
        self._closed = True
        self._patches.close()

    def _give_up(self, error: Exception) -> str:
        self.close()
        version = getattr(sys.modules.get(self._package), "__version__", None)
        client = f"{self._package} ({version})" if version else self._package
        reason = self._recorder.cassettes.scrubber.text(f"{type(error).__name__}: {error}")
        return self._recorder.unhooked.setdefault(
            self._package,
            f"This version of {client} could not be hooked, so its calls cannot be recorded [{reason}]. "
            "Install another version of it, or a newer replay-harness.",
        )

    def _watched(self, new: Callable[..., Any], old: Any) -> Callable[..., Any]:
        """Some changes show only during a call, as an error of ours that the app could swallow."""

        @functools.wraps(new)
        def call(*arguments: Any, **options: Any) -> Any:
            try:
                return new(*arguments, **options)
            except (AttributeError, ImportError, TypeError) as error:
                if not self._drop_if_misfit(error):
                    raise
            return old(*arguments, **options)

        @functools.wraps(new)
        async def call_async(*arguments: Any, **options: Any) -> Any:
            try:
                return await new(*arguments, **options)
            except (AttributeError, ImportError, TypeError) as error:
                if not self._drop_if_misfit(error):
                    raise
            return await old(*arguments, **options)

        return call_async if inspect.iscoroutinefunction(new) else call

    def _drop_if_misfit(self, error: Exception) -> bool:
        """Give up if the hook itself raised, and return whether the call can be made without it.

        A case ends here instead, since its request may be half sent.
        """
        modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
        if not modules[-1].startswith(_HOOK_MODULES):
            return False
        if isinstance(error, TypeError) and modules[-2:-1] == [__name__]:  # the app's arguments, passed on
            return False
        if scope := self._recorder.scope():
            self._recorder.refuse(scope, Problem(kind="blocked", message=self._give_up(error)))
        if all(module.startswith(_HOOK_MODULES) for module in modules):  # the client has sent nothing
            self._give_up(error)
            return True
        return False


def _patch_while_open(
    patcher: Callable[[], Callable[[str, ModuleType], None] | None], name: str, module: ModuleType
) -> None:
    patch_client = patcher()
    if patch_client:
        patch_client(name, module)


@contextlib.contextmanager
def hooked(recorder: Recorder, seal: "Seal | None" = None) -> Iterator[None]:
    """No client is imported for this: each is patched when the app imports it."""
    guard = Guard(recorder, seal.vouch) if seal else Guard(recorder)
    clients = {name.partition(".")[0]: ClientHook(name.partition(".")[0], recorder) for name in _CLIENTS}
    seen: set[object] = set()

    def patch_client(name: str, module: ModuleType) -> None:
        # httpx may be an alias of httpx2.
        if (identity := vars(module).get("HTTPTransport", module)) not in seen:
            seen.add(identity)
            clients[name.partition(".")[0]].install(module, _CLIENTS[name])

    # wrapt keeps a hook until its module is imported, which may be never. It must not keep the session too.
    patcher = weakref.ref(patch_client)
    with Patches() as patches:
        patches.enter_context(guard.auditing())
        patches.set(guard.patches())
        patches.set(recorder.traffic.own_servers.patches())
        patches.set(effects.patches())
        patches.set(sleeps.patches())
        for client in clients.values():
            patches.callback(client.close)
        for name in _CLIENTS:
            wrapt.register_post_import_hook(functools.partial(_patch_while_open, patcher, name), name)
        children = patches.enter_context(
            contextlib.closing(Children(recorder, seal.outside if seal else None))
        )
        patches.set(children.patches())
        if seal:
            from harness.intercept.seal.gatekeeper import Gatekeeper  # it loads only on Linux

            patches.enter_context(Gatekeeper(recorder, seal, children).on_duty())
        patches.enter_context(recorder.forks.listening())
        yield
