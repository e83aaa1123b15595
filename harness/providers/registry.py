"""The providers that we know."""

from harness.providers.vendors import (
    anthropic,
    azure,
    bedrock,
    cohere,
    compatible,
    google,
    ollama,
    openai,
    openrouter,
)

# Of two routes that fit a request, the first is taken.
_IN_ORDER = (
    ollama.PROVIDER,  # its /api/embeddings comes before OpenAI's /embeddings
    openai.PROVIDER,
    anthropic.PROVIDER,
    google.GEMINI,
    google.VERTEX,
    bedrock.PROVIDER,  # its /rerank comes before Cohere's
    cohere.PROVIDER,
    azure.OPENAI,
    azure.INFERENCE,
    openrouter.PROVIDER,
    *compatible.PROVIDERS,
)
PROVIDERS = {provider.name: provider for provider in _IN_ORDER}
KEY_VARIABLES = tuple(name for provider in _IN_ORDER for name in provider.key_variables)
