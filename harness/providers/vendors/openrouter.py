"""OpenRouter, which serves other providers' APIs with errors of its own."""

from harness.providers.provider import ErrorReply, Provider


def _error(status: int, message: str) -> ErrorReply:
    return ErrorReply(status, {"error": {"code": status, "message": message}})


PROVIDER = Provider(
    "openrouter",
    host=r"openrouter\.ai",
    errors={
        "rate_limit": _error(429, "Rate limit exceeded"),
        "server_error": _error(502, "Provider returned error"),
        "credits": _error(402, "Insufficient credits"),
    },
    rewrites_errors=True,
    key_variables=("OPENROUTER_API_KEY",),
)
