"""What each pytest item costs: a case, a marked test, one that misses, and one that is none of ours."""

import json

from benchmarks.measuring import measured, medians, row
from benchmarks.traffic import REPLY
from tests.support.provider import Reply

_APP = """
import os, httpx
from benchmarks.traffic import REPLY, URL, payload

COUNT = int(os.environ["COUNT"])
HEADERS = {"content-type": "application/json"}
mock = httpx.MockTransport(lambda request: httpx.Response(200, content=REPLY, headers=HEADERS))
client = httpx.Client(transport=mock if "MOCK" in os.environ else None)

def ask(number):
    response = client.post(URL, json=payload(number))
    return response.raise_for_status().json()["choices"][0]["message"]["content"][:40]
"""
_SUITE = """
import harness
from app import COUNT, ask

def answered(case, output):
    return bool(output)

@harness.suite(cases=[harness.Case(str(n), n) for n in range(COUNT)], metrics=[answered])
def bench(case):
    return ask(case.input)
"""
_TESTS = """
import pytest
from app import COUNT, ask

{marker}
@pytest.mark.parametrize("number", range(COUNT))
def test_it(number):
    assert ask(number)
"""
# PROMPT stands for an edit to the prompt, which makes every request one that has no recording.
_SDK_APP = """
import os, {sdk}
from benchmarks.traffic import payload

client = {sdk}.{client}(api_key="sk-bench-12345", base_url=os.environ["BENCH_URL"])

def ask(number):
    text = os.environ.get("PROMPT", "Sum this up. ") + payload(number)["messages"][1]["content"]
    return client.{method}(model="a-model", max_tokens=99, messages=[dict(role="user", content=text)])
"""
_SDK_TESTS = """
import pytest
from app import ask

@pytest.mark.replay
@pytest.mark.parametrize("number", range({count}))
{define} test_it(number):
    assert ({wait} ask(number)).id
"""
_SDK_SUITE = """
import harness
from app import ask

@harness.suite(cases=[harness.Case(str(n), n) for n in range({count})])
def bench(case):
    return ask(case.input).id
"""
_OPENAI = {"sdk": "openai", "client": "OpenAI", "method": "chat.completions.create"}
_ANTHROPIC = {"sdk": "anthropic", "client": "Anthropic", "method": "messages.create"}
_SYNC, _ASYNC = {"define": "def", "wait": ""}, {"define": "async def", "wait": "await"}
_MISSING = {
    "marked openai tests": (_OPENAI, _SDK_TESTS, _SYNC),
    "marked async openai tests": (_OPENAI | {"client": "AsyncOpenAI"}, _SDK_TESTS, _ASYNC),
    "marked anthropic tests": (_ANTHROPIC, _SDK_TESTS, _SYNC),
    "openai cases": (_OPENAI, _SDK_SUITE, {}),
}
_UNMARKED = """
import asyncio, json, logging, os, time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock
import pydantic, pytest

pytestmark = pytest.mark.parametrize("number", range(int(os.environ["ROUNDS"])))

class Line(pydantic.BaseModel):
    sku: str
    price: float

class Order(pydantic.BaseModel):
    id: int
    lines: list[Line]

def order(number):
    return Order(id=number, lines=[Line(sku=f"sku-{n}", price=n / 4) for n in range(20)])

def total(order):
    logging.getLogger("shop").info("Adding up order %s", order.id)
    return sum(line.price for line in order.lines)

def test_models(number):
    assert Order.model_validate(order(number).model_dump()) == order(number)

def test_invalid(number):
    with pytest.raises(pydantic.ValidationError):
        Order(id=number, lines=[{"sku": "a"}])

def test_json(number, tmp_path):
    path = tmp_path / "order.json"
    path.write_text(json.dumps(order(number).model_dump()))
    assert json.loads(path.read_text())["id"] == number

def test_sleeps(number):
    time.sleep(0.001)
    assert asyncio.run(asyncio.sleep(0.001, number)) == number

def test_threads(number):
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(total, map(order, range(4)))) == [47.5] * 4

def test_mocks(number, monkeypatch):
    monkeypatch.setenv("SHOP", "test")
    with mock.patch("logging.getLogger") as logger:
        total(order(number))
    logger.return_value.info.assert_called_once()
"""


def _answer(heard):
    if not heard.path.endswith("/messages"):
        return Reply(REPLY)
    content, usage = [{"type": "text", "text": "Done."}], {"input_tokens": 500, "output_tokens": 2}
    message = {
        "id": "msg_1",
        "type": "message",
        "content": content,
        "stop_reason": "end_turn",
        "usage": usage,
    }
    return Reply(json.dumps(message).encode())


def _project(make, app, tests, **variables):
    project = make()
    project.provider.answer = _answer
    project.env |= {"BENCH_URL": project.env["OPENAI_BASE_URL"], **variables}
    project.write("app.py", app)
    project.write("test_it.py", tests)
    return project


def _cpu(project, *command, code=0, **variables):
    def run():
        before, project.env = project.env, project.env | variables
        try:
            return measured(project, *command, code=code).cpu
        finally:
            project.env = before

    return run


def one_more(make, count=1000):
    """The cost of each item past the third, with its share of collecting and of the verdict."""

    def cost_of_one(tests, **variables):
        few, many = (_project(make, _APP, tests, COUNT=str(each), **variables) for each in (3, count))
        for project in (few, many):
            if tests == _SUITE:
                project.settle()
            elif "MOCK" not in variables:
                project.record()
        small, large = _cpu(few, "pytest", "-q"), _cpu(many, "pytest", "-q")
        return lambda: (large() - small()) / (count - 3)

    case, marked, bare = medians(
        7,
        cost_of_one(_SUITE),
        cost_of_one(_TESTS.format(marker="@pytest.mark.replay")),
        cost_of_one(_TESTS.format(marker=""), MOCK="1"),
    )
    yield row("A case, over a bare pytest item that makes the same call to a mock", "2", case, bare, "ms")
    yield row("A marked test, over that item", "", marked, bare, "ms")


def misses(make, count=40):
    for what, (sdk, tests, form) in _MISSING.items():
        project = _project(make, _SDK_APP.format(**sdk), tests.format(count=count, **form))
        project.record()
        if tests == _SDK_SUITE:
            project.accept()
        for command in (("harness", "check"), ("pytest", "-q")):
            missing, green = _cpu(project, *command, code=3, PROMPT="Be brief. "), _cpu(project, *command)
            measure = f"{count} {what} that all miss, over the same run green: `{' '.join(command)}`"
            yield row(measure, "1.3", *medians(5, missing, green))


def unmarked(make, rounds=400):
    """The cost of the tests alone: each side's start-up, with one round of them, is taken off."""
    ours, plain = _project(make, _APP, _SUITE, COUNT="3"), make()
    ours.settle()

    def cost_of_tests(project, *options):
        project.write("test_unmarked.py", _UNMARKED)
        small, large = (_cpu(project, "pytest", "-q", *options, ROUNDS=str(each)) for each in (1, rounds + 1))
        return lambda: large() - small()

    costs = medians(11, cost_of_tests(ours), cost_of_tests(plain, "-p", "no:harness"))
    yield row(f"{6 * rounds:,} unmarked tests beside a suite, with us over without", "1.03", *costs)
