"""How CPU, memory and `.harness/` grow when a job is ten times its usual size.

`make growth` runs every job, and `python -m benchmarks.growth JOB...` those that are named.
"""

import base64
import json
import random
import shutil
import sys
import tempfile
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.measuring import measured, new_project
from benchmarks.traffic import REPLY
from tests.support.provider import Provider, Reply, completion

COMMANDS = (("check",), ("faults",), ("report",), ("show", "grow", "0"))
APP = """
import base64, json, os, random
import httpx
from benchmarks.traffic import SYSTEM, payload

client = httpx.Client(verify=False, base_url=os.environ["OPENAI_BASE_URL"], timeout=120)
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]

def post(path, body):
    return client.post(path, json=body).raise_for_status().json()

def chat(messages, **fields):
    body = {"model": "gpt-4o-mini", "messages": messages, **fields}
    return post("/chat/completions", body)["choices"][0]["message"]

def ticket(number, size):
    return chat(payload(number)["messages"])["content"]

def insist(messages):
    for tries_left in (2, 1, 0):
        try:
            return chat(messages, tools=TOOLS)
        except httpx.HTTPError:
            if not tries_left:
                raise

def agent(number, turns):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"Read {turns} pages."}]
    while (said := insist(messages)).get("tool_calls"):
        [call] = said["tool_calls"]
        page = payload(int(json.loads(call["function"]["arguments"])["page"]))["messages"][1]["content"]
        messages += [said, {"role": "tool", "tool_call_id": call["id"], "content": page + "."}]
    return said["content"]

def embed(count, batch):
    total = 0.0
    for start in range(0, count, batch):
        texts = [f"Passage {number} of the manual." for number in range(start, start + batch)]
        reply = post("/embeddings", {"model": "text-embedding-3-small", "input": texts})
        total += sum(item["embedding"][0] for item in reply["data"])
    return round(total, 6)

def batches(number, count):
    return embed(count, 100)

def singles(number, count):
    return embed(count, 1)

def look(number, megabytes):
    picture = base64.b64encode(random.Random(0).randbytes(megabytes * 2**20)).decode()
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + picture}}
    messages = [{"role": "user", "content": [{"type": "text", "text": f"Look at corner {number}."}, image]}]
    for turn in range(3):
        messages += [chat(messages), {"role": "user", "content": f"And detail {turn}?"}]
    return messages[-2]["content"]

def draw(number, megabytes):
    said = chat([{"role": "user", "content": f"Draw {number} in {megabytes} MB."}])
    return len(base64.b64decode(said["images"][0]["image_url"]["url"].partition(",")[2]))
"""
SUITE = """
import app, harness

def answered(case, output):
    return bool(output)

@harness.suite(cases=[harness.Case(str(n), n) for n in range({cases})], metrics=[answered])
def grow(case):
    return app.{function}(case.input, {size})
"""
# The agent with no harness, answered from memory.
ALONE = """
import json, sys, time
import app, httpx
replies = iter(json.load(open("replies.json")))
mock = httpx.MockTransport(lambda request: httpx.Response(200, json=next(replies)))
app.client = httpx.Client(base_url="http://mock", transport=mock)
started = time.process_time()
app.agent(0, int(sys.argv[1]))
print(time.process_time() - started)
"""


def turn(number, turns):
    tokens = (500 + 400 * number, 20)
    if number + 1 == turns:
        return completion("I have read them all.", tokens=tokens)
    function = {"name": "read", "arguments": json.dumps({"page": number})}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    return completion(None, finish="tool_calls", tool_calls=[call], tokens=tokens)


