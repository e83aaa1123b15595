"""The variables that tell a child process where its models are, and where each would have led."""

import contextlib
from collections.abc import Mapping
from urllib.parse import urlsplit

ANTHROPIC = "https://api.anthropic.com"
_DEFAULTS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": ANTHROPIC,
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    "GROQ_BASE_URL": "https://api.groq.com",
}
# Their default depends on a region, or clients disagree on it, so they are followed only when set.
_WHEN_SET = (
    "OPENAI_API_BASE",
    "AZURE_OPENAI_ENDPOINT",
    "ANTHROPIC_BEDROCK_BASE_URL",
    "ANTHROPIC_FOUNDRY_BASE_URL",
    "ANTHROPIC_VERTEX_BASE_URL",
    "AWS_BEDROCK_BASE_URL",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    "GOOGLE_VERTEX_BASE_URL",
    "OLLAMA_BASE_URL",
    "VLLM_BASE_URL",
)
_OLLAMA_PORT = 11434
_PORTS = {"http": 80, "https": 443}


def upstreams(env: Mapping[str, str]) -> dict[str, str]:
    """The base URL that each variable stands for in this environment."""
    found = _DEFAULTS | {name: env[name].strip() for name in (*_DEFAULTS, *_WHEN_SET) if env.get(name)}
    if env.get("AZURE_OPENAI_ENDPOINT") and not (env.get("OPENAI_BASE_URL") or env.get("OPENAI_API_KEY")):
        del found["OPENAI_BASE_URL"]  # an Azure client that reads it would send its key to OpenAI
    else:
        # Clients that read the older name prefer it, so it must not lead anywhere new.
        found.setdefault("OPENAI_API_BASE", found["OPENAI_BASE_URL"])
    # AWS signatures cover the host, so Bedrock can be relayed only with an API key.
    region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")
    if region and env.get("AWS_BEARER_TOKEN_BEDROCK"):
        bedrock = env.get("AWS_ENDPOINT_URL") or f"https://bedrock-runtime.{region}.amazonaws.com"
        found.setdefault("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", bedrock)
    with contextlib.suppress(ValueError):  # the child's own client says what is wrong with it
        found["OLLAMA_HOST"] = _ollama_url(env.get("OLLAMA_HOST", "").strip())
    return {name: url for name, url in found.items() if origin_of(url)}


def _ollama_url(host: str) -> str:
    """As Ollama's clients read it: any part may be missing, and a scheme brings its own port."""
    parts = urlsplit(host if "://" in host else f"//{host}")
    name = parts.hostname or "127.0.0.1"
    port = parts.port or _PORTS.get(parts.scheme, _OLLAMA_PORT)
    user, at, _ = parts.netloc.rpartition("@")
    address = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
    return f"{parts.scheme or 'http'}://{user}{at}{address}{parts.path.rstrip('/')}"


def origin_of(url: str) -> str | None:
    """The scheme, host and port of an HTTP URL."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in _PORTS and parts.hostname and parts.port != 0:
            address = parts.netloc.rpartition("@")[2].lower().removesuffix(f":{_PORTS[parts.scheme]}")
            return f"{parts.scheme}://{address}"
    return None


def moved_to(url: str, port: int) -> str:
    """The same URL on a port of loopback."""
    parts = urlsplit(url)
    user, at, _ = parts.netloc.rpartition("@")
    return parts._replace(scheme="http", netloc=f"{user}{at}127.0.0.1:{port}").geturl()
