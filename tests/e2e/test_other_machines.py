"""What differs on macOS and Windows, simulated here."""

import socket
import subprocess
import sys
import urllib.request

import psutil
import pytest

from harness.errors import CallRefused
from tests.support.children import CLIENTS, messages
from tests.support.in_process import own_seal, running

AS_ON_WINDOWS = """
import sys, time, zoneinfo

vars(time).pop("tzset", None)
zoneinfo.reset_tzpath([])
sys.modules["tzdata"] = None
"""
WITHOUT_UNIX = """
import asyncio, os, psutil, select, selectors, signal, socket, sys

sys.modules.update(fcntl=None, resource=None)
for owner, names in [
    (os, ["fork", "register_at_fork", "posix_spawn", "posix_spawnp", "sched_getaffinity"]),
    (select, ["poll"]),
    (selectors, ["PollSelector"]),
    (signal, ["SIGURG", "pthread_kill"]),
    (socket, ["MSG_DONTWAIT"]),
]:
    for name in names:
        vars(owner).pop(name, None)
"""
SEND_TO_FAKE = """
from harness.intercept.proxy.senders import Senders

send = Senders.send


def send_to_fake(senders, request, server):
    request.url = request.url.join("{url}" + request.url.path)
    return send(senders, request, "127.0.0.1")


Senders.send = send_to_fake
"""
SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
sys.stdin.read()
"""
LEAVE_ORPHAN = "import subprocess, sys; subprocess.Popen([sys.executable, '-c', 'open(0).read()'])"
LANGCHAIN = """
import sys
from langchain_openai import ChatOpenAI

print("".join(piece.text for piece in ChatOpenAI(model="gpt-4o-mini").stream(sys.argv[1])))
"""


def test_langchain_sends_the_same_with_and_without_the_seal(project, provider):
    """It asks for a stream's usage only while no base URL is set, so its address is OpenAI's own."""
    pytest.importorskip("langchain_openai")
    project.cases("a")
    project.write("agent.py", LANGCHAIN)
    call = "return subprocess.check_output([sys.executable, 'agent.py', case.input], text=True).strip()"
    project.suite(call, top="import subprocess, sys")
    project.settings("seal = false")
    project.write("conftest.py", SEND_TO_FAKE.format(url=provider.url))
    project.write("app.py", "")
    del project.env["OPENAI_BASE_URL"]
    project.prepare()
    assert provider.heard[0].json["stream_options"] == {"include_usage": True}
    project.settings("")
    assert project.check().cases["a"]["output"] == "A"


def test_a_childs_tunnel_needs_nothing_that_windows_lacks(project, provider):
    project.cases("a")
    project.settings("seal = false")
    project.write("first/sitecustomize.py", WITHOUT_UNIX)
    project.env["PYTHONPATH"] = str(project.root / "first")
    command = [*CLIENTS["curl"](f"{provider.url}/v1/chat/completions"), "--proxytunnel"]
    body = f"return json.loads(subprocess.check_output({command!r}))['choices'][0]['message']['content']"
    project.suite(body, top="import subprocess")
    project.prepare()
    project.pytest()
    assert (project.outputs(), len(provider.heard)) == ({"a": "HI"}, 1)


def test_a_child_that_gets_around_the_proxy_is_red_where_the_seal_recorded_it(project, provider):
    own_seal()
    project.cases("a")
    command = [*CLIENTS["curl"](f"{provider.url}/v1/chat/completions"), "--noproxy", "*"]
    project.suite(f"return subprocess.check_output({command!r}, text=True)", top="import subprocess")
    project.prepare()
    project.settings("seal = false")
    assert project.harness("check", code=None).code in (1, 3)  # 3 if its connection lasted until a look


def test_now_works_with_no_zone_database_and_says_that_the_zone_stays(project):
    project.cases("a")
    project.write("conftest.py", AS_ON_WINDOWS)
    call = "return ask(str(datetime.datetime.now(datetime.UTC)))"
    project.suite(call, top="import datetime", options="now='2026-09-02T08:00Z'")
    project.prepare()
    checked = project.check()
    assert checked.cases["a"]["output"] == "2026-09-02 08:00:00+00:00"
    assert sum("the local time zone cannot be set" in each for each in checked.json["warnings"]) == 1


def bypass_as_on_macos(host):
    """What Python 3.11.7 does there, with the system's default exceptions. Later ones look nothing up."""
    settings = {"exclude_simple": False, "exceptions": ["*.local", "169.254/16"]}
    return urllib.request._proxy_bypass_macosx_sysconf(host, settings)


def test_requests_replays_where_urllib_looks_the_host_up_to_choose_a_proxy(tmp_path, provider, monkeypatch):
    requests = pytest.importorskip("requests")
    url, question = "http://model.invalid/v1/chat/completions", {"messages": [{"content": "hi"}]}
    with running(tmp_path, live=True):
        recorded = requests.post(url, json=question, proxies={"http": provider.url}).json()
    monkeypatch.setattr("requests.utils.proxy_bypass", bypass_as_on_macos)
    with running(tmp_path) as replay:
        assert requests.post(url, json=question).json() == recorded
        assert messages(replay) == []
        with pytest.raises(CallRefused):
            socket.gethostbyname("model.invalid")


@pytest.mark.parametrize("error", [OSError, SystemError])
def test_a_process_whose_environment_cannot_be_read_is_passed_over(error, tmp_path, monkeypatch):
    asked = []

    def environ(process):
        asked.append(process)
        raise error

    monkeypatch.setattr(psutil.Process, "environ", environ)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        running(tmp_path) as replay,
        subprocess.Popen([sys.executable, "-c", LEAVE_ORPHAN], **pipes) as parent,
    ):
        parent.wait()
        with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as child:
            assert replay.recorder.traffic.own_servers.has("127.0.0.1", int(child.stdout.readline()))
    assert asked
