"""A library's desk, with a model, a catalogue, a login, a shelf in a database and a gateway."""

import json
import os
import time
from http.server import BaseHTTPRequestHandler

import httpx

HOST = "http://127.0.0.1:18432"
RULES = "".join(f"Rule {number}: lend each book for {number} days, and no longer.\n" for number in range(30))
client = httpx.Client(base_url=HOST, verify=False)


def chat(text, **fields):
    messages = [{"role": "system", "content": RULES}, {"role": "user", "content": text}]
    return {
        "url": "/v1/chat/completions",
        "json": {"model": "gpt-4o-mini", "messages": messages, **fields},
        "headers": {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "X-OpenRouter-Title": "Desk"},
    }


def ask(text):
    while (response := client.post(**chat(text))).status_code == 503:
        time.sleep(0.01)
    return response.raise_for_status().json()["choices"][0]["message"]["content"]


def ask_streaming(text):
    with client.stream("POST", **chat(text, stream=True)) as response:
        events = [json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: {")]
    return [event["choices"][0]["delta"].get("content", "") for event in events]


def loans(reader):
    """Log in, which gives a token and a cookie, and read two pages."""
    with httpx.Client(base_url=HOST, verify=False) as session:
        login = session.post("/login", json={"user": reader, "password": os.environ["DESK_PASSWORD"]})
        session.headers["authorization"] = "Bearer " + login.json()["access_token"]
        first = session.get("/loans").json()
        second = session.get("/loans", params={"page": first["token"]}).json()
    return first["books"] + second["books"]


def search(words):
    return client.get("/catalogue", params={"q": words, "api_key": os.environ["CATALOGUE_API_KEY"]}).json()


def vocabulary():
    return client.get("/static/vocab.json").json()


class Shelf:
    def __init__(self, branch):
        self.branch = branch

    def copies(self, title):
        return len(self.branch + title)


class Gateway(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        message = {"role": "assistant", "content": ask(request["messages"][-1]["content"]).upper()}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
