"""A provider's error, in any of its shapes, as a message and a cause."""

import re
from typing import Any

from harness.loading import pattern_on_use
from harness.models import Call
from harness.providers.framing import Body
from harness.providers.registry import PROVIDERS
from harness.providers.values import Json, count, dump, load, obj, string

_LONGEST_MESSAGE = 2000
_BLOCKED_CODES = pattern_on_use(r"content_filter\b|moderation_blocked|policy_violation|(bio|cyber)_policy")
_BLOCKED_WORDS = pattern_on_use("(input|prompt) was flagged")  # OpenAI's code for it is only `invalid_prompt`
# Providers send these under statuses that mean something else, so the words decide.
_BY_WORDS = {
    "credits": re.compile(
        "insufficient[_ ](quota|credits|balance|funds)|credit balance|credits are depleted|billing_"
        "|billing to be enabled|payment_instrument|specified (workspace )?api usage limits"
    ),
    "model_not_found": re.compile(
        "model_not_found|model_decommissioned|model identifier is invalid|not a valid model|invalid model"
    ),
    "auth": re.compile("api key not valid|api key expired|(invalid|incorrect)[_ ]api[_ ]key"),
    "rate_limit": re.compile("servicequotaexceeded"),
}
_BY_STATUS = {
    401: "auth",
    402: "credits",
    403: "auth",
    404: "model_not_found",
    407: "auth",
    408: "server_error",
    424: "server_error",
    429: "rate_limit",
    498: "rate_limit",  # Groq's flex tier is full
}
# For an error inside an HTTP 200 that carries no status of its own.
_BY_TYPE = {
    "rate_limit": re.compile("rate.?limit|throttl|resource_exhausted|too.many.requests"),
    "auth": re.compile("authentication|unauthenticated|unauthorized|permission|accessdenied"),
    "model_not_found": re.compile("(?<!image_file_)not.?found"),
    "bad_request": re.compile("invalid_|validation|bad.?request|too_large|context_length|image|residency"),
}


def find_error(body: Body) -> Any:
    """Return the error among a reply's events, or None."""
    for event in body.events:
        data = obj(event.value)
        if body.framing == "aws" and event.name:
            return {"type": event.name, "message": data.get("message") or data.get("Message")}
        if (error := data.get("error")) and (type(error) is not dict or any(error.values())):
            return error
        if event.name == "error" or data.get("type") == "error" or data.get("object") == "error":
            return event.value or "error"
    return (obj(load(body.tail)).get("error") or None) if body.tail else None


def error_in(body: Body, data: bytes) -> Any:
    """Return what a reply with an error status says."""
    first = obj(body.events[0].value) if body.events else None
    return find_error(body) or first or data.decode(errors="replace").strip()


def set_failure(call: Call, error: Any) -> None:
    """Set the call's error, finish and cause of failure from a provider's error."""
    fields = obj(error)
    said = string(error) or string(fields.get("message") or fields.get("Message") or fields.get("detail"))
    header = call.response.headers.get("x-amzn-errortype")
    kind = " ".join(map(string, (fields.get("code"), fields.get("type"), fields.get("status"), header)))
    call.error = (said or (dump(error) if error else f"HTTP {call.status}"))[:_LONGEST_MESSAGE]
    if _is_blocked(kind, call.error, obj(fields.get("metadata"))):
        call.finish, call.blocked = "refusal", True
        return
    status = call.status or 0
    if status < 400:
        status = count(load(str(fields.get("code")))) or 0
    call.finish, call.failure = (
        "error",
        _cause(call.provider, status, kind.strip().lower(), call.error.lower()),
    )


def _is_blocked(kind: str, said: str, metadata: Json) -> bool:
    """Whether the provider refused the content. OpenRouter says so in its error's metadata."""
    if "flagged_input" in metadata or "reasons" in metadata:
        return True
    codes = f"{kind} {string(metadata.get('error_type'))}"
    return bool(_BLOCKED_CODES.search(codes) or _BLOCKED_WORDS.search(said))


def _cause(provider: str | None, status: int, kind: str, said: str) -> str:
    for cause, words in _BY_WORDS.items():
        if words.search(f"{kind} {said}"):
            return cause
    if provider and status in PROVIDERS[provider].own_statuses:
        return PROVIDERS[provider].own_statuses[status]
    if 400 <= status < 600:
        return _BY_STATUS.get(status, "bad_request" if status < 500 else "server_error")
    return next((cause for cause, words in _BY_TYPE.items() if words.search(kind or said)), "server_error")
