"""How a tool's state stands in its request: as digests, and not at all where the recording is from before."""

import json
from dataclasses import replace
from itertools import chain
from typing import Any

from harness.intercept.tools import wire
from harness.intercept.tools.state import STATE_FIELDS
from harness.models import Request
from harness.recording.scope import Scope
from harness.rewrite.secrets.private import digest
from harness.store.lookup import recordings_for, siblings_of
from harness.wire.json_body import parse_json

_LARGEST_FIELD = 2000  # characters of JSON. A larger one is stored as one digest


def without_state(request: Request) -> Request | None:
    """Return a tool's request without its state, as older recordings have it. None: it has no state."""
    data = parse_json(request.body) if request.url.startswith(wire.PYTHON) else None
    if not isinstance(data, dict) or data.keys().isdisjoint(STATE_FIELDS):
        return None
    rest = {name: value for name, value in data.items() if name not in STATE_FIELDS}
    return replace(request, body=wire.encoded(rest))


def with_state(scope: Scope, request: Request, state: dict[str, Any]) -> Request:
    """Return a tool's request with its state, in which each text is a digest.

    A field may hold a secret under any name. Only text that will be rewritten anyway, such as a known
    credential or a path, is left for that, since it differs between machines.
    """
    scope.store.cassettes.scrubber.read_environment()
    state = {
        holder: {name: _shortened(scope, value) for name, value in fields.items()}
        for holder, fields in state.items()
    }
    stored = scope.mapping.identify(replace(request, body=wire.encoded(state)), scope.owner).request
    hidden = _with_digests(state, parse_json(stored.body))
    return replace(request, body=wire.encoded(json.loads(request.body) | hidden))


def _shortened(scope: Scope, value: Any) -> Any:
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    if len(text) <= _LARGEST_FIELD:
        return value
    return digest(scope.store.cassettes.scrubber.text(scope.mapping.shown(text)))


def _with_digests(value: Any, stored: Any) -> Any:
    if isinstance(value, str):
        return digest(value) if value == stored else value
    if isinstance(value, list) and isinstance(stored, list):
        return list(map(_with_digests, value, stored))
    if isinstance(value, dict) and isinstance(stored, dict):
        pairs = zip(value.items(), stored.values(), strict=False)
        return {name: _with_digests(item, other) for (name, item), other in pairs}
    return value


def is_recorded(scope: Scope, request: Request) -> bool:
    """Return whether the case, or another variant of it, has a recording of a request."""
    store, owner = scope.store, scope.owner
    asked = scope.mapping.identify(request, owner)
    return any(chain(recordings_for(store, asked, owner), siblings_of(store, asked, owner)))
