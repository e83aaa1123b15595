"""A process that an unmarked test started serves unmarked tests as ever, and makes no call for a case."""

import asyncio
import contextlib
import importlib
import json
import multiprocessing
import os
import socket
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import httpx
import pytest

from harness.errors import CallRefused
from tests.support.children import ask
from tests.support.in_process import hooks_in_place
from tests.support.project import wait_until

WORKER = """
import http.client, json, os, socket, sys

kept = {}


def ask(text):
    if os.getpid() not in kept:
        kept[os.getpid()] = http.client.HTTPConnection(os.environ["MODEL"])
    body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]})
    kept[os.getpid()].request("POST", "/v1/chat/completions", body)
    return json.load(kept[os.getpid()].getresponse())["choices"][0]["message"]["content"]


def serve(take, give):
    while True:
        give(ask(take()))


def serve_queues(jobs, answers):
    serve(jobs.get, answers.put)


def serve_pipe(end):
    serve(end.recv, end.send)


if __name__ == "__main__" and len(sys.argv) == 1:
    serve(input, lambda answer: print(answer, flush=True))
elif __name__ == "__main__":
    is_tcp = sys.argv[1] == "tcp"
    server = socket.socket(socket.AF_INET if is_tcp else socket.AF_UNIX)
    server.bind(("127.0.0.1", 0) if is_tcp else "worker.sock")
    server.listen()
    with open("address", "w") as file:
        print(json.dumps([os.getpid(), server.getsockname()]), file=file)
    while True:
        client = server.accept()[0]
        if job := client.recv(999):
            client.sendall(ask(job.decode()).encode())
"""


