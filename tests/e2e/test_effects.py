"""A tool's reply belongs to one case, and a live call never builds on state that was only replayed."""

import contextlib
import re
import socket
import threading
from types import SimpleNamespace

import pytest

from tests.support.project import UserProject
from tests.support.provider import Provider, failure
from tests.support.shop import SHOP_CLIENT, shop_for

SAYS_LIVE = re.compile(r"\blive\b", re.IGNORECASE)


@pytest.fixture
def shop(project):
    with shop_for(project) as server:
        yield server


def replay(project, shop, *, code, env=None):
    """Return the outputs of a replay in one process, of which no server heard."""
    heard = len(shop.heard), len(project.provider.heard)
    project.pytest(code=code, env=env)
    assert (len(shop.heard), len(project.provider.heard)) == heard
    return project.outputs()


@pytest.mark.parametrize(
    "body",
    [
        'shop("POST", "/all/cart", item=case.id); return shop("POST", "/all/checkout")["bought"]',
        'shop("PUT", "/all/note", text=case.id); return [shop("GET", "/all/note")["text"]]',
    ],
    ids=["checkout", "note"],
)
def test_cases_that_send_the_same_request_each_get_their_own_reply(project, shop, body):
    project.cases("tea", "jam", "oats")
    project.suite(body, top=SHOP_CLIENT)
    own = {"tea": ["tea"], "jam": ["jam"], "oats": ["oats"]}
    project.record_once()
    assert project.outputs() == own
    assert replay(project, shop, code=1) == own


