"""Google's requests pass through other hooks. This looks after google-auth's credentials and its clock.

Finding and refreshing credentials is never recorded, and replay does without both.
"""

import functools
import importlib
import os
from datetime import UTC, datetime
from types import ModuleType
from typing import Any

from harness.host.clock import real_time
from harness.host.sending import is_sending, sending
from harness.recording.recorder import Recorder
from harness.rewrite.secrets.credentials import PLACEHOLDER

# If the app takes its project from the credentials, this stands in the URL, and so in the miss.
NO_PROJECT = "set-GOOGLE_CLOUD_PROJECT-to-replay"


def patch_default(auth: ModuleType, recorder: Recorder) -> list[tuple[Any, str, Any]]:
    """Return the attributes to set on `google.auth`."""
    helpers = importlib.import_module("google.auth._helpers")
    default, utcnow = auth.default, helpers.utcnow

    def real_now() -> Any:
        """Google refuses an assertion that is dated by a suite's stopped clock."""
        return datetime.fromtimestamp(real_time(), UTC).replace(tzinfo=None) if is_sending() else utcnow()

    @functools.wraps(default)
    def default_in_replay(*arguments: Any, **options: Any) -> Any:
        if is_sending() or recorder.scope() is None:
            return default(*arguments, **options)

        def real_token(request: Any, scopes: Any) -> Any:
            """A client keeps its credentials, and an unmarked test that shares it must get the real ones."""
            real, _ = default(*arguments, **options)
            real.refresh(request)
            return real.token, real.expiry

        # The machine's own are not read, so that the proof on the recording machine sees what CI will.
        made_up = importlib.import_module("google.oauth2.credentials").Credentials(
            None, refresh_handler=real_token
        )
        return made_up, os.environ.get("GOOGLE_CLOUD_PROJECT") or os.environ.get(
            "GCLOUD_PROJECT"
        ) or NO_PROJECT

    if recorder.live:
        return [(auth, "default", sending()(default)), (helpers, "utcnow", real_now)]
    return [(auth, "default", default_in_replay)]


def patch_refresh(module: ModuleType, recorder: Recorder) -> list[tuple[Any, str, Any]]:
    """Return the attributes to set on a module's kinds of credentials."""
    kinds = {
        kind
        for name, kind in vars(module).items()
        if isinstance(kind, type) and kind.__module__ == module.__name__ and name != "AnonymousCredentials"
    }
    refreshes = {kind: vars(kind)["refresh"] for kind in kinds if "refresh" in vars(kind)}
    return [
        (kind, "refresh", sending()(refresh) if recorder.live else _made_up_in_cases(refresh, recorder))
        for kind, refresh in refreshes.items()
    ]


def _made_up_in_cases(refresh: Any, recorder: Recorder) -> Any:
    @functools.wraps(refresh)
    def refresh_in_replay(credentials: Any, request: Any) -> Any:
        if is_sending() or (scope := recorder.scope()) is None:
            return refresh(credentials, request)
        for name, value in (("token", PLACEHOLDER), ("expiry", None)):
            scope.at_close.callback(setattr, credentials, name, getattr(credentials, name))
            setattr(credentials, name, value)
        return None

    return refresh_in_replay
