"""Opens a recording of format 1. Its file is named by the loose key, and holds its whole request."""

import re
from typing import Literal

from pydantic import Field

from harness.store.format import Recording, Stored, StoredRequest, Take, as_written
from harness.store.losses import Loss
from harness.store.parts import inline
from harness.wire.json_body import parse_json

_MARKER = re.compile(rb'"harness_recording"\s*:\s*(\d+)')


class _Recording(Stored):
    harness_recording: Literal[1]
    request: StoredRequest
    credentials: list[str] = Field(default_factory=list)
    lost: list[Loss] = Field(default_factory=list)
    takes: list[Take] = Field(min_length=1)


def parse(content: bytes, *, with_request: bool) -> Recording | None:
    """Return a file of format 1 as today's recording, or None for any other. Raises `ValueError`."""
    if not _is_format_1(content):
        return None
    old = _Recording.model_validate_json(as_written(content, with_request=with_request))
    request = inline(old.request.model_dump(exclude_defaults=True))
    return Recording(harness_recording=2, lost=list(old.lost), takes=old.takes, request=request)


def _is_format_1(content: bytes) -> bool:
    if marker := _MARKER.search(content, 0, 100):
        return marker[1] == b"1"
    fields = parse_json(content)  # a formatter has moved it
    return isinstance(fields, dict) and fields.get("harness_recording") == 1
