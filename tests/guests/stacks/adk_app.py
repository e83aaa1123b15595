"""An agent with a tool on Google's Agent Development Kit, with Gemini as its model."""

import asyncio

from google.adk.agents import Agent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.runners import InMemoryRunner
from google.genai import types

PROMPT = "Is this review positive or negative? Answer with that one word."


def look(product: str) -> str:
    """Look up a product's rating."""
    return f"The {product} has four stars."


runner = InMemoryRunner(Agent(name="reviewer", model="gemini-2.5-flash", instruction=PROMPT, tools=[look]))


async def turn(review):
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="shopper")
    return {"user_id": "shopper", "session_id": session.id, "new_message": types.UserContent(review)}


def label(text):
    return text.lower()


def plain(review):
    events = list(runner.run(**asyncio.run(turn(review))))
    return label(events[-1].content.parts[0].text)


async def awaited(review):
    events = [event async for event in runner.run_async(**await turn(review))]
    return label(events[-1].content.parts[0].text)


async def streamed(review):
    config = RunConfig(streaming_mode=StreamingMode.SSE)
    events = [event async for event in runner.run_async(**await turn(review), run_config=config)]
    return label("".join(event.content.parts[0].text or "" for event in events if event.partial))
