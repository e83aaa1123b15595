"""Two cases share a reply only to a model call that was the same before anything was taken out of it."""

import itertools

import httpx
import pytest

from tests.support.in_process import hooks_in_place

MASK, REDACT = r"mask = ['order \d+']", r"redact = ['\w+@example\.com']"


@pytest.fixture
def replies(tmp_path, provider):
    """Record a case for each request, then replay them in reverse, and give the replies."""
    numbers = itertools.count(1)
    provider.answer = lambda heard: f"reply {next(numbers)}"

    def ask(run, case, text, headers):
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}
        with run.case(case) as ledger:
            reply = httpx.post(
                f"{provider.url}/v1/chat/completions", json=body, headers=headers, verify=False
            )
        assert ledger.problems == []
        return reply.json()["choices"][0]["message"]["content"]

    def replies(*requests, settings=""):
        (tmp_path / "pyproject.toml").write_text(f"[tool.harness]\n{settings}\n")
        cases = [(f"case {number}", *request) for number, request in enumerate(requests)]
        with hooks_in_place(tmp_path, live=True) as run:
            live = [ask(run, *case) for case in cases]
        with hooks_in_place(tmp_path) as run:
            assert [ask(run, *case) for case in reversed(cases)] == live[::-1]
        return live

    return replies


@pytest.mark.parametrize(
    ("one", "other", "settings"),
    [
        (("Hi", {"x-tenant": "north"}), ("Hi", {"x-tenant": "south"}), ""),
        (
            ("In westeurope", {"x-partition-key": "westeurope"}),
            ("In eastasia", {"x-partition-key": "eastasia"}),
            "",
        ),
        (
            ("Hi", {"authorization": "Bearer free-plan-1"}),
            ("Hi", {"authorization": "Bearer paid-plan-2"}),
            "",
        ),
        (("Write to a@example.com", {}), ("Write to b@example.com", {}), REDACT),
        (("Where is order 1?", {}), ("Where is order 2?", {}), MASK),
        (("Hi", {"x-run": "1"}), ("Hi", {"x-run": "2"}), 'ignore_headers = ["x-run"]'),
        (("Hi", {}), ("Hi", {"x-run": "2"}), 'ignore_headers = ["x-run"]'),
    ],
    ids=["tenant", "partition", "credential", "redacted", "masked", "ignored", "ignored in one"],
)
def test_requests_that_differed_get_a_reply_each(replies, one, other, settings):
    assert replies(one, other, settings=settings) == ["reply 1", "reply 2"]


@pytest.mark.parametrize("settings", ["", MASK, REDACT])
def test_equal_requests_are_paid_for_once(replies, settings):
    request = ("Tell a@example.com about order 1", {"authorization": "Bearer paid-plan-2"})
    assert replies(request, request, settings=settings) == ["reply 1", "reply 1"]
