"""A smolagents agent that calls its tool from the code that it writes."""

import asyncio

from smolagents import CodeAgent, OpenAIModel, tool

PROMPT = "Is this review positive or negative? Answer with that one word."


@tool
def look(product: str) -> str:
    """Look up a product's rating.

    Args:
        product: The product's name.
    """
    return f"The {product} has four stars."


model = OpenAIModel(model_id="gpt-4o-mini")


def agent(**options):
    return CodeAgent(tools=[look], model=model, instructions=PROMPT, **options)


def label(text):
    return text.lower()


def plain(review):
    return label(agent().run(review))


async def awaited(review):
    return label(await asyncio.to_thread(agent().run, review))  # smolagents has no async API


def streamed(review):
    return label(list(agent(stream_outputs=True).run(review, stream=True))[-1].output)
