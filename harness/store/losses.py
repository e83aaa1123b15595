"""What another recorder left out of a request. A recording imported from it is found without that part."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Literal

from harness.models import Request
from harness.wire.json_body import parse_json

Loss = Literal["anthropic-beta", "anthropic-version", "key-order"]


def lossy_forms(request: Request) -> Iterator[tuple[set[Loss], Request]]:
    """Yield each way that a cassette may have kept this request, the most exact first."""
    headers: list[Loss] = ["anthropic-version", "anthropic-beta"]
    possible = [name for name in headers if name in request.headers]
    data = parse_json(request.body) if b'"properties"' in request.body else None
    if data is not None:
        possible.append("key-order")
    for count in range(1, len(possible) + 1):
        for lost in combinations(possible, count):
            kept = {name: value for name, value in request.headers.items() if name not in lost}
            body = json.dumps(data, sort_keys=True).encode() if "key-order" in lost else request.body
            yield set(lost), replace(request, headers=kept, body=body)
