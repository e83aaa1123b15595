"""Providers that serve OpenAI's or Cohere's API unchanged, and have only names of their own."""

from harness.providers.provider import Provider

PROVIDERS = (
    Provider(
        "groq",
        host=r"api\.groq\.com",
        key_variables=("GROQ_API_KEY",),
        url_variables=("GROQ_BASE_URL",),
    ),
    Provider("mistral_ai", host=r"api\.mistral\.ai", key_variables=("MISTRAL_API_KEY",)),
    Provider("deepseek", host=r"api\.deepseek\.com", key_variables=("DEEPSEEK_API_KEY",)),
    Provider("x_ai", host=r"api\.x\.ai", key_variables=("XAI_API_KEY",)),
    Provider("perplexity", host=r"api\.perplexity\.ai", key_variables=("PERPLEXITY_API_KEY",)),
    Provider("jina_ai", host=r"api\.jina\.ai", key_variables=("JINA_API_KEY",)),
    Provider("voyage_ai", host=r"api\.voyageai\.com", key_variables=("VOYAGE_API_KEY",)),
    Provider("vllm", url_variables=("VLLM_BASE_URL",)),
)
