"""A LlamaIndex query engine, over a vector index that is built on import."""

import os

from llama_index.core import Document, PromptTemplate, Settings, VectorStoreIndex
from llama_index.embeddings.openai import OpenAIEmbedding
from llama_index.llms.openai import OpenAI

PROMPT = "Is this review positive or negative? Answer with that one word."
NOTES = ["Buyers of a kettle want speed.", "Buyers of boots want dry feet.", "Returns are free for a month."]

Settings.llm = OpenAI(model="gpt-4o-mini", api_base=os.environ["OPENAI_BASE_URL"])
Settings.embed_model = OpenAIEmbedding(api_base=os.environ["OPENAI_BASE_URL"])
index = VectorStoreIndex.from_documents([Document(text=note) for note in NOTES])


def engine(**options):
    template = PromptTemplate("{context_str}\n\n" + PROMPT + "\n{query_str}")
    return index.as_query_engine(text_qa_template=template, **options)


def label(text):
    return text.lower()


def plain(review):
    return label(engine().query(review).response)


async def awaited(review):
    return label((await engine().aquery(review)).response)


def streamed(review):
    return label("".join(engine(streaming=True).query(review).response_gen))
