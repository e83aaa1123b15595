"""When a case's recorded effects no longer hold."""

import asyncio
import contextlib

import httpx
import pytest

from harness.errors import CallRefused
from tests.support.in_process import running
from tests.support.provider import Reply, failure


@pytest.fixture
def send(provider):
    provider.answer = lambda heard: failure(400) if "chat" in heard.path else Reply({})
    with httpx.Client(verify=False, base_url=provider.url) as client:
        yield lambda line, **options: client.request(*line.split(), **options)


def test_a_read_that_is_new_before_a_recorded_write_starts_the_case_again(tmp_path, send):
    with running(tmp_path, live=True):
        send("POST /cart")
    with running(tmp_path, live=True) as run:
        send("GET /cart")
        send("POST /cart")
    assert run.scope.effects.out_of_step


def test_writes_that_one_task_awaits_on_threads_have_an_order(tmp_path, send):
    async def app(*paths):
        for path in paths:
            await asyncio.to_thread(send, f"POST {path}")

    with running(tmp_path, live=True):
        asyncio.run(app("/backup", "/delete"))
    for paths, out_of_step in ((("/backup", "/delete"), False), (("/delete", "/backup"), True)):
        with running(tmp_path) as run:
            asyncio.run(app(*paths))
        assert run.scope.effects.out_of_step is out_of_step


def test_a_model_that_refuses_what_a_replayed_write_made_starts_the_case_again(tmp_path, send):
    with running(tmp_path, live=True):
        send("POST /v1/files")
    with running(tmp_path, live=True) as run, contextlib.suppress(CallRefused):
        send("POST /v1/files")
        send("POST /v1/chat/completions", json={"model": "m", "messages": []})
    assert [problem.kind for problem in run.ledger.problems] == ["restart"]
