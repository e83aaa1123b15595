"""Amazon Bedrock: Converse, invoke and rerank."""

from harness.providers import embeddings, rerank
from harness.providers.provider import ErrorReply, Provider, Route
from harness.providers.vendors.bedrock import converse, invoke
from harness.providers.vendors.bedrock.meter import metered

_MODEL = r"/model/(?P<model>[^/]+)"


def _error(status: int, kind: str, message: str) -> ErrorReply:
    return ErrorReply(status, {"message": message}, {"x-amzn-errortype": kind})


PROVIDER = Provider(
    "aws.bedrock",
    host=r"bedrock-[\w.-]+\.(amazonaws\.com|api\.aws)",
    routes=(
        Route(_MODEL + "/converse(?:-stream)?", metered(converse.READER), ("messages", "promptVariables")),
        Route("/model/(?=[^/]*embed)(?P<model>[^/]+)/invoke", metered(embeddings.READER), any_shape=True),
        Route("/model/(?=[^/]*rerank)(?P<model>[^/]+)/invoke", metered(rerank.READER), any_shape=True),
        Route(_MODEL + "/invoke(?:-with-response-stream)?", metered(invoke.READER), any_shape=True),
        Route("/rerank", metered(rerank.READER), ("rerankingConfiguration",)),
    ),
    errors={
        "rate_limit": _error(
            429, "ThrottlingException", "Too many requests, please wait before trying again."
        ),
        "server_error": _error(500, "InternalServerException", "The system encountered an unexpected error."),
        "credits": _error(
            403, "AccessDeniedException", "Model access is denied due to INVALID_PAYMENT_INSTRUMENT."
        ),
    },
    price_list="aws",
    key_variables=("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    url_variables=("AWS_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
)
