"""Calling GitHub's API."""

import json
import os
import urllib.request
from typing import Any


def api(method: str, path: str, data: object = None) -> Any:
    """Call the API for a path under this repository, and return its JSON."""
    url = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}"
    request = urllib.request.Request(url, method=method, headers={"Content-Type": "application/json"})
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['GITHUB_TOKEN']}")
    if data is not None:
        request.data = json.dumps(data).encode()
    with urllib.request.urlopen(request, timeout=30) as reply:
        return json.load(reply)
