"""Cohere: both versions of chat, embeddings and rerank."""

from harness.providers import embeddings, rerank
from harness.providers.provider import ErrorReply, Provider, Route
from harness.providers.vendors.cohere import chat_v1, chat_v2

PROVIDER = Provider(
    "cohere",
    host=r"api\.cohere\.(ai|com)",
    routes=(
        Route("/rerank", rerank.READER, ("documents",), generic=True),
        Route("/v2/chat", chat_v2.READER, ("messages",), generic=True),
        Route("/v1/chat", chat_v1.READER, ("message",), generic=True),
        Route("/v[12]/embed", embeddings.READER, ("texts", "inputs", "images"), generic=True),
    ),
    errors={
        "rate_limit": ErrorReply(429, {"message": "You are past the per-minute request limit."}),
        "server_error": ErrorReply(500, {"message": "internal server error"}),
        "credits": ErrorReply(402, {"message": "Please add or update your payment method to continue."}),
    },
    own_statuses={498: "auth"},
    price_list="cohere",
    key_variables=("CO_API_KEY", "COHERE_API_KEY"),
    takes_any_key_variable=True,
    key_hosts=("api.cohere.com", "api.cohere.ai"),
)
