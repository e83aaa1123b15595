"""Google: the Gemini API and Vertex, which share generateContent."""

from harness.providers import embeddings
from harness.providers.provider import ErrorReply, Provider, Route
from harness.providers.vendors.google import generate_content, interactions

_MODEL = r"/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+)"


def _error(status: int, kind: str, message: str) -> ErrorReply:
    return ErrorReply(status, {"error": {"code": status, "message": message, "status": kind}})


_ERRORS = {
    "rate_limit": _error(429, "RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
    "server_error": _error(500, "INTERNAL", "An internal error has occurred."),
}

GEMINI = Provider(
    "gcp.gemini",
    host=r"generativelanguage\.googleapis\.com",
    routes=(
        Route(
            "/interactions",
            interactions.READER,
            ("input", "previous_interaction_id"),
            generic=True,
            errors=interactions.ERRORS,
        ),
        Route("/interactions/[^/]+", interactions.READER, method="GET", errors=interactions.ERRORS),
        Route(_MODEL + ":(?:generate|streamGenerate)Content", generate_content.READER, ("contents",)),
        Route(_MODEL + ":(?:embedContent|batchEmbedContents)", embeddings.READER, ("content", "requests")),
    ),
    errors=_ERRORS | {"credits": _error(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted.")},
    key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    takes_any_key_variable=True,
    key_hosts=("generativelanguage.googleapis.com",),
    url_variables=("GOOGLE_GEMINI_BASE_URL",),
)
VERTEX = Provider(
    "gcp.vertex_ai",
    host=r"[\w-]*aiplatform(\.\w+\.rep)?\.googleapis\.com",
    routes=(Route("/models/(?=[^/]*embedding)(?P<model>[^/:]+):predict", embeddings.READER, ("instances",)),),
    errors={
        **_ERRORS,
        "credits": _error(403, "PERMISSION_DENIED", "This API method requires billing to be enabled."),
    },
    rewrites_errors=True,
    url_variables=("GOOGLE_VERTEX_BASE_URL",),
)
