"""The cookies that a reply sets, and that a request sends back."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from urllib.parse import unquote

from harness.models import Headers, Response, header_lines

_EXPIRES = re.compile(r";\s*expires\s*=([^;]*)", re.IGNORECASE)


def cookies_in(response: Response) -> Iterator[tuple[str, str]]:
    """Yield the name and the value of each cookie that a reply sets."""
    for header, line in header_lines(response.headers):
        if header.lower() == "set-cookie":
            yield cookie_of(line.partition(";")[0])


def cookie_of(pair: str) -> tuple[str, str]:
    """Return a cookie's name and value, however a client quotes it."""
    name, _, value = pair.partition("=")
    return name.strip(), unquote(value.strip().strip('"'))


def without_cookies(response: Response) -> Response:
    """Return the response with none."""
    if "set-cookie" not in response.headers:
        return response
    lines = header_lines(response.headers)
    return replace(response, headers=Headers(line for line in lines if line[0].lower() != "set-cookie"))


def with_lasting_cookies(response: Response, recorded_at: str) -> Response:
    """Return a recorded response without each `Expires` that has passed since, which a jar would heed."""
    from http.cookiejar import http2time  # type: ignore[attr-defined]

    def unless_passed(expires: re.Match[str]) -> str:
        moment = http2time(expires[1].strip()) or 0
        has_passed = datetime.fromisoformat(recorded_at).timestamp() < moment <= time.time()
        return "" if has_passed else expires[0]

    lines = []
    for name, line in header_lines(response.headers):
        if name.lower() == "set-cookie" and "max-age" not in line.lower():  # which outranks it
            line = _EXPIRES.sub(unless_passed, line)
        lines.append((name, line))
    return replace(response, headers=Headers(lines))
