"""A user's project in a temporary folder, driven through the real command and real pytest runs."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from harness.baselines import journal
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.settings import Project
from harness.store.cassettes import Cassettes
from harness.upkeep.accept import journal_for

KEY = "sk-canary-0123456789abcdef"
_TIMEOUT = 240
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "SYSTEMROOT", "LD_LIBRARY_PATH")
# A project must be on the same day as its test, also under libfaketime.
_INHERITED += ("TZ", "LD_PRELOAD", "FAKETIME", "FAKETIME_SHARED", "FAKETIME_DONT_FAKE_MONOTONIC")
# The plugins of our dev tools, and the one of pytest's own that collects garbage as a run ends.
_SLOW_PLUGINS = ("asyncio", "cassetter", "hypothesispytest", "langsmith_plugin", "unraisableexception")
_SLOW_PLUGINS += ("platformdirs", "recording", "rerunfailures", "respx", "vcr")

APP = """
import os
import httpx

client = httpx.Client(verify=False)  # loading certificates is most of a small run's time
URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
SYSTEM = "Answer in one word."


def payload(text, model="gpt-4o-mini", **fields):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]
    return {"model": model, "messages": messages, **fields}


def ask(text, **fields):
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    response = client.post(URL, json=payload(text, **fields), headers=headers)
    return response.raise_for_status().json()["choices"][0]["message"]["content"]


async def ask_async(text, **fields):
    async with httpx.AsyncClient(verify=False) as client:
        response = await client.post(URL, json=payload(text, **fields))
    return response.raise_for_status().json()["choices"][0]["message"]["content"]
"""

SUITE = """
import asyncio, json, os, threading, time
import harness, pytest
from app import *
{top}

def correct(case, output):
    return output == case.expected


@harness.suite(cases="fixtures/cases.jsonl", metrics=[{metrics}], {options})
{head}:
{body}
"""


def usual_env():
    """Return the variables with which a project's programs start."""
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    env["COLUMNS"] = "140"
    env["PYTEST_ADDOPTS"] = " ".join(f"-p no:{name}" for name in _SLOW_PLUGINS)
    env["PYTHONPATH"] = str(Path(__file__).with_name("quick_start"))
    return env


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def suite(self):
        return self.json["suites"][0]

    @property
    def cases(self):
        return {case["id"]: case for case in self.suite["cases"]}


