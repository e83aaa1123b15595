"""Azure, which serves OpenAI's API on two families of hosts."""

from harness.providers.provider import Provider

OPENAI = Provider(
    "azure.ai.openai",
    host=r"(openai|cognitiveservices)\.azure\.com",
    key_variables=("AZURE_OPENAI_API_KEY",),
    url_variables=("AZURE_OPENAI_ENDPOINT",),
)
INFERENCE = Provider("azure.ai.inference", host=r"ai\.azure\.com")
