"""Drafts the first reply to a support ticket."""

from openai import OpenAI

PROMPT = "You work in a shop's support team. Reply to the customer in one or two short sentences."

client = OpenAI(base_url="http://127.0.0.1:11434/v1", api_key="ollama")


def draft(ticket: str) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": ticket}]
    reply = client.chat.completions.create(model="smollm2", messages=messages, temperature=0, max_tokens=90)
    return reply.choices[0].message.content.strip()
