"""OpenAI: Chat Completions, legacy Completions, Responses, Decisions and embeddings."""

from harness.providers import embeddings
from harness.providers.provider import ErrorReply, Provider, Route
from harness.providers.vendors.openai import chat, decisions, responses

_DEPLOYMENT = r"(?:/deployments/(?P<model>[^/]+))?"  # Azure names the model in the path


def _error(status: int, kind: str, code: str | None, message: str) -> ErrorReply:
    return ErrorReply(status, {"error": {"message": message, "type": kind, "param": None, "code": code}})


PROVIDER = Provider(
    "openai",
    host=r"api\.openai\.com",
    routes=(
        Route(_DEPLOYMENT + "/chat/completions", chat.READER, ("messages", "model")),
        Route(_DEPLOYMENT + "/completions", chat.READER, ("prompt",), generic=True),
        Route("/responses", responses.READER, ("input", "prompt", "previous_response_id"), generic=True),
        Route("/responses/[^/]+", responses.READER, method="GET"),
        # A recording of it may be a case's own effect, and those are looked for only while there is doubt.
        Route("/decisions", decisions.READER, ("questions",), generic=True, told_by_reply=True),
        Route(_DEPLOYMENT + "/embeddings", embeddings.READER, ("input",), generic=True),
    ),
    errors={
        "rate_limit": _error(429, "requests", "rate_limit_exceeded", "Rate limit reached for requests."),
        "server_error": _error(500, "server_error", None, "The server had an error processing your request."),
        "credits": _error(
            429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."
        ),
    },
    key_variables=("OPENAI_API_KEY",),
    key_hosts=("api.openai.com",),
    url_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
)
