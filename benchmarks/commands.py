"""What whole commands cost, start-up included."""

import json
import shutil
import time

from benchmarks.measuring import measured, medians, row
from benchmarks.traffic import REPLY
from tests.support.provider import Reply, failure

_SUITE = """
import os, time, httpx, harness
from benchmarks.traffic import URL, payload

client = httpx.Client()

def ask(number):
    for pause in (1, 2, 4, 0):
        response = client.post(URL, json=payload(number))
        if response.is_success or not {retries}:
            return response.raise_for_status().json()["choices"][0]["message"]["content"][:40]
        time.sleep(pause)

def answered(case, output):
    return bool(output)

@harness.suite(cases=[harness.Case(str(n), n) for n in range({count})], metrics=[answered])
def bench(case):
    return ask(case.input)
"""
# Every kind of fault applies to its reply, and the SDK tries each outage three times.
_SDK_SUITE = """
import json, openai, harness
from benchmarks.traffic import payload

client = openai.OpenAI(api_key="sk-bench-12345")

@harness.suite(cases=[harness.Case(str(n), n) for n in range(500)])
def bench(case):
    reply = client.chat.completions.create(**payload(case.input))
    return [item["score"] for item in json.loads(reply.choices[0].message.content)]
"""
_VCR_TESTS = """
import openai, pytest
from benchmarks.traffic import payload

client = openai.OpenAI(api_key="no-key-here")

@pytest.mark.vcr
@pytest.mark.parametrize("number", range({count}))
def test_it(number):
    for turn in range(1 + number % 3):
        client.chat.completions.create(**payload(3 * number + turn))
"""


def _with_suite(make, count, *, retries=False):
    project = make()
    project.provider.answer = lambda _: Reply(REPLY)
    project.env["BENCH_URL"] = project.env["OPENAI_BASE_URL"]
    project.write("test_it.py", _SUITE.format(count=count, retries=retries))
    return project


def _cpu(project, *command):
    return lambda: measured(project, *command).cpu


def daily_loop(make):
    project, bare = _with_suite(make, 3), make()
    bare.write("test_it.py", "import httpx\n\ndef test_it():\n    httpx.Client()")
    project.commit()  # a run asks git where it was made, and whether a merge is under way

    def record():
        for folder in ("cassettes", "baselines"):
            shutil.rmtree(project.root / folder, ignore_errors=True)
        return measured(project, "harness", "record").cpu

    accept = _cpu(project, "harness", "accept", "--reason", "first")
    sides = record, accept, _cpu(project, "harness", "check"), _cpu(bare, "pytest", "-q")
    recording, accepting, checking, pytest = medians(9, *sides)
    yield row(
        "`check` on three cases, over pytest on a test that makes an httpx client", "1.6", checking, pytest
    )
    yield row("`record` on three cases, over that `check`", "2", recording, checking)
    yield row("`accept` on three cases, over that `check`", "2", accepting, checking)


def faults(make):
    def against_check(project, words):
        project.settle()
        costs = medians(3, _cpu(project, "harness", "faults"), _cpu(project, "harness", "check"))
        return row(f"`faults` on 500 cases, over `check`: {words}", "5", *costs)

    yield against_check(_with_suite(make, 500), "httpx, text")
    project = make()
    verdicts = json.dumps([{"id": n, "score": n / 10, "reason": "On topic. " * 10} for n in range(5)])
    project.provider.answer = lambda _: verdicts
    project.write("test_it.py", _SDK_SUITE)
    yield against_check(project, "openai, JSON")


def retries(make):
    failing, healthy = _with_suite(make, 1, retries=True), _with_suite(make, 1, retries=True)
    healthy.settle()
    replies = iter([failure(503)] * 3)
    failing.provider.answer = lambda _: next(replies, Reply(REPLY))
    failing.settle()
    sides = (lambda each=each: measured(each, "harness", "check").wall for each in (failing, healthy))
    yield row(
        "`check` with 7 s of sleep between retries, over none (wall)", "no waiting", *medians(5, *sides)
    )


def workers(make):
    def record(*options):
        project = _with_suite(make, 200)
        project.provider.answer = lambda _: time.sleep(2) or Reply(REPLY)
        return measured(project, "harness", "record", *options).wall

    yield row(
        "Recording 200 calls of 2 s, serial over `-n 16` (wall)", "at least 10", record(), record("-n", "16")
    )


def beside_vcrpy(make):
    for count in (100, 5):
        project = make()
        project.turn_on("recording")
        project.provider.answer = lambda _: Reply(REPLY)
        project.write("test_it.py", _VCR_TESTS.format(count=count))
        project.pytest("--record-mode=once")
        project.accept("--vcr")
        own, audit, gated = medians(
            7,
            _cpu(project, "pytest", "-q", "-p", "no:harness"),
            _cpu(project, "harness", "audit"),
            _cpu(project, "pytest", "-q"),
        )
        yield row(f"`audit` of {count} vcrpy tests, none stale, over their own run", "1.3", audit, own)
        yield row(f"Those {count} after `accept --vcr`, over their own run", "1.05", gated, own)


def unused(make):
    project = make()
    test = "import pytest\n@pytest.mark.parametrize('n', range(100))\ndef test_it(n): pass"
    project.write("test_it.py", test)
    sides = _cpu(project, "pytest", "-q"), _cpu(project, "pytest", "-q", "-p", "no:harness")
    yield row("100 tests that do not use us, plugin on over off", "1.01", *medians(41, *sides))
