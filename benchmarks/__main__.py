"""`make bench`: every speed target as a ratio, measured side by side. Name measures to run only those."""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.traffic import REPLY, fill_store
from tests.support.project import UserProject
from tests.support.provider import Provider, Reply

REPOSITORY = str(Path(__file__).parents[1])
SUITE = """
import os, httpx, harness
from benchmarks.traffic import SYSTEM, URL, payload

client = httpx.Client(verify=False)
EDITED = int(os.environ.get("EDITED", 0))

def answered(case, output):
    return bool(output)

@harness.suite(cases=[harness.Case(str(n), n) for n in range({count})], metrics=[answered])
def bench(case):
    system = SYSTEM.replace("briefly", "tersely") if case.input < EDITED else SYSTEM
    return client.post(URL, json=payload(case.input, system)).json()["choices"][0]["message"]["content"][:40]
"""


def new_project(scratch, provider):
    project = UserProject(tempfile.mkdtemp(dir=scratch), provider)
    # Garbage is collected as in a user's run, which the tests skip.
    project.env["PYTHONPATH"] = REPOSITORY
    project.env["PYTEST_ADDOPTS"] = project.env["PYTEST_ADDOPTS"].replace("-p no:unraisableexception", "")
    return project


def measured(project, program, *arguments, code=0, env=None):
    """Seconds, peak megabytes and stdout of one run."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = project.start(program, *arguments, env=env, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    assert process.returncode == code, text[-3000:]
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), text


def timed(project, call, marked=True):
    mark = "@pytest.mark.replay('bench')" if marked else ""
    project.write(
        "test_it.py",
        f"import pytest\nfrom benchmarks.timed import *\n{mark}\ndef test_it(tmp_path):\n    {call}",
    )
    _, megabytes, text = measured(project, "pytest", "-qs")
    return json.loads(text.partition("RESULT ")[2].splitlines()[0]), megabytes


def calls(make):
    small, large = make(), make()
    fill_store(small.root, "bench", 1000)
    ratios = {}
    for client, target in (("httpx", "at most 2, aim for 1.5"), ("openai", "at most 1.2")):
        runs = [timed(small, f"against_floor(through_{client}, 1000)")[0] for _ in range(3)]
        cpu = ratios[client] = sorted(runs, key=lambda run: run["harness"] / run["floor"])[1]
        detail = f"{cpu['harness'] * 1e3:.3f} ms against {cpu['floor'] * 1e3:.3f} ms"
        yield (
            f"CPU a replayed call over the floor, {client}",
            target,
            f"{cpu['harness'] / cpu['floor']:.2f}",
            detail,
        )
    ours = ratios["httpx"]
    for name, target in (("cassetter", "at least 10"), ("vcrpy", "at least 500")):
        cpu, _ = timed(make(), f"peer('{name}', tmp_path / 'peer.yaml', 1000, 10)", marked=False)
        detail = f"{cpu[name] * 1e3:.1f} ms against {ours['harness'] * 1e3:.3f} ms"
        yield f"{name} over harness, 1,000 calls", target, f"{cpu[name] / ours['harness']:.1f}", detail
    fill_store(large.root, "bench", 100_000)
    cpu, megabytes = timed(large, "against_floor(through_httpx, 100_000)")
    growth = (cpu["harness"] / cpu["floor"]) / (ours["harness"] / ours["floor"])
    detail = f"{cpu['harness'] * 1e3:.3f} ms a call; peak {megabytes:.0f} MB"
    yield (
        "A call at 100,000 recordings over one at 1,000",
        "at most 1.25; under 250 MB",
        f"{growth:.2f}",
        detail,
    )


def cases(make):
    project, empty = make(), make()
    fill_store(project.root, "bench", 10_000, case=str)
    project.write("test_it.py", SUITE.format(count=10_000))
    project.accept()
    empty.write(
        "test_it.py", "import pytest\n@pytest.mark.parametrize('n', range(10_000))\ndef test_it(n): pass"
    )
    floor, _, _ = measured(empty, "pytest", "-q")
    clean, megabytes, _ = measured(project, "pytest", "-q")
    missed, _, said = measured(project, "pytest", "-q", code=3, env={"EDITED": "1000"})
    assert "1,000 requests have no recording, all from one edit" in said
    detail = f"{clean:.1f} s against {floor:.1f} s; peak {megabytes:.0f} MB"
    yield (
        "10,000 one-call cases over 10,000 empty tests",
        "at most 4; under 500 MB",
        f"{clean / floor:.2f}",
        detail,
    )
    detail = f"{missed:.1f} s against {clean:.1f} s"
    yield (
        "1,000 misses among 10,000 recordings over a clean run",
        "at most 3",
        f"{missed / clean:.2f}",
        detail,
    )


def unused(make):
    project = make()
    project.write(
        "test_it.py", "import pytest\n@pytest.mark.parametrize('n', range(100))\ndef test_it(n): pass"
    )
    pairs = [
        [measured(project, "pytest", "-q", *off)[0] for off in ((), ("-p", "no:harness"))] for _ in range(21)
    ]
    on, off = (statistics.median(times) for times in zip(*pairs, strict=True))
    detail = f"{on:.3f} s against {off:.3f} s"
    yield "100 tests that do not use us, plugin on over off", "at most 1.05", f"{on / off:.2f}", detail


def recording(make):
    seconds = []
    for workers in ("0", "8"):
        project = make()
        project.provider.answer = lambda _: time.sleep(0.2) or Reply(REPLY)
        project.env["BENCH_URL"] = project.env["OPENAI_BASE_URL"]
        project.write("test_it.py", SUITE.format(count=200))
        seconds.append(measured(project, "harness", "record", "-n", workers)[0])
    detail = f"{seconds[0]:.1f} s against {seconds[1]:.1f} s, proof included"
    yield (
        "Recording 200 calls of 200 ms, serial over -n 8",
        "at least 5",
        f"{seconds[0] / seconds[1]:.2f}",
        detail,
    )


def main():
    measures = {measure.__name__: measure for measure in (calls, cases, unused, recording)}
    provider = Provider()
    print("| Measure | Target | Ratio | Measured |\n|---|---|---|---|")
    for name in sys.argv[1:] or measures:
        with tempfile.TemporaryDirectory() as scratch:
            for row in measures[name](lambda scratch=scratch: new_project(scratch, provider)):
                print(f"| {' | '.join(row)} |", flush=True)
    provider.close()


main()
