"""A server that the run started is code under test, unless `model_servers` names it."""

import contextlib
import socket
from types import SimpleNamespace

import pytest

from tests.support.project import UserProject
from tests.support.provider import Provider

HANDLERS = """
def finish(answer):
    return answer + "."
"""

WEB = """
from fastapi import FastAPI

from app import URL, ask, client
from handlers import finish

api = FastAPI()


@api.get("/health")
def health():
    return "ok"


@api.post("/answer")
def answer(question: dict):
    return finish(ask(question["text"]))


@api.post("/v1/chat/completions")
def gateway(request: dict):
    reply = client.post(URL, json=request).json()
    message = reply["choices"][0]["message"]
    message["content"] = finish(message["content"])
    return reply
"""

STARTING = """
import contextlib, os, socket, subprocess, sys, threading, time
import httpx
from app import client


def wait_until_up(url):
    for _ in range(1200):
        with contextlib.suppress(httpx.TransportError):
            return client.get(url + "/health").raise_for_status()
        time.sleep(0.05)
    raise TimeoutError(url)


def in_a_thread(app, variable):
    import uvicorn

    # The same port in each run, as most projects have it. Workers cannot share one.
    port = 0 if "PYTEST_XDIST_WORKER" in os.environ else int(os.environ[variable])
    server = uvicorn.Server(uvicorn.Config(app, port=port, log_level="error", timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.01)
    yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    server.should_exit = True
    thread.join()


def in_a_child(port, *arguments):
    with subprocess.Popen([sys.executable, *arguments, str(port)]) as child:
        try:
            wait_until_up(url := f"http://127.0.0.1:{port}")
            yield url
        finally:
            child.kill()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
"""

SUITES = """
import harness, pytest
from app import ask, client, payload
from handlers import finish
from starting import free_port, in_a_child, in_a_thread

suite = harness.suite(cases="fixtures/cases.jsonl", metrics=[harness.metrics.contains])


@pytest.fixture(scope="session")
def thread():
    from web import api

    yield from in_a_thread(api, "WEB_PORT")


@pytest.fixture(scope="session")
def child():
    yield from in_a_child(free_port(), "-m", "uvicorn", "web:api", "--log-level", "error", "--port")


@pytest.fixture(scope="session")
def tools():
    from mcp.server import MCPServer

    server = MCPServer("tools", log_level="ERROR")

    @server.tool()
    def answer(text: str) -> str:
        return finish(ask(text))

    yield from in_a_thread(server.streamable_http_app(), "MCP_PORT")


def chat(url, text):
    reply = client.post(url + "/v1/chat/completions", json=payload(text))
    return reply.json()["choices"][0]["message"]["content"]


@suite
def app_in_a_thread(case, thread):
    return client.post(thread + "/answer", json={"text": case.input}).json()


@suite
def gateway_in_a_thread(case, thread):
    return chat(thread, case.input)


@suite
def app_in_a_child(case, child):
    return client.post(child + "/answer", json={"text": case.input}).json()


@suite
def gateway_in_a_child(case, child):
    return chat(child, case.input)


@suite
async def mcp_server(case, tools):
    import mcp

    async with mcp.Client(tools + "/mcp") as session:
        return (await session.call_tool("answer", {"text": case.input})).content[0].text
"""
NAMES = ["app_in_a_thread", "gateway_in_a_thread", "app_in_a_child", "gateway_in_a_child", "mcp_server"]


@contextlib.contextmanager
def reserved_port():
    """Keep other tests off a port. A server may still listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield str(holder.getsockname()[1])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Check one project as it was accepted, and after an edit to its handlers. The provider hears neither."""
    with contextlib.closing(Provider()) as provider, reserved_port() as web, reserved_port() as mcp:
        project = UserProject(tmp_path_factory.mktemp("servers") / "project", provider)
        project.env |= {"WEB_PORT": web, "MCP_PORT": mcp}
        project.cases("a", "b")
        project.write("handlers.py", HANDLERS)
        project.write("web.py", WEB)
        project.write("starting.py", STARTING)
        project.write("tests/test_servers.py", SUITES)
        project.prepare()
        unchanged = project.check(code=None)
        project.edit("handlers.py", '"."', '"?"')
        return SimpleNamespace(
            unchanged=unchanged,
            edited=project.check(code=None),
            on_workers=project.check("-n", "2", code=None),
        )


def outcome(run, name):
    [suite] = [suite for suite in run.json["suites"] if suite["name"] == name]
    return run.code, suite["verdict"], {case["id"]: case["output"] for case in suite["cases"]}


