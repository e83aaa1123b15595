"""Opens a recording of format 1. Its file is named by the loose key, and holds its whole request."""

import re
from typing import Literal

from pydantic import Field

from harness.store.format import Recording, Stored, StoredRequest, Take
from harness.store.losses import Loss
from harness.store.parts import inline

_MARKER = re.compile(rb'"harness_recording"\s*:\s*1\b')


class _Recording(Stored):
    harness_recording: Literal[1]
    request: StoredRequest
    credentials: list[str] = Field(default_factory=list)
    lost: list[Loss] = Field(default_factory=list)
    takes: list[Take] = Field(min_length=1)


def parse(content: bytes) -> Recording | None:
    """Return a file of format 1 as today's recording, or None for any other. Raises `ValueError`."""
    if not _MARKER.search(content, 0, 100):
        return None
    old = _Recording.model_validate_json(content)
    request = inline(old.request.model_dump(exclude_defaults=True))
    return Recording(harness_recording=2, lost=old.lost, takes=old.takes, request=request)