def next_turn(heard):
    messages = heard.json["messages"]
    return turn(len(messages) // 2 - 1, int(messages[1]["content"].split()[1]))


_chance = random.Random(0)
_FLOATS = [f"{_chance.gauss(0, 0.03):.9f}" for _ in range(100_000)]


def vectors(heard):
    starts = (_chance.randrange(len(_FLOATS) - 1536) for _ in heard.json["input"])
    items = ",".join(
        f'{{"object":"embedding","index":{index},"embedding":[{",".join(_FLOATS[start : start + 1536])}]}}'
        for index, start in enumerate(starts)
    )
    rest = '"model":"text-embedding-3-small","usage":{"prompt_tokens":8,"total_tokens":8}'
    return Reply(f'{{"object":"list","data":[{items}],{rest}}}'.encode())


def picture(heard):
    encoded = base64.b64encode(_chance.randbytes(int(heard.prompt.split()[3]) * 2**20)).decode()
    reply = completion("Here it is.")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + encoded}}
    reply.body["choices"][0]["message"]["images"] = [image]
    return reply


class Job(NamedTuple):
    words: str  # of the large run
    function: str  # in APP
    answer: Callable
    size: int  # of the small run
    cases: int | None = 1  # None: as many as the size


JOBS = {
    "cases": Job("5,000 cases", "ticket", lambda _: Reply(REPLY), 500, None),
    "turns": Job("An agent of 200 turns", "agent", next_turn, 20),
    "batches": Job("10,000 embeddings, 100 a call", "batches", vectors, 1000),
    "singles": Job("10,000 embeddings, one a call", "singles", vectors, 1000),
    "images-sent": Job("A 10 MB image in 3 turns of 2 cases", "look", lambda _: Reply(REPLY), 1, 2),
    "images-received": Job("A 10 MB image in the replies of 2 cases", "draw", picture, 1, 2),
}


def project_for(scratch, provider, job, size):
    project = new_project(scratch, provider)
    project.settings("max_calls = 10000\nbudget = 100")
    project.write("app.py", APP)
    project.write("test_grow.py", SUITE.format(cases=job.cases or size, function=job.function, size=size))
    return project


def record(project, job):
    project.provider.answer = lambda heard: project.provider.heard.clear() or job.answer(heard)
    project.prepare()


def megabytes(paths):
    return sum(path.stat().st_size for path in paths if path.is_file()) / 2**20


def cost(project, *arguments):
    """Return CPU seconds, then megabytes: of memory, in .harness/ and of the page."""
    shutil.rmtree(project.root / ".harness", ignore_errors=True)
    (project.root / "harness-report.html").unlink(missing_ok=True)
    used = measured(project, "harness", *arguments)
    kept, page = (megabytes(project.root.glob(pattern)) for pattern in (".harness/**/*", "*.html"))
    return used.cpu, used.megabytes, kept, page


def agent_alone(project, turns):
    project.write("replies.json", json.dumps([turn(number, turns).body for number in range(turns)]))
    return float(project.run("python", "-c", ALONE, str(turns)).stdout)


def cell(small, large, unit):
    figure = f"{large:,.0f}" if large >= 100 else f"{large:.2g}" if large < 10 else f"{large:.0f}"
    return f"{large / small:.1f} ({figure} {unit})" if small else "none"


def rows(job, provider):
    costs, alone = [], []
    for size in (job.size, 10 * job.size):
        with tempfile.TemporaryDirectory() as scratch:
            record(project := project_for(scratch, provider, job, size), job)
            costs.append([cost(project, *command) for command in COMMANDS])
            alone += [agent_alone(project, size)] if job.function == "agent" else []
    for command, small, large in zip(COMMANDS, *costs, strict=True):
        cells = map(cell, small, large, ("s", "MB", "MB", "MB"))
        yield job.words if command == COMMANDS[0] else "", f"`{command[0]}`", *cells
    if alone:
        yield "", "The app alone, over a mock", cell(*alone, "s"), "", "", ""


def main():
    if unknown := set(sys.argv[1:]) - JOBS.keys():
        sys.exit(f"There is no job {min(unknown)}. The jobs are: {', '.join(JOBS)}.")
    provider = Provider()
    print("Each cell is the large run over one of a tenth of its size, then the large run's own figure.\n")
    print("| Job | Command | CPU | Peak memory | `.harness/` | Page |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or JOBS:
        for row in rows(JOBS[name], provider):
            print(f"| {' | '.join(row)} |", flush=True)
    provider.close()


if __name__ == "__main__":
    main()
