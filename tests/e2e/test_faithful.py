"""Through the real command: cookies, packed bodies, timeouts, blockbuster and formatters."""

import gzip
import shutil
import time
from pathlib import Path

import pytest

from tests.support.formatters import reformat
from tests.support.provider import Reply


def test_an_app_reads_a_csrf_cookie_a_raw_body_and_a_reason(project, provider, monkeypatch):
    packed = gzip.compress(b'{"stock": 3}', mtime=7)

    def answer(heard):
        if heard.method == "GET":
            return Reply(packed, headers={"Content-Encoding": "gzip", "Set-Cookie": "csrftoken=f0rm; Path=/"})
        is_proved = heard.headers["cookie"] == f"csrftoken={heard.headers['x-form']}"
        return Reply({}, 201 if is_proved else 403)

    provider.answer = answer
    monkeypatch.setattr(provider._server.RequestHandlerClass, "responses", {201: ("Order Placed", "")})
    body = """
        with requests.Session() as session:
            page = session.get(SHOP, stream=True).raw.read()
            order = session.post(SHOP, headers={"x-form": session.cookies["csrftoken"]})
        return page.hex(), order.reason
    """
    project.cases("a")
    project.suite(body, top=f"import requests\nSHOP = '{provider.url}/shop'")
    project.record()
    assert project.outputs() == {"a": [packed.hex(), "Order Placed"]}


def test_a_timeout_that_is_cut_short_is_named_and_record_mends_it(project, provider):
    provider.answer = lambda heard: time.sleep(1.1) or "A"
    project.cases("a")
    project.suite()
    project.prepare()
    project.edit("app.py", "verify=False)  #", "verify=False, timeout=1)  #")
    assert "would now time out: the client's timeout is 1 s" in project.harness("check", code=3).text
    provider.answer = lambda heard: "A"
    project.record_once()
    assert project.check(code=None).suite["misses"] == 0


BLOCKBUSTER = """
import pytest
from blockbuster import blockbuster_ctx

@pytest.fixture(autouse=True)
def blockbuster():
    with blockbuster_ctx():
        yield
"""
UNDER_BLOCKBUSTER = """
import aiohttp

async_client = httpx.AsyncClient(verify=False)

async def ask_async(text):
    response = await async_client.post(URL, json=payload(text))
    return response.json()["choices"][0]["message"]["content"]

@pytest.mark.replay
@pytest.mark.asyncio
async def test_marked():
    assert await asyncio.gather(ask_async("x"), ask_async("y")) == ["X", "Y"]
    async with aiohttp.ClientSession() as session:
        await session.post(URL, json=payload("z"))
    assert [call.text for call in harness.calls()] == ["X", "Y", "Z"]
    child = await asyncio.create_subprocess_exec(sys.executable, "-S", "-c", CHILD, json.dumps(payload("c")))
    assert await child.wait() == 0
    with pytest.raises(Exception, match="Blocking call"):  # the app's own are still found
        os.listdir()

CHILD = '''
import os, sys, urllib.request
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", sys.argv[1].encode()).read()
'''
"""


def test_async_calls_under_blockbuster(project):
    project.env["PYTEST_ADDOPTS"] = project.env["PYTEST_ADDOPTS"].replace("-p no:asyncio", "")
    project.write("tests/conftest.py", BLOCKBUSTER)
    top = f"import sys\n{UNDER_BLOCKBUSTER}"
    project.suite("return await ask_async(case.input)", top=top, head="async def demo(case)")
    project.prepare()
    assert "3 passed" in project.pytest().text
    project.edit("app.py", "one word", "a word")
    said = project.pytest(code=3).text
    assert "no recording" in said
    assert "harness itself failed" not in said


@pytest.fixture
def accepted(project):
    top = "def brief(case, output):\n    return True"
    project.cases({"id": "a", "input": "a" * 1200})
    project.suite("return {'z': ask(case.input, top_p=1.0), 'a': 2.0}", top=top, metrics="correct, brief")
    project.prepare()
    return project


def test_formatted_files_give_the_same_verdict(accepted):
    project = accepted
    project.harness("rebuild", "demo")
    for folder in ("cassettes", "baselines"):
        reformat(project.root / folder, "pretty-format-json")
        reformat(project.root / folder, "CRLF")
    assert project.check().suite["verdict"] == "same"
    assert project.harness("diff", "baselines/demo.json", "demo", "--json").suite["lead"] == "correct"
    project.accept()


def test_a_baseline_whose_numbers_a_formatter_changed_is_named(accepted):
    for folder in ("cassettes", "baselines"):
        reformat(accepted.root / folder, "jq -S")
    said = " ".join(accepted.harness("check", code=1).text.split())
    assert "The baseline has been rewritten" in said
    assert "baselines/demo/cases/a-" in said


def test_format_1_opens_with_its_keys_sorted(project):
    shutil.copytree(Path(__file__).parents[1] / "format_1", project.root, dirs_exist_ok=True)
    reformat(project.root, "pretty-format-json")
    assert {suite["verdict"] for suite in project.check().json["suites"]} == {"same"}
