"""A LangGraph agent with a tool."""

from langchain.agents import create_agent

PROMPT = "Is this review positive or negative? Answer with that one word."


def look(product: str) -> str:
    """Look up a product's rating."""
    return f"The {product} has four stars."


agent = create_agent(model="openai:gpt-4o-mini", tools=[look], system_prompt=PROMPT)


def label(text):
    return text.lower()


def plain(review):
    return label(agent.invoke({"messages": [{"role": "user", "content": review}]})["messages"][-1].text)


async def awaited(review):
    state = await agent.ainvoke({"messages": [{"role": "user", "content": review}]})
    return label(state["messages"][-1].text)


def streamed(review):
    parts = agent.stream({"messages": [{"role": "user", "content": review}]}, stream_mode="messages")
    return label("".join(part.text for part, source in parts if source["langgraph_node"] == "model"))
