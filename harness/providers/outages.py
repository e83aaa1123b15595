"""The replies that providers send when they are throttling, broken or unpaid."""

from harness.providers.values import Json, dump_bytes

Outage = tuple[int, dict[str, str], Json]  # status, headers, body


def _openai(status: int, kind: str, code: str | None, message: str) -> Outage:
    return status, {}, {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _openrouter(status: int, message: str) -> Outage:
    return status, {}, {"error": {"code": status, "message": message}}


def _anthropic(status: int, kind: str, message: str) -> Outage:
    return status, {}, {"type": "error", "error": {"type": kind, "message": message}}


def _google(status: int, kind: str, message: str) -> Outage:
    return status, {}, {"error": {"code": status, "message": message, "status": kind}}


def _interactions(status: int, code: str, message: str) -> Outage:
    return status, {}, {"error": {"code": code, "message": message}}


def _bedrock(status: int, kind: str, message: str) -> Outage:
    return status, {"x-amzn-errortype": kind}, {"message": message}


_GOOGLE = {
    "rate_limit": _google(429, "RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
    "server_error": _google(500, "INTERNAL", "An internal error has occurred."),
}
_OUTAGES: dict[str, dict[str, Outage]] = {
    "openai": {
        "rate_limit": _openai(429, "requests", "rate_limit_exceeded", "Rate limit reached for requests."),
        "server_error": _openai(
            500, "server_error", None, "The server had an error processing your request."
        ),
        "credits": _openai(
            429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."
        ),
    },
    "openrouter": {
        "rate_limit": _openrouter(429, "Rate limit exceeded"),
        "server_error": _openrouter(502, "Provider returned error"),
        "credits": _openrouter(402, "Insufficient credits"),
    },
    "anthropic": {
        "rate_limit": _anthropic(429, "rate_limit_error", "This request would exceed your rate limit."),
        "server_error": _anthropic(500, "api_error", "Internal server error"),
        "credits": _anthropic(
            400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."
        ),
    },
    "gcp.gemini": {
        **_GOOGLE,
        "credits": _google(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
    },
    "gcp.vertex_ai": {
        **_GOOGLE,
        "credits": _google(403, "PERMISSION_DENIED", "This API method requires billing to be enabled."),
    },
    "aws.bedrock": {
        "rate_limit": _bedrock(
            429, "ThrottlingException", "Too many requests, please wait before trying again."
        ),
        "server_error": _bedrock(
            500, "InternalServerException", "The system encountered an unexpected error."
        ),
        "credits": _bedrock(
            403, "AccessDeniedException", "Model access is denied due to INVALID_PAYMENT_INSTRUMENT."
        ),
    },
    "gcp.gemini/interactions": {
        "rate_limit": _interactions(429, "too_many_requests", "Resource has been exhausted."),
        "server_error": _interactions(500, "api_error", "An internal error has occurred."),
        "credits": _interactions(429, "too_many_requests", "Your prepayment credits are depleted."),
    },
    "cohere": {
        "rate_limit": (429, {}, {"message": "You are past the per-minute request limit."}),
        "server_error": (500, {}, {"message": "internal server error"}),
        "credits": (402, {}, {"message": "Please add or update your payment method to continue."}),
    },
    "ollama": {
        "rate_limit": (429, {}, {"error": "too many requests"}),
        "server_error": (500, {}, {"error": "model runner has unexpectedly stopped"}),
        "credits": (402, {}, {"error": "payment required"}),
    },
}


def outage(provider: str | None, maker: str, cause: str) -> tuple[int, dict[str, str], bytes]:
    """A server answers in its format's shape, but for the two hosts that put their own in front."""
    speaker = provider if provider in ("openrouter", "gcp.vertex_ai") else maker
    status, headers, body = _OUTAGES.get(speaker, _OUTAGES["openai"])[cause]
    return status, {"content-type": "application/json", **headers}, dump_bytes(body)
