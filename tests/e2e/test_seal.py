"""The seal in real runs."""

import shutil

import psutil
import pytest

from tests.support.in_process import own_seal
from tests.support.project import wait_until
from tests.support.provider import Provider, Reply

AGENT = """
import {readFileSync} from "node:fs";

const {baseUrl, stock} = JSON.parse(readFileSync("agent.json"));
try {
  const content = process.argv[2] + await (await fetch(stock)).text();
  const body = JSON.stringify({model: "gpt-4o-mini", messages: [{role: "user", content}]});
  const reply = await fetch(baseUrl + "/chat/completions", {method: "POST", body});
  console.log((await reply.json()).choices[0].message.content);
} catch {
  console.log("A3");
}
"""
SERVER = """
import sys, urllib.request
from mcp.server import MCPServer

server = MCPServer("stock")


@server.tool()
def count() -> str:
    return urllib.request.urlopen(sys.argv[1]).read().decode()


server.run()
"""


@pytest.fixture(autouse=True)
def sealed():
    own_seal()


@pytest.fixture
def stock():
    server = Provider()
    server.answer = lambda heard: Reply(b"3")
    yield server
    server.close()


def test_a_node_agent_with_a_config_file_replays_and_cannot_swallow_an_edit(project, provider, stock):
    if shutil.which("node") is None:
        pytest.skip("node is not installed")
    project.write("agent.mjs", AGENT)
    project.write("agent.json", f'{{"baseUrl": "{provider.url}/v1", "stock": "{stock.url}/stock?item="}}')
    call = "return subprocess.check_output(['node', 'agent.mjs', case.input], text=True).strip()"
    project.suite(call, top="import subprocess")
    project.prepare()
    assert project.outputs() == {"a": "A3", "b": "B3"}
    stock.close()
    assert "not cut off from the network" not in project.pytest("-n", "2").text
    project.edit("agent.mjs", "process.argv[2] +", '"Please: " + process.argv[2] +')
    assert project.check(code=3).suite["verdict"] == "no_verdict"
    assert (len(provider.heard), len(stock.heard)) == (2, 2)


def test_a_stdio_mcp_server_with_a_bare_environment_is_recorded(project, stock):
    project.write("server.py", SERVER)
    project.cases("a")
    project.suite(
        f"""
        server = mcp.StdioServerParameters(command=sys.executable, args=["server.py", "{stock.url}"])
        async with mcp.Client(server) as client:
            return (await client.call_tool("count")).content[0].text
        """,
        top="import mcp, sys",
        head="async def demo(case)",
    )
    project.record()
    assert (project.outputs(), len(stock.heard)) == ({"a": "3"}, 1)


def test_a_run_inside_a_case_says_in_one_line_that_it_is_not_sealed(project):
    project.cases("a")
    project.suite(
        """
        if os.environ.get("INNER"):
            return "A"
        command = [sys.executable, "-m", "pytest"]
        said = subprocess.run(command, env=os.environ | {"INNER": "1"}, capture_output=True, text=True).stdout
        return [line.partition(". ")[0] for line in said.splitlines() if "cut off" in line]
        """,
        top="import subprocess, sys",
    )
    outer = project.check(code=1)
    reason = "another run or a sandbox watches its connections already"
    assert (outer.json["warnings"], outer.cases["a"]["output"]) == (
        [],
        [f"This run is not cut off from the network: {reason}"],
    )


def test_a_run_leaves_no_process_and_no_bundle_behind(project, tmp_path):
    (temp := tmp_path / "temp").mkdir()
    project.suite("return subprocess.call('true')", top="import subprocess")
    project.pytest("-n", "2", code=1, env={"TMPDIR": str(temp)})
    assert not list(temp.glob("harness-*"))
    wait_until(lambda: str(project.root) not in [each.info["cwd"] for each in psutil.process_iter(["cwd"])])
