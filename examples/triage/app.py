"""Sends a support ticket to one of four teams."""

from openai import OpenAI

PROMPT = "Classify each support ticket as billing, bug, account or shipping. Reply with that one word."

EXAMPLES = {
    "Where is my package?": "shipping",
    "I need a receipt": "billing",
    "I want a new username": "account",
    "The save button does nothing": "bug",
}

client = OpenAI(base_url="http://127.0.0.1:11434/v1", api_key="ollama")


def classify(ticket: str) -> str:
    messages = [{"role": "system", "content": PROMPT}]
    for example, team in EXAMPLES.items():
        messages += [{"role": "user", "content": _question(example)}, {"role": "assistant", "content": team}]
    messages.append({"role": "user", "content": _question(ticket)})
    reply = client.chat.completions.create(model="smollm2", messages=messages, temperature=0, max_tokens=8)
    return reply.choices[0].message.content.strip().lower()


def _question(ticket: str) -> str:
    return f"Ticket: {ticket}\nbilling, bug, account or shipping?"
