"""Completions through LiteLLM."""

from litellm import acompletion, completion

PROMPT = "Is this review positive or negative? Answer with that one word."


def request(review):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": review}]
    return {"model": "openai/gpt-4o-mini", "messages": messages}


def label(text):
    return text.lower()


def plain(review):
    return label(completion(**request(review)).choices[0].message.content)


async def awaited(review):
    return label((await acompletion(**request(review))).choices[0].message.content)


def streamed(review):
    parts = completion(**request(review), stream=True)
    return label("".join(part.choices[0].delta.content or "" for part in parts))
