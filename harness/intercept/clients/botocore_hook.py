"""boto3's requests pass through http.client. This looks after its credentials and its clock.

Fetching credentials (a role, SSO, instance metadata) is never recorded, and replay does without it.
"""

import functools
import time
from datetime import UTC, datetime
from types import ModuleType
from typing import Any

from harness.host.clock import real_time
from harness.host.sending import is_sending, sending
from harness.recording.recorder import Recorder
from harness.rewrite.secrets.credentials import PLACEHOLDER

_ON_THIS_MACHINE = ("env", "shared-credentials-file", "config-file")


def patch_signer(auth: ModuleType, recorder: Recorder) -> list[tuple[Any, str, Any]]:
    """Return the attributes to set on botocore's signer.

    AWS refuses a signature that is dated by a suite's stopped clock.
    """

    def real_now(remove_tzinfo: bool = True) -> datetime:
        now = datetime.fromtimestamp(real_time(), UTC)
        return now.replace(tzinfo=None) if remove_tzinfo else now

    return [(auth, "get_current_datetime", real_now)] if recorder.live else []


def patch_credentials(credentials: ModuleType, recorder: Recorder) -> list[tuple[Any, str, Any]]:
    """Return the attributes to set on botocore's credentials."""
    resolver, refreshable = credentials.CredentialResolver, credentials.RefreshableCredentials
    load, remaining = resolver.load_credentials, refreshable._seconds_remaining

    def really_remaining(held: Any) -> Any:
        return remaining(held) + time.time() - real_time()

    @functools.wraps(load)
    def load_in_replay(chain: Any) -> Any:
        if is_sending() or recorder.scope() is None:
            return load(chain)
        local = resolver([provider for provider in chain.providers if provider.METHOD in _ON_THIS_MACHINE])
        made_up = credentials.Credentials(PLACEHOLDER, PLACEHOLDER)
        return load(local) or _MadeUpInCases(recorder, made_up, functools.partial(load, chain))

    if not recorder.live:
        return [(resolver, "load_credentials", load_in_replay)]
    return [
        (resolver, "load_credentials", sending()(load)),
        (refreshable, "_refresh", sending()(refreshable._refresh)),
        (refreshable, "_seconds_remaining", really_remaining),
    ]


class _MadeUpInCases:
    """A client keeps its credentials, and an unmarked test that shares it must still get the real ones."""

    def __init__(self, recorder: Recorder, made_up: Any, load: Any) -> None:
        self._recorder, self._made_up, self._load = recorder, made_up, functools.cache(load)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        in_case = self._recorder.scope() is not None
        return getattr(self._made_up if in_case else self._load() or self._made_up, name)
