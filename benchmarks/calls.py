"""What one call costs, replayed and recorded."""

import json

from benchmarks.measuring import measured, medians, row
from benchmarks.traffic import REPLY, fill_store
from harness.gate.job import Job
from tests.support.provider import Reply


def _timed(project, call, *options, marked=True):
    """Run a function of `benchmarks.timed` in a test. Return what it measured, and the peak in megabytes."""
    mark = "@pytest.mark.replay('bench')" if marked else ""
    test = f"import pytest\nfrom benchmarks.timed import *\n{mark}\ndef test_it():\n    {call}"
    project.write("test_it.py", test)
    cost = measured(project, "pytest", "-qs", *options)
    return json.loads(cost.output.partition("RESULT ")[2].splitlines()[0]), cost.megabytes


def _over_mock(project, client, count=1000, runs=5):
    results = [_timed(project, f"against_mock(through_{client}, {count})") for _ in range(runs)]
    cpu, megabytes = sorted(results, key=lambda each: each[0]["harness"] / each[0]["mock"])[runs // 2]
    return cpu["harness"], cpu["mock"], megabytes


def replayed(make):
    project = make()
    fill_store(project.root, "bench", 1000)
    for client, target in (("httpx", "1.7"), ("openai", "1.15")):
        ours, mock, _ = _over_mock(project, client)
        yield row(f"A replayed call through {client}, over an in-memory mock", target, ours, mock, "ms")


def recorded(make):
    def live(*options):
        project = make()
        project.provider.answer = lambda _: Reply(REPLY)
        project.env["BENCH_URL"] = project.env["OPENAI_BASE_URL"]
        job = Job.new(mode="live", receipt=str(project.root / "receipt.json"))
        options = options or [f"--harness-job={job.model_dump_json()}"]
        return _timed(project, "live(500)", *options, marked="no:harness" not in options)[0]["call"]

    ours, bare = medians(5, live, lambda: live("-p", "no:harness"))
    yield row("A recorded call, over the same call with no recorder", "4", ours, bare, "ms")


def store_size(make):
    small, large = make(), make()
    fill_store(small.root, "bench", 1000)
    fill_store(large.root, "bench", 100_000)
    few, few_mock, _ = _over_mock(small, "httpx")
    many, many_mock, megabytes = _over_mock(large, "httpx", 100_000, runs=1)
    many *= few_mock / many_mock  # the machine's speed drifts, and the mock shows by how much
    measure = "A call at 100,000 recordings, over one at 1,000"
    yield row(measure, "1.06", many, few, "ms", f"; peak {megabytes:.0f} MB")