@pytest.mark.parametrize("name", NAMES)
def test_an_own_server_that_is_unchanged_is_the_same(runs, name):
    assert outcome(runs.unchanged, name) == (0, "same", {"a": "A.", "b": "B."})


@pytest.mark.parametrize("name", NAMES)
def test_an_edit_to_an_own_servers_handler_is_a_change(runs, name):
    assert outcome(runs.edited, name) == (1, "changed", {"a": "A?", "b": "B?"})


@pytest.mark.parametrize("name", NAMES)
def test_an_edit_to_an_own_servers_handler_is_a_change_on_two_workers(runs, name):
    assert outcome(runs.on_workers, name) == (1, "changed", {"a": "A?", "b": "B?"})


MODEL = """
import json, sys, uuid
from http.server import BaseHTTPRequestHandler, HTTPServer


class Model(BaseHTTPRequestHandler):
    def do_GET(self, reply="ok"):
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        message = {"role": "assistant", "content": uuid.uuid4().hex}
        with open("answers.log", "a") as log:
            print(message["content"], file=log)
        self.do_GET({"model": "local", "choices": [{"message": message, "finish_reason": "stop"}]})


HTTPServer(("127.0.0.1", int(sys.argv[1])), Model).serve_forever()
"""


def with_a_started_model(project):
    top = """
        from starting import in_a_child

        @pytest.fixture(scope="session")
        def model():
            yield from in_a_child(os.environ["MODEL_PORT"], "model.py")
    """
    body = """
        reply = client.post(model + "/v1/chat/completions", json=payload(case.input, model="local"))
        return reply.json()["choices"][0]["message"]["content"]
    """
    project.write("model.py", MODEL)
    project.write("starting.py", STARTING)
    project.suite(body, top=top, head="def demo(case, model)")
    return project.root / "answers.log"


def test_a_server_under_model_servers_is_asked_nothing_in_replay(project):
    log = with_a_started_model(project)
    with reserved_port() as project.env["MODEL_PORT"]:
        line = f'model_servers = ["127.0.0.1:{project.env["MODEL_PORT"]}"]'
        project.settings(line)
        project.prepare()
        answers = log.read_text().split()
        assert "model_servers" not in project.pytest().stdout
        assert project.outputs() == dict(zip("ab", answers, strict=True))
        assert log.read_text().split() == answers

        project.settings("")  # it has recordings, so the gate says what would bring them back
        assert line in project.pytest(code=1).stdout


def test_a_child_that_answers_on_a_models_route_by_itself_runs_in_replay(project):
    with_a_started_model(project)
    project.edit("model.py", "uuid.uuid4().hex", '"by rule"')
    with reserved_port() as project.env["MODEL_PORT"]:
        [warning] = project.record_once().warnings
        assert "model_servers = [" in warning
        project.prepare()
        project.edit("model.py", "by rule", "broken")
        assert project.check(code=1).cases["a"]["output"] == "broken"
    assert project.recordings() == []


def test_what_a_gateway_answers_by_itself_is_code_under_test_too(project):
    guarded = WEB.replace(
        "    reply = client.post(URL, json=request).json()\n",
        """    if request["messages"][-1]["content"] == "a":
        return {"choices": [{"message": {"content": finish("No")}, "finish_reason": "stop"}]}
    reply = client.post(URL, json=request).json()
""",
    )
    for name, text in {"handlers": HANDLERS, "web": guarded, "starting": STARTING}.items():
        project.write(f"{name}.py", text)
    project.cases("a", "b")
    project.write("tests/test_servers.py", SUITES)
    project.env["WEB_PORT"] = "0"
    project.record("gateway_in_a_thread")
    project.edit("handlers.py", '"."', '"?"')
    assert project.check("gateway_in_a_thread", code=1).cases["a"]["output"] == "No?"


def test_a_server_whose_parent_has_gone_is_still_the_runs_own(project):
    top = """
        import psutil, subprocess, sys
        from starting import wait_until_up

        @pytest.fixture(scope="session")
        def site():
            port = int(os.environ["SITE_PORT"])
            line = f"{sys.executable} model.py {port} >/dev/null 2>&1 & echo $!"
            server = psutil.Process(int(subprocess.check_output(line, shell=True)))
            try:
                wait_until_up(url := f"http://127.0.0.1:{port}")
                yield url
            finally:
                server.kill()
    """
    project.write("model.py", MODEL)
    project.write("starting.py", STARTING)
    project.suite("return client.get(site).json()", top=top, head="def demo(case, site)")
    with reserved_port() as project.env["SITE_PORT"]:
        project.prepare()
        project.edit("model.py", '"ok"', '"broken"')
        assert project.check(code=1).cases["a"]["output"] == "broken"
