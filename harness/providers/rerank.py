"""Rerankers from Cohere, Jina, Voyage, vLLM and Bedrock, which differ only in field names."""

from harness.models import Call
from harness.providers.embeddings import read_usage
from harness.providers.messages import message
from harness.providers.provider import ApiReader
from harness.providers.reply import ParsedReply
from harness.providers.values import Json, array, dump, obj, objects, string


def _read_request(call: Call, request: Json) -> None:
    queries = [query.get("textQuery") for query in objects(request.get("queries"))]
    sources = [obj(source.get("inlineDocumentSource")) for source in objects(request.get("sources"))]
    documents = [source.get("textDocument") or dump(source.get("jsonDocument")) for source in sources]
    call.messages.append(message("user", queries or request.get("query")))
    call.messages.append(message("user", documents or request.get("documents")))
    settings = obj(obj(request.get("rerankingConfiguration")).get("bedrockRerankingConfiguration"))
    arn = string(obj(settings.get("modelConfiguration")).get("modelArn"))
    call.model = call.model or arn.rpartition("/")[2] or None


def _read_reply(reply: ParsedReply) -> None:
    call, events = reply.call, reply.body.events
    data = obj(events[0].value) if events else {}
    ranking = data.get("results", data.get("data"))
    reply.vectors = array(ranking)
    reply.recognised = reply.ended = type(ranking) is list
    call.id = string(data.get("id")) or None
    if reply.recognised:
        read_usage(call, data)


READER = ApiReader(_read_request, _read_reply, operation="rerank")