@contextlib.contextmanager
def running_mcp_server():
    import uvicorn
    from mcp.server import MCPServer

    tools = MCPServer("tools", log_level="WARNING")

    @tools.tool()
    def shout(text: str) -> str:
        return text.upper()

    config = uvicorn.Config(tools.streamable_http_app(), log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            thread.join()


def test_each_case_opens_its_own_mcp_session(project):
    # "legacy" makes the handshake that opens a session. "auto" is the client's default, and needs none.
    modes = {"a": "legacy", "b": "legacy", "c": "auto", "d": "auto"}
    project.cases(*({"id": name, "input": mode, "expected": name.upper()} for name, mode in modes.items()))
    body = """
        async with mcp.Client(os.environ["TOOLS"], mode=case.input) as tools:
            return (await tools.call_tool("shout", {"text": case.id})).content[0].text
    """
    project.suite(body, top="import mcp", head="async def demo(case)")
    own = {name: name.upper() for name in modes}
    with running_mcp_server() as project.env["TOOLS"]:
        project.record_once()
    assert project.outputs() == own
    project.pytest(code=1)
    assert project.outputs() == own


@pytest.fixture(scope="module")
def restart(tmp_path_factory):
    """Cases start a job and poll it. The shop forgets the jobs, and then the app also fetches results."""
    polls = """
        job = "/all/jobs/" + shop("POST", "/all/jobs", task=ask(case.input))["id"]
        while shop("GET", job)["status"] != "done":
            pass
    """
    fetches = """
        if case.id == "b":
            ask("paid for before the restart")
        return shop("GET", job + "/result")
    """
    with contextlib.closing(Provider()) as provider:
        project = UserProject(tmp_path_factory.mktemp("restart") / "project", provider)
        with shop_for(project) as shop:
            project.suite(polls, top=SHOP_CLIENT)
            project.prepare()
            old_jobs = {heard.path for heard in shop.heard if heard.method == "GET"}
            shop.forget()
            shop.heard.clear()
            provider.heard.clear()
            project.suite(polls + fetches, top=SHOP_CLIENT)
            plan = project.harness("rebuild", "demo", "--plan").text
            heard_of_plan = shop.heard + provider.heard
            said = project.record().text
            yield SimpleNamespace(
                old_jobs=old_jobs,
                plan=plan,
                heard_of_plan=heard_of_plan,
                said=said,
                shop=shop,
                prompts=[heard.prompt for heard in provider.heard],
                recorded=project.outputs(),
                replayed=replay(project, shop, code=1),
            )


def test_a_case_that_needs_more_of_an_old_job_runs_afresh(restart):
    assert restart.recorded == restart.replayed == {"a": {"result": ["A"]}, "b": {"result": ["B"]}}
    assert restart.shop.requests.count("POST /all/jobs") == 2
    assert not restart.old_jobs & {heard.path.removesuffix("/result") for heard in restart.shop.heard}


def test_a_restart_pays_for_no_model_call_again(restart):
    assert "POST /all/jobs" in restart.shop.requests
    assert restart.prompts == ["paid for before the restart"]


def test_record_says_that_effects_run_live_again(restart):
    assert SAYS_LIVE.search(restart.said), restart.said


def test_a_plan_warns_that_effects_would_run_live_again(restart):
    assert restart.heard_of_plan == []
    assert SAYS_LIVE.search(restart.plan), restart.plan


def test_while_only_a_prompt_is_new_the_recorded_effects_are_reused(project, shop):
    body = """
        shop("PUT", f"/{case.id}/note", text=case.id)
        answer = ask(shop("GET", f"/{case.id}/note")["text"])
        shop("POST", f"/{case.id}/cart", item=case.id)
        return [answer, shop("POST", f"/{case.id}/checkout")["bought"]]
    """
    project.cases("a")
    project.suite(body, top=SHOP_CLIENT)
    project.record_once()
    shop.heard.clear()
    project.edit("app.py", "in one word", "briefly")
    project.provider.answer = lambda heard: "briefly " + heard.prompt
    said = project.record().text
    assert project.outputs() == {"a": ["briefly a", ["a"]]}
    assert shop.heard == []
    assert not SAYS_LIVE.search(said), said


def test_swapped_writes_are_a_change_until_it_is_accepted(project, shop):
    body = 'for action in {}: shop("POST", "/all/" + action)'
    project.cases("a")
    project.suite(body.format(["backup", "delete"]), top=SHOP_CLIENT)
    project.prepare()
    project.suite(body.format(["delete", "backup"]), top=SHOP_CLIENT)
    assert project.check(code=1).suite["verdict"] == "changed"
    assert shop.requests == ["POST /all/backup", "POST /all/delete"]
    project.record()
    replay(project, shop, code=1)
    project.accept()
    replay(project, shop, code=0)


CONCURRENT = """
from concurrent.futures import ThreadPoolExecutor

ITEMS = ["tea", "jam", "oats", "rice"]
LAST = os.environ["LAST"]  # this write waits for all the others


def on_a_pool(cart):
    done = {item: threading.Event() for item in ITEMS}

    def add(item):
        for other in set(ITEMS) - {LAST} if item == LAST else ():
            done[other].wait()
        shop("POST", cart, item=item)
        done[item].set()

    with ThreadPoolExecutor(2) as pool:  # so a thread makes several writes, and not always the same ones
        list(pool.map(add, ITEMS))


async def gathered(cart):
    done = {item: asyncio.Event() for item in ITEMS}

    async def add(item):
        for other in set(ITEMS) - {LAST} if item == LAST else ():
            await done[other].wait()
        await http.post(os.environ["SHOP"] + cart, json={"item": item})
        done[item].set()

    async with httpx.AsyncClient(verify=False) as http:
        await asyncio.gather(*map(add, ITEMS))
"""


def test_concurrent_writes_are_the_same_in_any_order(project, shop):
    body = """
        cart = f"/{case.id}/cart"
        on_a_pool(cart) if case.id == "pool" else asyncio.run(gathered(cart))
        return sorted(shop("POST", f"/{case.id}/checkout")["bought"])
    """
    project.cases("pool", "gather")
    project.suite(body, top=SHOP_CLIENT + CONCURRENT)
    project.env["LAST"] = "tea"
    project.prepare()
    bought = ["jam", "oats", "rice", "tea"]
    assert replay(project, shop, code=0, env={"LAST": "jam"}) == {"pool": bought, "gather": bought}
    shop.heard.clear()
    project.record_once(env={"LAST": "rice"})
    assert shop.heard == []


def test_a_wide_fixtures_session_is_made_afresh_for_a_new_case(project, shop):
    fixture = """
@pytest.fixture(scope="session")
def session():
    return shop("POST", "/all/sessions")["id"]
"""
    body = 'return shop("GET", f"/all/sessions/{session}/prices/{case.id}")'
    project.suite(body, top=SHOP_CLIENT + fixture, head="def demo(case, session)")
    project.record_once()
    shop.forget()
    shop.heard.clear()
    project.cases("a", "b", "c")
    project.record()
    priced = {name: {"priced": name} for name in "abc"}
    assert project.outputs() == priced
    assert shop.requests[0] == "POST /all/sessions"
    assert replay(project, shop, code=1) == priced


def test_variants_with_different_writes_each_get_their_own_reads(project, shop):
    body = """
        shop("POST", "/all/reset")
        shop("PUT", "/all/note", text=text)
        return shop("GET", "/all/note")["text"]
    """
    options = 'variants={"one": {"text": "first"}, "two": {"text": "second"}}'
    project.cases("a")
    project.suite(body, top=SHOP_CLIENT, options=options, head="def demo(case, text)")

    def outputs():
        cards = [suite["card"] for suite in project.receipt()["suites"]]
        return {card["name"]: card["rows"][0]["output"] for card in cards}

    project.record()
    assert outputs() == {"demo.one": "first", "demo.two": "second"}
    replay(project, shop, code=1)
    assert outputs() == {"demo.one": "first", "demo.two": "second"}


def test_a_change_to_a_wide_fixtures_writes_makes_its_cases_reads_stale(project, shop):
    fixture = """
@pytest.fixture(scope="session")
def note():
    shop("PUT", "/all/note", text=os.environ["NOTE"])
"""
    project.suite(
        'return shop("GET", "/all/note")["text"]', top=SHOP_CLIENT + fixture, head="def demo(case, note)"
    )
    project.env["NOTE"] = "good"
    project.prepare()
    project.env["NOTE"] = "broken"
    project.record("-k", "demo[a]")
    project.pytest("-k", "demo[b]", code=1)
    project.record()
    assert project.outputs() == {"a": "broken", "b": "broken"}


@pytest.mark.parametrize(("scope", "workers"), [("module", "0"), ("session", "2")])
def test_no_instance_of_a_fixture_gets_a_session_that_another_has_ended(project, shop, scope, workers):
    project.write(
        "tests/conftest.py",
        f"""
import pytest
from app import *
{SHOP_CLIENT}
@pytest.fixture(scope="{scope}")
def session():
    yield shop("POST", "/all/sessions")["id"]
    shop("POST", "/all/reset")
""",
    )
    body = 'return shop("GET", f"/all/sessions/{session}/prices/{case.id}")'
    project.suite(body, top=SHOP_CLIENT, head="def other(case, session)")
    (project.root / "tests/test_demo.py").rename(project.root / "tests/test_other.py")
    project.suite(body, top=SHOP_CLIENT, head="def demo(case, session)")
    project.record("-n", workers)
    rows = [row for suite in project.receipt()["suites"] for row in suite["card"]["rows"]]
    assert [row["output"] for row in rows] == [{"priced": "a"}, {"priced": "b"}] * 2


def test_a_cases_teardown_is_held_to_its_recorded_writes(project, shop):
    fixture = """
@pytest.fixture
def cleaned():
    yield
    for _ in range(int(os.environ.get("TIMES", 1))):
        shop("POST", "/all/delete")
"""
    project.suite(top=SHOP_CLIENT + fixture, head="def demo(case, cleaned)")
    project.prepare()
    project.pytest()
    assert "teardown makes other calls" in project.pytest(env={"TIMES": "40"}, code=3).stdout


def test_variants_that_start_again_still_see_the_same_replies(project, shop):
    start = 'job = shop("POST", "/all/jobs", task="t")["id"]\n'
    options = {"top": SHOP_CLIENT, "options": 'variants={"one": {}, "two": {}}'}
    project.cases("a")
    project.suite(start, **options)
    project.record_once()
    project.suite(start + 'return [job, shop("GET", "/all/jobs/" + job)]', **options)
    project.record()
    one, two = (suite["card"]["rows"][0]["output"] for suite in project.receipt()["suites"])
    assert one == two == ["job-2", {"status": "running"}]


SESSIONS = """
@pytest.fixture(scope="session")
def session():
    return shop("POST", "/all/sessions")["id"]

@pytest.fixture(scope="session")
def note():
    shop("PUT", "/all/note", text="ready")

@pytest.fixture(scope="session")
def cleaned():
    yield
    shop("POST", "/all/delete")
"""
PRICE = 'return shop("GET", f"/all/sessions/{session}/prices/{case.id}")'


def test_a_fixture_that_a_case_asks_for_as_it_runs_starts_again_too(project, shop):
    body = f'session = request.getfixturevalue("session")\n{PRICE}'
    project.suite(body, top=SHOP_CLIENT + SESSIONS, head="def demo(case, request)")
    project.record_once()
    shop.forget()
    project.cases("a", "b", "c")
    project.record()
    assert project.outputs() == {name: {"priced": name} for name in "abc"}


def test_two_fixtures_do_not_restart_each_other(project, shop):
    project.suite(PRICE, top=SHOP_CLIENT + SESSIONS, head="def demo(case, session)")
    project.record_once()
    project.suite(PRICE, top=SHOP_CLIENT + SESSIONS, head="def demo(case, note, session)")
    project.record()
    assert shop.requests.count("POST /all/sessions") == 2


def test_a_fixture_cleans_up_live_after_a_case_that_wrote_live(project, shop):
    body = 'shop("POST", "/all/cart", item=case.id)'
    project.suite(body, top=SHOP_CLIENT + SESSIONS, head="def demo(case, cleaned)")
    project.record_once()
    shop.heard.clear()
    project.cases("a", "b", "c")
    project.record_once()
    assert shop.requests == ["POST /all/cart", "POST /all/delete"]


def test_a_fixture_that_starts_again_keeps_no_mark_of_an_outage_that_it_made_good(project, shop):
    project.provider.answer = lambda heard: failure(503) if heard.json["model"] == "gpt-4o" else "Yes."
    fixture = """
@pytest.fixture(scope="session")
def cart():
    shop("POST", "/all/cart", item="pear")
    # More.
"""
    project.cases("a")
    project.suite(top=SHOP_CLIENT + fixture, head="def demo(case, cart)")
    project.record()
    more = """try:
        ask("Warm up", model="gpt-4o")
    except httpx.HTTPError:
        ask("Warm up")
    shop("POST", "/all/cart", item="fig")"""
    project.edit("tests/test_demo.py", "# More.", more)
    assert "all of their service calls run live again" in project.record().text
