"""A CrewAI crew of one agent with a tool."""

from crewai import Agent, Crew, Task
from crewai.tools import tool

PROMPT = "Is this review positive or negative? Answer with that one word."


@tool
def look(product: str) -> str:
    """Look up a product's rating."""
    return f"The {product} has four stars."


def crew(**options):
    agent = Agent(
        role="Reviewer",
        goal="Sort reviews",
        backstory="You know the shop's products.",
        tools=[look],
        llm="openai/gpt-4o-mini",
    )
    task = Task(description=PROMPT + "\n{review}", expected_output="One word", agent=agent)
    return Crew(agents=[agent], tasks=[task], **options)


def label(text):
    return text.lower()


def plain(review):
    return label(crew().kickoff({"review": review}).raw)


async def awaited(review):
    return label((await crew().akickoff({"review": review})).raw)


def streamed(review):
    stream = crew(stream=True).kickoff({"review": review})
    for _ in stream:
        pass
    return label(stream.result.raw)
