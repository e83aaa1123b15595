"""A stdio MCP server with no SDK, so that it starts quickly. It logs what it hears to the file `heard`."""

import json
import os
import sys
import urllib.request
from pathlib import Path


def say(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def call(name, arguments, meta):
    if name == "crash":
        os._exit(7)
    if name == "progress":
        say(method="notifications/progress", params={"progressToken": meta["progressToken"], "progress": 1})
    if name == "ask":
        say(id="mine", method="roots/list")
        answer = json.loads(input())
        assert answer["id"] == "mine"
        return answer["result"]
    if name == "fetch":
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"]).close()
    return [name, arguments, Path.cwd().name, os.environ.get("SHOP")]


for line in sys.stdin:
    message = json.loads(line)
    method, params = message["method"], message.get("params", {})
    with Path("heard").open("a") as log:
        print(params.get("name", method), file=log)
    if method == "initialize":
        server = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
        say(id=message["id"], result={"protocolVersion": params.get("protocolVersion")} | server)
    elif method == "tools/list":
        say(id=message["id"], result={"tools": [{"name": "look", "inputSchema": {"type": "object"}}]})
    elif method == "tools/call" and params["name"] != "hang":
        text = json.dumps(call(params["name"], params.get("arguments"), params.get("_meta")))
        say(id=message["id"], result={"content": [{"type": "text", "text": text}]})
    elif method != "tools/call" and "id" in message:
        say(id=message["id"], error={"code": -32601, "message": "No such method."})
