"""Python functions that a suite names in `tools=`."""

import asyncio
import contextlib
import importlib
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from harness.errors import CallRefused, UsageError
from harness.intercept.tools.functions import Functions
from tests.support.in_process import hooks_in_place
from tests.support.provider import Reply

SHOP = """
import asyncio, functools

ran = []


def lookup(id: int, /, limit=10, *more, exact=False, **filters):
    "Find an order."
    ran.append(id)
    return id, limit, more, exact, filters


def run(name):
    return JOBS[name]()


def rows():
    yield 1


async def fetch(id, seconds=0):
    ran.append(id)
    await asyncio.sleep(seconds)
    return {}[id]


def append(items):
    items.append(1)


class Base:
    def get(self, id):
        ran.append(id)
        return id


class Store(Base):
    def get(self, id):
        return super().get(id)

    @classmethod
    def count(cls, id):
        return ran.append(id)

    @staticmethod
    def total(id):
        return ran.append(id)


def register(function):
    JOBS[function.__name__] = function
    return function


def connected(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        ran.append("connect")
        return function(object(), *arguments)

    return wrapper


JOBS = {}


@(lambda function: register(function) and "gone")
def hidden(id):
    ran.append(id)


@connected
def query(connection, id):
    return id


@functools.cache
@register
def cached(id):
    ran.append(id)
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    (tmp_path / "tool_shop.py").write_text(SHOP)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("tool_shop")
    del sys.modules["tool_shop"]


@pytest.fixture
def run_of(tmp_path, shop):
    @contextlib.contextmanager
    def run_of(*names, live=False, suite="demo"):
        shop.ran.clear()
        with hooks_in_place(tmp_path, live=live) as run:
            Functions(run.recorder).add(suite, [f"tool_shop:{name}" for name in names])
            yield run

    return run_of


@pytest.fixture
def case(run_of):
    @contextlib.contextmanager
    def case(*names, **options):
        with run_of(*names, **options) as run, run.case():
            yield run

    return case


def test_replay_returns_the_result_through_an_earlier_reference(shop, case):
    lookup = shop.lookup
    for live in (True, False):
        with case("lookup", live=live):
            assert lookup(1, 2, 3, exact=True, id=4) == (1, 2, (3,), True, {"id": 4})
    assert shop.ran == []


def test_positional_keyword_and_default_arguments_are_one_call(shop, case):
    with case("lookup", live=True) as run:
        shop.lookup(1), shop.lookup(1, 10), shop.lookup(1, limit=10), shop.lookup(1.0), shop.lookup(True)
    assert [entry.n for entry in run.ledger.entries] == [0, 1, 2, 0, 0]


def test_other_arguments_miss(shop, case):
    with case("lookup", live=True):
        shop.lookup(1)
    with case("lookup") as run, pytest.raises(CallRefused):
        shop.lookup(2)
    assert ([problem.kind for problem in run.ledger.problems], shop.ran) == (["miss"], [])


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("Store.get", lambda shop: shop.Store().get(1)),
        ("Store.count", lambda shop: shop.Store.count(1)),
        ("Store.total", lambda shop: shop.Store().total(1)),
        ("hidden", lambda shop: shop.JOBS["hidden"](1)),
        ("query", lambda shop: shop.query(1)),
        ("cached", lambda shop: shop.JOBS["cached"](1)),
    ],
)
def test_methods_and_decorated_functions_do_not_run_in_replay(shop, case, name, call):
    with case(name, live=True):
        result = call(shop)
    assert shop.ran
    with case(name):
        assert (call(shop), shop.ran) == (result, [])


def test_a_langchain_tool_does_not_run_in_replay(shop, case):
    pytest.importorskip("langchain_core")
    source = '@tool\ndef stock(id: int):\n "Count."\n return ran.append(id) or 5'
    exec(f"from langchain_core.tools import tool\n{source}", vars(shop))
    for live in (True, False):
        with case("stock", live=live):
            assert shop.stock.invoke({"id": 1}) == 5
    assert shop.ran == []


def test_a_function_looks_the_same_to_a_library_that_makes_its_schema(shop, case):
    def looks():
        return inspect.signature(shop.lookup), shop.lookup.__doc__, inspect.getsource(shop.lookup)

    before = looks()
    with case("lookup"):
        assert looks() == before


def test_an_async_tools_error_is_free_data_and_is_raised_again(shop, case):
    for live in (True, False):
        with case("fetch", live=live) as run, pytest.raises(KeyError, match="7"):
            asyncio.run(shop.fetch(7))
    [entry] = run.ledger.entries
    assert (shop.ran, entry.call.failure, entry.call.cost, entry.take.ask_again) == ([], None, 0, False)


def test_a_call_that_the_app_gave_up_on_times_out_again(shop, case):
    for live in (True, False):
        with case("fetch", live=live) as run, pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(shop.fetch(7, 600), 0.01))
    assert shop.ran == run.ledger.problems == []


def test_another_suite_runs_the_function(shop, case):
    with case("lookup"):
        pass
    with case("lookup", suite="other"):
        shop.lookup(1)
    assert shop.ran == [1]


def test_a_thread_that_outlives_its_case_is_refused(shop, run_of):
    def late():
        over.wait()
        with contextlib.suppress(CallRefused):
            shop.lookup(1)

    over, thread = threading.Event(), threading.Thread(target=late)
    with run_of("lookup") as run:
        with run.case() as ledger:
            ledger.case = "a"
            thread.start()
        over.set()
        thread.join()
    assert (shop.ran, [problem.kind for problem in run.recorder.strays.ledger.problems]) == ([], ["blocked"])


def test_a_module_that_is_reloaded_in_a_case_leaves_no_verdict(shop, case):
    with case("lookup") as run:
        importlib.reload(shop)
    assert "imported anew" in run.ledger.problems[0].message


def test_nothing_that_a_live_tool_does_is_recorded(shop, case, provider):
    def job():
        get()
        shop.lookup(1)
        pool.submit(get).result()
        (thread := threading.Thread(target=get)).start()
        thread.join()
        script = "import os, urllib.request as web; web.urlopen(os.environ['OPENAI_BASE_URL'])"
        subprocess.run(
            [sys.executable, "-S", "-c", script], env={"OPENAI_BASE_URL": provider.url}, check=True
        )

    def get():
        httpx.get(provider.url, verify=False)

    provider.answer, shop.JOBS["job"] = lambda heard: Reply({}), job
    with case("run", "lookup", live=True) as run, ThreadPoolExecutor(1) as pool:
        shop.run("job")
        pool.submit(get).result()  # the app's own, on the worker that the tool started
    assert ([entry.request.method for entry in run.ledger.entries], len(provider.heard)) == (
        ["CALL", "GET"],
        5,
    )


def test_a_tool_that_calls_a_model_is_warned_of(shop, case, provider):
    url, body = f"{provider.url}/v1/chat/completions", {"model": "m", "messages": [{"content": "a"}]}
    shop.JOBS["job"] = lambda: httpx.post(url, json=body, verify=False).status_code
    with case("run", live=True) as run:
        shop.run("job"), shop.run("job")
    [warning] = run.recorder.warnings
    assert "tool_shop:run calls a model" in warning


@pytest.mark.parametrize(
    ("name", "argument", "words"),
    [
        ("run", "job", "returned a builtins:object"),
        ("lookup", object(), 'ignore_fields = ["arguments.id"]'),
        ("append", [], "changed one of its arguments"),
    ],
)
def test_what_cannot_be_kept_is_a_problem_of_the_case(tmp_path, shop, case, name, argument, words):
    shop.JOBS["job"] = object
    with case(name, live=True) as run, contextlib.suppress(Exception):
        getattr(shop, name)(argument)
    assert words in run.ledger.problems[0].message
    assert not list(tmp_path.glob("cassettes/demo/*.json"))


def test_an_ignored_argument_may_be_anything(tmp_path, shop, case):
    (tmp_path / "pyproject.toml").write_text('[tool.harness]\nignore_fields = ["arguments.id"]')
    for live in (True, False):
        with case("hidden", live=live):
            shop.JOBS["hidden"](object())
    assert shop.ran == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("tool_shop.lookup", '"module:function"'),
        ("tool_shed:lookup", "No module named 'tool_shed'"),
        ("tool_shop:lokup", "Did you mean lookup?"),
        ("tool_shop:Store", "Name a function or a method"),
        ("os:getcwd", "written in Python"),
        ("tool_shop:rows", "returns a list"),
    ],
)
def test_a_wrong_name_is_a_usage_error(shop, name, words):
    with pytest.raises(UsageError) as raised:
        Functions(type("Recorder", (), {"watchers": []})).add("demo", [name])
    assert str(raised.value).startswith(f'suite demo: tools has "{name}".')
    assert words in str(raised.value)


def test_faults_and_show_cover_a_recorded_tool(project):
    project.write("db.py", "def lookup(id):\n    return open('orders.txt').read() + id\n")
    project.write("orders.txt", "Shipped on Monday: ")
    body = """
    try:
        found = lookup(case.input)
    except RuntimeError:
        found = lookup(case.input)
    return ask(found) if case.id == "a" else found
    """
    project.suite(body, top="from db import lookup", options='tools=["db:lookup"]')
    project.prepare()
    (project.root / "orders.txt").unlink()
    faults = project.harness("faults", "--json").suite["faults"]
    assert faults["tool_cut"] == {"handled": 0, "loud": 0, "silent": 1, "propagated": 1}
    assert faults["tool_error"] == {"handled": 2, "loud": 0, "silent": 0, "propagated": 0}
    assert 'request: {"arguments": {"id": "b"}}' in project.harness("show", "demo", "b").text
