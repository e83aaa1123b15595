"""Which headers carry a credential, which are noise, and which may be secret."""

import functools
import re
from typing import Literal

Role = Literal["credential", "noise", "doubtful", "plain"]

# Those that change a model's answer. A loose key has no others, so the list can never change.
KEPT_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")

_CREDENTIAL = re.compile(
    r"(^|-)(authorization|authentication|auth|api-?key|api-?token|api-secret|client-secret)$"
    r"|(^|-)(auth|access|bearer|private|security|subscription|secret|functions|master)-(token|key)$"
    r"|^(x-)?(vault|subject|github|gitlab|session|refresh)-token$"
)
_NOISE = re.compile(
    # Transport. The body shows its own length, encoding and checksum.
    r"connection|keep-alive|te|expect|via|date|proxy-connection|(accept|content|transfer)-encoding"
    r"|content-(length|md5)|sec-fetch-mode|x-server-timeout|amz-sdk-.*"
    r"|x-amz-(date|content-sha256|checksum-.*|sdk-checksum-algorithm|decoded-content-length|trailer)"
    # Tracing.
    r"|trace(parent|state)|baggage|b3|x-b3-.*|(sentry|langsmith)-trace|x-datadog-.*|newrelic|uber-trace-id"
    r"|x-amzn-trace-id|x-cloud-trace-context|(x-)?((ms-)?client-)?request-id"
    # Which SDK sent it, and to whose bill.
    r"|(x-amz-)?user-agent|x-ms-useragent|x-(stainless|fern|sdk)-.*|x-goog-api-client|x-client-name"
    r"|http-referer|x-title|x-openrouter-(title|categories)|openai-(organization|project)|x-goog-user-project"
)
# What one client or another sends when the app says nothing.
_DEFAULTS = {
    "accept": re.compile(r"\*/\*|application/json"),
    "accept-language": re.compile(r"\*"),
    "content-type": re.compile(r"application/(json|octet-stream|x-www-form-urlencoded)(;.*)?|multipart/.*"),
    "idempotency-key": re.compile("stainless-.*"),
}
_DOUBTFUL = re.compile(r"(?<!idempotency-)key$|token|secret|password|auth|signature|session|credential")
_OPAQUE = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{24}")

# The provider's names for the account.
_SECRET_IN_REPLY = re.compile(r"(^|-)(organi[sz]ation|workspace)(-id)?$|^openai-project$")
_SESSION = re.compile("key|token|secret|auth|sess|sid|jwt|[cx]srf", re.IGNORECASE)
_CHECKSUM = re.compile("x-amz-(crc32|checksum-)|x-goog-hash|content-md5|(content-|repr-)?digest")


@functools.lru_cache(1024)
def role_of(name: str, value: str) -> Role:
    """Return what a request's header is. All but credentials and noise are in the key."""
    if _CREDENTIAL.search(name):
        return "credential"
    if _NOISE.fullmatch(name) or (name in _DEFAULTS and _DEFAULTS[name].fullmatch(value)):
        return "noise"
    return "doubtful" if _DOUBTFUL.search(name) or _OPAQUE.search(value) else "plain"


def is_secret_cookie(name: str, value: str) -> bool:
    """Return whether a cookie looks like a session, and not like a setting or a tenant's name."""
    return bool(_SESSION.search(name) or (len(value) >= 16 and re.search(r"\d", value)))


def is_kept_in_reply(name: str) -> bool:
    """Return whether a reply's header is stored."""
    return not _SECRET_IN_REPLY.search(name)


def is_checksum(name: str) -> bool:
    """Return whether a reply's header holds a digest of its body."""
    return bool(_CHECKSUM.match(name))
