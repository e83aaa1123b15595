"""Which format a request speaks, and to whom. The path and the body choose; the host only names."""

import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

from harness.models import Operation
from harness.providers import (
    anthropic,
    bedrock,
    bedrock_invoke,
    cohere,
    cohere_v1,
    embeddings,
    gemini,
    interactions,
    ollama,
    openai_chat,
    openai_responses,
    rerank,
)
from harness.providers.base import Format
from harness.providers.values import Json, load, obj, string


@dataclass(frozen=True, slots=True)
class Route:
    path: str  # a pattern for the end of the path; its group `model` names the model
    format: Format
    maker: str  # the provider, unless the host names one; after a slash, an API with errors of its own
    fields: tuple[str, ...] = ()  # the body has one of these, if any are given
    generic: bool = False  # other services use such a path too: the request must name a model
    method: str = "POST"  # a GET fetches the answer of a background job

    @property
    def operation(self) -> Operation:
        return _OPERATIONS.get(self.format, "chat")


_OPERATIONS: dict[Format, Operation] = {embeddings: "embeddings", rerank: "rerank"}
_DEPLOYMENT = r"(?:/deployments/(?P<model>[^/]+))?"
_GOOGLE = r"/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+)"
_BEDROCK = r"/model/(?P<model>[^/]+)"
_INTERACTION = ("input", "previous_interaction_id")
_ROUTES = (
    Route(_DEPLOYMENT + "/chat/completions", openai_chat, "openai", ("messages", "model")),
    Route(_DEPLOYMENT + "/completions", openai_chat, "openai", ("prompt",), generic=True),
    Route(
        "/responses", openai_responses, "openai", ("input", "prompt", "previous_response_id"), generic=True
    ),
    Route("/responses/[^/]+", openai_responses, "openai", method="GET"),
    Route("/messages", anthropic, "anthropic", ("messages",), generic=True),
    Route("/api/chat", ollama, "ollama", ("messages",), generic=True),
    Route("/api/generate", ollama, "ollama", ("prompt",), generic=True),
    Route("/api/embed(?:dings)?", embeddings, "ollama", ("input", "prompt"), generic=True),
    Route(_DEPLOYMENT + "/embeddings", embeddings, "openai", ("input",), generic=True),
    Route("/interactions", interactions, "gcp.gemini/interactions", _INTERACTION, generic=True),
    Route("/interactions/[^/]+", interactions, "gcp.gemini/interactions", method="GET"),
    Route(_GOOGLE + ":(?:generate|streamGenerate)Content", gemini, "gcp.gemini", ("contents",)),
    Route(
        _GOOGLE + ":(?:embedContent|batchEmbedContents)", embeddings, "gcp.gemini", ("content", "requests")
    ),
    Route("/models/(?=[^/]*embedding)(?P<model>[^/:]+):predict", embeddings, "gcp.vertex_ai", ("instances",)),
    Route(
        "/anthropic/models/(?!count-tokens)(?P<model>[^/:]+):(?:raw|streamRaw)Predict",
        anthropic,
        "anthropic",
        ("messages",),
    ),
    Route(_BEDROCK + "/converse(?:-stream)?", bedrock, "aws.bedrock", ("messages", "promptVariables")),
    Route("/model/(?=[^/]*embed)(?P<model>[^/]+)/invoke", embeddings, "aws.bedrock"),
    Route("/model/(?=[^/]*rerank)(?P<model>[^/]+)/invoke", rerank, "aws.bedrock"),
    Route(_BEDROCK + "/invoke(?:-with-response-stream)?", bedrock_invoke, "aws.bedrock"),
    Route("/rerank", rerank, "aws.bedrock", ("rerankingConfiguration",)),
    Route("/rerank", rerank, "cohere", ("documents",), generic=True),
    Route("/v2/chat", cohere, "cohere", ("messages",), generic=True),
    Route("/v1/chat", cohere_v1, "cohere", ("message",), generic=True),
    Route("/v[12]/embed", embeddings, "cohere", ("texts", "inputs", "images"), generic=True),
)
_HOSTS = {
    r"api\.openai\.com": "openai",
    r"api\.anthropic\.com": "anthropic",
    r"generativelanguage\.googleapis\.com": "gcp.gemini",
    r"[\w-]*aiplatform(\.\w+\.rep)?\.googleapis\.com": "gcp.vertex_ai",
    r"bedrock-[\w.-]+\.(amazonaws\.com|api\.aws)": "aws.bedrock",
    r"(openai|cognitiveservices)\.azure\.com": "azure.ai.openai",
    r"ai\.azure\.com": "azure.ai.inference",
    r"openrouter\.ai": "openrouter",
    r"api\.groq\.com": "groq",
    r"api\.mistral\.ai": "mistral_ai",
    r"api\.deepseek\.com": "deepseek",
    r"api\.x\.ai": "x_ai",
    r"api\.perplexity\.ai": "perplexity",
    r"api\.cohere\.(ai|com)": "cohere",
    r"api\.jina\.ai": "jina_ai",
    r"api\.voyageai\.com": "voyage_ai",
    r"ollama\.com": "ollama",
}
_OLLAMA_PORT = "11434"
_URL = re.compile(r"(?:\w+://)?(?:[^/?#]*@)?(?P<host>\[[^]/]*]|[^/?#:]*)(?::(?P<port>\d*))?(?P<path>[^?#]*)")
_VERSIONED = re.compile(r"/v1/(completions|responses|messages|embeddings)$")


@dataclass(frozen=True, slots=True)
class Target:
    route: Route
    provider: str
    model: str | None
    request: Json
    certain: bool  # the address alone says that this is a model's API


def is_model_url(url: str) -> bool:
    """Whether a POST to this address may ask a model something."""
    return any(route.method == "POST" for route, _ in _read_url(url)[2])


def find_target(method: str, url: str, request_body: bytes) -> Target | None:
    """None for anything that is not a model call."""
    method = method.upper()
    host_provider, versioned, candidates = _read_url(url)
    request = obj(load(request_body)) if candidates else {}
    for route, path_model in candidates:
        if route.method != method or (route.fields and request.keys().isdisjoint(route.fields)):
            continue
        model = path_model or string(request.get("model") or request.get("agent")) or None
        if route.generic and not (model or host_provider):
            continue
        certain = not route.generic or versioned or host_provider is not None
        return Target(route, host_provider or route.maker.partition("/")[0], model, request, certain)
    return None


@lru_cache(maxsize=512)
def _read_url(url: str) -> tuple[str | None, bool, list[tuple[Route, str]]]:
    parts = _URL.match(url)
    assert parts  # every group may be empty
    host, path = parts["host"].lower(), parts["path"].rstrip("/").replace("%3A", ":")
    named = (name for pattern, name in _HOSTS.items() if re.search(rf"(^|\.){pattern}$", host))
    provider = next(named, "ollama" if parts["port"] == _OLLAMA_PORT else None)
    candidates = [
        (route, unquote(found.groupdict().get("model") or ""))
        for route in _ROUTES
        if (found := re.search(route.path + "$", path))
    ]
    return provider, bool(_VERSIONED.search(path)), candidates
