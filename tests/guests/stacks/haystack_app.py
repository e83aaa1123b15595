"""A Haystack pipeline that retrieves by embedding, from a store that is filled on import."""

from haystack import Document, Pipeline
from haystack.components.builders import ChatPromptBuilder
from haystack.components.embedders import OpenAIDocumentEmbedder, OpenAITextEmbedder
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.components.retrievers.in_memory import InMemoryEmbeddingRetriever
from haystack.dataclasses import ChatMessage
from haystack.document_stores.in_memory import InMemoryDocumentStore

PROMPT = "Is this review positive or negative? Answer with that one word."
NOTES = ["Buyers of a kettle want speed.", "Buyers of boots want dry feet.", "Returns are free for a month."]
QUESTION = "{% for note in documents %}{{ note.content }}\n{% endfor %}{{ review }}"

store = InMemoryDocumentStore()
store.write_documents(OpenAIDocumentEmbedder().run([Document(content=note) for note in NOTES])["documents"])

template = [ChatMessage.from_system(PROMPT), ChatMessage.from_user(QUESTION)]
pipeline = Pipeline()
pipeline.add_component("embedder", OpenAITextEmbedder())
pipeline.add_component("retriever", InMemoryEmbeddingRetriever(store, top_k=2))
pipeline.add_component("prompt", ChatPromptBuilder(template, required_variables="*"))
pipeline.add_component("model", OpenAIChatGenerator(model="gpt-4o-mini"))
pipeline.connect("embedder.embedding", "retriever.query_embedding")
pipeline.connect("retriever.documents", "prompt.documents")
pipeline.connect("prompt.prompt", "model.messages")


def inputs(review):
    return {"embedder": {"text": review}, "prompt": {"review": review}}


def label(text):
    return text.lower()


def plain(review):
    return label(pipeline.run(inputs(review))["model"]["replies"][0].text)


async def awaited(review):
    return label((await pipeline.run_async(inputs(review)))["model"]["replies"][0].text)


def streamed(review):
    parts = []
    pipeline.run(inputs(review) | {"model": {"streaming_callback": parts.append}})
    return label("".join(part.content for part in parts))
