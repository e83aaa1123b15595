"""Extraction with instructor, which asks again when a reply does not fit the model."""

from typing import Literal

import instructor
from pydantic import BaseModel

PROMPT = "Is this review positive or negative? Answer with that one word."


class Verdict(BaseModel):
    sentiment: Literal["Positive", "Negative"]


client = instructor.from_provider("openai/gpt-4o-mini")
async_client = instructor.from_provider("openai/gpt-4o-mini", async_client=True)


def request(review):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": review}]
    return {"response_model": Verdict, "messages": messages}


def label(text):
    return text.lower()


def plain(review):
    return label(client.create(**request(review)).sentiment)


async def awaited(review):
    return label((await async_client.create(**request(review))).sentiment)


def streamed(review):
    return label(list(client.create_partial(**request(review)))[-1].sentiment)
