"""Rerankers from Cohere, Jina, Voyage, vLLM and Bedrock, which differ only in field names."""

from collections.abc import Sequence

from harness.models import Call
from harness.providers.base import Reply, message
from harness.providers.embeddings import read_usage, set_finish
from harness.providers.framing import Event
from harness.providers.values import Json, array, dump, obj, objects, string

__all__ = ["read_reply", "read_request", "set_finish"]


def read_request(call: Call, request: Json) -> None:
    queries = [query.get("textQuery") for query in objects(request.get("queries"))]
    sources = [obj(source.get("inlineDocumentSource")) for source in objects(request.get("sources"))]
    documents = [source.get("textDocument") or dump(source.get("jsonDocument")) for source in sources]
    call.messages.append(message("user", queries or request.get("query")))
    call.messages.append(message("user", documents or request.get("documents")))
    settings = obj(obj(request.get("rerankingConfiguration")).get("bedrockRerankingConfiguration"))
    arn = string(obj(settings.get("modelConfiguration")).get("modelArn"))
    call.model = call.model or arn.rpartition("/")[2] or None


def read_reply(call: Call, events: Sequence[Event]) -> Reply:
    data = obj(events[0].value) if events else {}
    ranking = data.get("results", data.get("data"))
    recognised = type(ranking) is list
    call.id = string(data.get("id")) or None
    if recognised:
        read_usage(call, data)
    return Reply(recognised=recognised, ended=recognised, vectors=array(ranking))
