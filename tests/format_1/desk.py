"""A help desk, with a model, two tools and a login."""

import json
import os

import httpx

HOST = "http://127.0.0.1:18431"
client = httpx.Client(base_url=HOST, headers={"X-Tenant": "north"}, verify=False)


def chat(text, **fields):
    return {
        "url": "/v1/chat/completions",
        "json": {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}], **fields},
        "headers": {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
    }


def ask(text, **fields):
    return client.post(**chat(text, **fields)).raise_for_status().json()["choices"][0]["message"]["content"]


def ask_streaming(text):
    with client.stream("POST", **chat(text, stream=True)) as response:
        events = [json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: {")]
    return [event["choices"][0]["delta"].get("content", "") for event in events]


def policy():
    client.post("/policies/open", json={"topic": "returns"}).raise_for_status()
    query = {"q": "returns", "api_key": os.environ["SEARCH_API_KEY"], "limit": 1}
    return client.get("/policies", params=query).raise_for_status().json()["text"]


def orders():
    form = {"grant_type": "client_credentials", "client_secret": os.environ["DESK_CLIENT_SECRET"]}
    token = client.post("/oauth/token", data=form).raise_for_status().json()["access_token"]
    return client.get("/orders", headers={"authorization": f"Bearer {token}"}).raise_for_status().json()