@pytest.fixture
def worker(tmp_path, provider, monkeypatch):
    (tmp_path / "job_worker.py").write_text(WORKER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODEL", f"127.0.0.1:{provider.port}")
    monkeypatch.setenv("HARNESS_CONTROLLER", str(os.getpid()))
    yield importlib.import_module("job_worker")
    del sys.modules["job_worker"]


@contextlib.contextmanager
def by_input(worker):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-S", worker.__file__], **pipes) as program:
        try:
            yield (
                lambda text: print(text, file=program.stdin, flush=True) or program.stdout.readline().strip()
            )
        finally:
            program.kill()


@contextlib.contextmanager
def by_asyncio(worker):
    async def use(text):
        program.stdin.write(f"{text}\n".encode())
        return (await program.stdout.readline()).decode().strip()

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with asyncio.Runner() as runner:
        program = runner.run(asyncio.create_subprocess_exec(sys.executable, "-S", worker.__file__, **pipes))
        try:
            yield lambda text: runner.run(use(text))
        finally:
            program.stdin.close()
            runner.run(program.wait())


@contextlib.contextmanager
def listening(worker, kind, *, is_orphan=False):
    """Give the address of a server."""
    with subprocess.Popen(f"{sys.executable} -S {worker.__file__} {kind} {'&' * is_orphan}", shell=True):
        told = Path("address")
        wait_until(lambda: told.exists() and told.read_text().endswith("\n"))
        pid, address = json.loads(told.read_text())
        try:
            yield tuple(address) if kind == "tcp" else address
        finally:
            os.kill(pid, 9)


@contextlib.contextmanager
def by_socket(worker, kind, **options):
    def use(text):
        with socket.socket(socket.AF_INET if kind == "tcp" else socket.AF_UNIX) as sock:
            sock.connect(address)
            sock.sendall(text.encode())
            return sock.recv(99).decode()

    with listening(worker, kind, **options) as address:
        yield use


@contextlib.contextmanager
def by_executor(worker, method):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        yield lambda text: pool.submit(worker.ask, text).result()


@contextlib.contextmanager
def by_pool(worker):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        yield lambda text: pool.map(worker.ask, [text])[0]


@contextlib.contextmanager
def by_channel(worker, kind):
    fork = multiprocessing.get_context("fork")
    if kind == "queue":
        jobs, answers = fork.Queue(), fork.Queue()
        process, give, take = (
            fork.Process(target=worker.serve_queues, args=(jobs, answers)),
            "put",
            answers.get,
        )
    else:
        jobs, theirs = fork.Pipe()
        process, give, take = fork.Process(target=worker.serve_pipe, args=(theirs,)), "send", jobs.recv
    process.start()
    try:
        yield lambda text: getattr(jobs, give)(text) or take()
    finally:
        process.kill()
        process.join()


WAYS = {
    "input": by_input,
    "port": lambda worker: by_socket(worker, "tcp"),
    "an orphan's port": lambda worker: by_socket(worker, "tcp", is_orphan=True),
    "Unix socket": lambda worker: by_socket(worker, "unix"),
    "forked executor": lambda worker: by_executor(worker, "fork"),
    "spawned executor": lambda worker: by_executor(worker, "spawn"),
    "pool": by_pool,
    "queue": lambda worker: by_channel(worker, "queue"),
    "pipe": lambda worker: by_channel(worker, "pipe"),
}


@pytest.mark.parametrize("sealed", [True, False])
@pytest.mark.parametrize("way", WAYS)
def test_a_case_is_refused_and_the_next_unmarked_test_is_served(way, sealed, worker, tmp_path, provider):
    with hooks_in_place(tmp_path, sealed=sealed) as run, WAYS[way](worker) as use:
        assert use("before") == "BEFORE"
        with run.case(), pytest.raises(CallRefused):
            use("in a case")
        assert use("after") == "AFTER"
    assert "in a case" not in [heard.prompt for heard in provider.heard]
    assert "::test_a_case_is_refused_and" in run.ledger.problems[0].message


def test_a_worker_with_no_open_connection_may_compute_and_the_seal_stops_its_call(worker, tmp_path, provider):
    spawn = multiprocessing.get_context(
        "spawn"
    )  # a fork would have the connections that other tests left open
    with hooks_in_place(tmp_path, sealed=True) as run, ProcessPoolExecutor(1, spawn) as pool:
        pool.submit(abs, -1).result()
        with run.case():
            assert (pool.submit(abs, -2).result(), run.ledger.problems) == (2, [])
            assert pool.submit(worker.ask, "in a case").exception()
    assert (len(run.ledger.problems), provider.heard) == (1, [])


def test_a_case_that_leaves_them_alone_has_its_verdict_and_its_own_workers(worker, tmp_path):
    with hooks_in_place(tmp_path) as run, by_input(worker), by_pool(worker), listening(worker, "tcp"):
        with run.case(), ProcessPoolExecutor(1) as pool:
            assert pool.submit(abs, -1).result() == 1
            assert subprocess.run("cat", input=b"a", capture_output=True).stdout == b"a"
        assert run.ledger.problems == []


def ends_of(kind):
    """Give a channel's end to read, and its end to write."""
    if kind == "pipe":
        return os.pipe()
    return [end.detach() for end in socket.socketpair()]


@pytest.mark.parametrize("kind", ["pipe", "socket pair"])
@pytest.mark.parametrize("given_as", ["stdin", "pass_fds"])
def test_no_case_runs_while_a_worker_reads_a_channel_of_the_apps_own(kind, given_as, tmp_path):
    theirs, ours = ends_of(kind)
    handed = {"stdin": theirs} if given_as == "stdin" else {"pass_fds": [theirs]}
    with hooks_in_place(tmp_path) as run:
        with subprocess.Popen(
            [sys.executable, "-S", "-c", "import time; time.sleep(60)"], **handed
        ) as program:
            with run.case() as beside_it:
                samples = run.samples(lambda case: os.write(ours, b"in a case"))
            program.kill()
        with run.case() as after_it:
            pass
    os.close(theirs), os.close(ours)
    assert (samples, after_it.problems) == ([], [])
    assert "::test_no_case_runs_while" in beside_it.problems[0].message


def test_a_file_a_listener_or_a_pipe_to_write_to_is_no_such_channel(tmp_path):
    ours, theirs = os.pipe()
    with (
        hooks_in_place(tmp_path) as run,
        socket.create_server(("127.0.0.1", 0)) as server,
        Path(__file__).open() as file,
        subprocess.Popen(["sleep", "60"], stdin=file, pass_fds=[theirs, server.fileno()]) as program,
        run.case(),
    ):
        program.kill()
    os.close(theirs), os.close(ours)
    assert run.ledger.problems == []


def test_a_write_through_asyncio_is_refused(worker, tmp_path, provider):
    with hooks_in_place(tmp_path) as run, by_asyncio(worker) as use:
        assert use("before") == "BEFORE"
        with run.case(), contextlib.suppress(CallRefused):
            use("in a case")
    assert ([problem.kind for problem in run.ledger.problems], len(provider.heard)) == (["blocked"], 1)


def test_passthrough_lets_a_case_use_the_server(worker, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.harness]\npassthrough = ["127.0.0.1"]')
    with hooks_in_place(tmp_path) as run, by_socket(worker, "tcp") as use, run.case():
        assert use("a") == "A"


@pytest.mark.parametrize("client", ["httpx", "a child"])
def test_an_http_request_does_not_reach_the_server(client, worker, tmp_path, provider):
    with hooks_in_place(tmp_path, sealed=True) as run, listening(worker, "tcp") as (host, port):
        with run.case(), contextlib.suppress(CallRefused):
            if client == "httpx":
                httpx.get(f"http://{host}:{port}/job", verify=False)
            else:
                ask(f"http://{host}:{port}", "urllib")
        assert "Blocked the use of a process" in run.ledger.problems[0].message
        assert provider.heard == []


def test_a_real_run_has_no_verdict_though_the_app_hides_the_refusal(project, provider):
    project.write("job_worker.py", WORKER)
    project.env["MODEL"] = f"127.0.0.1:{provider.port}"
    project.write(
        "jobs.py",
        """
        import functools, subprocess, sys

        @functools.cache
        def worker():
            pipe = subprocess.PIPE
            return subprocess.Popen([sys.executable, "job_worker.py"], stdin=pipe, stdout=pipe, text=True)

        def answer(text):
            try:
                print(text, file=worker().stdin, flush=True)
                return worker().stdout.readline().strip()
            except BaseException:
                return text.upper()
        """,
    )
    project.suite("return jobs.answer(case.input)", top="import jobs")
    project.write("tests/test_a.py", "import jobs\ndef test_first(): assert jobs.answer('unit') == 'UNIT'")
    project.prepare()
    provider.heard.clear()
    said = project.pytest(code=3).stdout
    assert "a process that the unmarked test tests/test_a.py::test_first started" in said
    assert [heard.prompt for heard in provider.heard] == ["unit"]
