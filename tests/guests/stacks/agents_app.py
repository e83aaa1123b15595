"""An agent with a tool on the OpenAI Agents SDK, with tracing on, as it is by default."""

import os

from agents import Agent, Runner, function_tool
from agents.tracing.processors import default_exporter

# If a trace were sent, the provider would hear of it.
default_exporter().endpoint = os.environ["OPENAI_BASE_URL"] + "/traces/ingest"
PROMPT = "Is this review positive or negative? Answer with that one word."


@function_tool
def look(product: str) -> str:
    """Look up a product's rating."""
    return f"The {product} has four stars."


agent = Agent(name="Reviewer", instructions=PROMPT, tools=[look])


def label(text):
    return text.lower()


def plain(review):
    return label(Runner.run_sync(agent, review).final_output)


async def awaited(review):
    return label((await Runner.run(agent, review)).final_output)


async def streamed(review):
    result = Runner.run_streamed(agent, review)
    async for _ in result.stream_events():
        pass
    return label(result.final_output)