class UserProject:
    """`code=` is the exit code that a run must give; None takes any."""

    warm_starts = None  # conftest.py sets it, so a benchmark's programs always start cold

    def __init__(self, root, provider):
        self.root = Path(root)
        self.provider = provider
        self.env = usual_env() | {"OPENAI_BASE_URL": f"{provider.url}/v1"}
        self.keys = {"OPENAI_API_KEY": KEY}  # only commands that record get these
        self.write("pyproject.toml", '[project]\nname = "app"\nversion = "1"\n')
        self.write("app.py", APP)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        # Python would trust its cache for an edit of the same length within one second.
        for cached in path.parent.glob(f"__pycache__/{path.stem}.*"):
            cached.unlink()

    def edit(self, name, old, new):
        text = (self.root / name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new))

    def settings(self, text):
        self.write("pyproject.toml", f'[project]\nname = "app"\nversion = "1"\n[tool.harness]\n{text}\n')

    def turn_on(self, plugin):
        """Load one of the dev tools' plugins. `recording` and `vcr` refuse to run together."""
        off = [name for name in self.env["PYTEST_ADDOPTS"].split()[1::2] if name != f"no:{plugin}"]
        self.env["PYTEST_ADDOPTS"] = " ".join(f"-p {name}" for name in off)

    def cases(self, *inputs):
        """Each is a dict, or a text that is both id and input and is expected in capitals."""
        rows = [{"id": i, "input": i, "expected": i.upper()} if isinstance(i, str) else i for i in inputs]
        self.write("fixtures/cases.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def suite(
        self, body="return ask(case.input)", *, top="", options="", metrics="correct", head="def demo(case)"
    ):
        """Write tests/test_demo.py, with cases `a` and `b` unless there are some."""
        if not (self.root / "fixtures/cases.jsonl").exists():
            self.cases("a", "b")
        body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        parts = {
            "top": textwrap.dedent(top),
            "metrics": metrics,
            "options": options,
            "head": head,
            "body": body,
        }
        self.write("tests/test_demo.py", SUITE.format(**parts))

    def _command_and_env(self, program, arguments, env):
        keys = self.keys if arguments[:1] in (("record",), ("rebuild",)) else {}
        command = [str(Path(sys.executable).with_name(program)), *map(os.fspath, arguments)]
        return command, self.env | keys | (env or {})

    def start(self, program, *arguments, env=None, **options):
        command, env = self._command_and_env(program, arguments, env)
        pipes = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "stdin": subprocess.DEVNULL,
            "text": True,
        }
        return subprocess.Popen(command, cwd=self.root, env=env, **pipes | options)

    def _run_cold(self, program, arguments, env):
        with self.start(program, *arguments, env=env, start_new_session=True) as process:
            try:
                stdout, stderr = process.communicate(timeout=_TIMEOUT)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, 9)
                raise
        return Result(process.returncode, stdout, stderr)

    def run(self, program, *arguments, code=0, env=None):
        command, whole_env = self._command_and_env(program, arguments, env)
        if self.warm_starts and self.warm_starts.can_run(command, whole_env):
            result = Result(*self.warm_starts.run(command, self.root, whole_env, _TIMEOUT))
        else:
            result = self._run_cold(program, arguments, env)
        assert code in (None, result.code), f"exit {result.code}, not {code}:\n{result.text}"
        return result

    def harness(self, *arguments, **options):
        return self.run("harness", *arguments, **options)

    def pytest(self, *arguments, **options):
        return self.run("pytest", *arguments, **options)

    def record(self, *arguments, **options):
        return self.harness("record", *arguments, **options)

    def accept(self, *arguments, **options):
        return self.harness("accept", "--reason", "as intended", *arguments, **options)

    def check(self, *arguments, **options):
        """Replay, and prove that the provider heard nothing of it."""
        heard = len(self.provider.heard)
        result = self.harness("check", "--json", *arguments, **options)
        assert len(self.provider.heard) == heard
        return result

    def settle(self):
        self.record()
        self.accept()

    def record_once(self, *, code=0, env=None):
        """Record in one process where `record` takes three, for a test that goes on to replay by itself."""
        path = self.root.with_name("handed-over.json")
        job = Job.new(mode="live", receipt=str(path))
        self.pytest(f"--harness-job={job.model_dump_json()}", code=None, env=self.keys | (env or {}))
        shutil.rmtree(self.root / ".harness/locks", ignore_errors=True)
        receipt = Receipt.read(path)
        path.unlink()
        assert (receipt.exit_code if receipt.all_problems() else 0) == code, receipt.all_problems()
        receipt.keep(Project.at(self.root))
        return receipt

    def prepare(self):
        """Leave recordings and a baseline in one process where `settle` takes six. Nothing is proved."""
        receipt, project = self.record_once(), Project.at(self.root)
        journal.commit(project, journal_for(Cassettes(project), receipt, [], "as intended"))

    def receipt(self):
        return json.loads(max((self.root / ".harness/runs").glob("*.json")).read_text(encoding="utf-8"))

    def outputs(self):
        """By case, from the last run's first suite."""
        return {row["id"]: row.get("output") for row in self.receipt()["suites"][0]["card"]["rows"]}

    def recordings(self, suite="demo"):
        return sorted((self.root / "cassettes" / suite).glob("*.json"))

    def files(self, folder=""):
        """The bytes of every file under a folder, by name."""
        paths = (path for path in (self.root / folder).rglob("*") if path.is_file())
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in paths}

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        done = subprocess.run(
            ["git", *identity, *arguments], cwd=self.root, env=self.env, capture_output=True
        )
        return Result(done.returncode, done.stdout.decode(), done.stderr.decode())

    def commit(self, message="work"):
        if not (self.root / ".git").exists():
            self.write(".gitignore", "__pycache__/\n")
            self.git("init", "-b", "main")
        self.git("add", "-A")
        assert self.git("commit", "-m", message).code == 0
