import httpx
import pytest


@pytest.fixture
def ask(provider):
    """Ask the loopback provider. Give a prompt or messages; `whole=True` returns all the choices."""
    client = httpx.Client(verify=False)

    def ask(prompt="Score this ticket.", *, whole=False, **fields):
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        body = {"model": "m", "messages": messages, **fields}
        choices = client.post(f"{provider.url}/v1/chat/completions", json=body).json()["choices"]
        return choices if whole else choices[0]["message"]["content"]

    return ask


@pytest.fixture
def replies(provider):
    """Set the provider's replies, in the order that it gives them."""

    def set_replies(*texts):
        provider.answer = lambda _: texts[min(len(provider.heard), len(texts)) - 1]

    return set_replies
