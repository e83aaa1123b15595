"""Starting `harness` and `pytest` as forks of interpreters that have done their imports.

Imports are most of a small run. A fork runs the real script as a process of its own, with the project's
folder, variables and pipes, and whatever it starts is a new interpreter. A test of what start-up itself does
asks for the `cold_starts` fixture. HARNESS_COLD_STARTS=1 gives that to every test.
"""

import io
import json
import os
import selectors
import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

from replay_harness_roots import is_used_by

# An interpreter reads these as it starts, so a fork would not follow a change in them.
_READ_AT_START = ("PYTHON", "LD_", "FAKETIME", "LC_", "LANG", "TZ", "TMPDIR", "HOME")
# A command that lacks its seed starts a new interpreter to get it.
_HASH_SEEDS = {"record": "1", "rebuild": "1", "accept": "3"}


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class WarmStarts:
    """One process's templates. Each is started when it is first needed, with `usual_env`."""

    def __init__(self, usual_env):
        self._usual_env = usual_env
        self._idle = defaultdict(list)  # by hash seed, and whether they have imported our package

    def can_run(self, command, env):
        program = Path(command[0]).name
        is_known = program in ("harness", "pytest") or command[1:3] == ["-m", "pytest"]
        return is_known and _read_at_start(env) == _read_at_start(self._usual_env)

    def run(self, command, folder, env, timeout):
        """Return the exit code, stdout and stderr."""
        is_command = Path(command[0]).name == "harness"
        is_job = any(word.startswith("--harness-job") for word in command)
        seed = None
        if is_command and len(command) > 1:
            seed = _HASH_SEEDS.get(command[1])
        elif is_job:
            seed = _HASH_SEEDS["record"]  # so that a replay has another seed than its recording had
        seeded = {"PYTHONHASHSEED": seed} if seed else {}
        # In a project that does not use us, pytest must be seen to load nothing of ours.
        with_harness = is_command or is_job or is_used_by(folder)
        idle = self._idle[seed, with_harness]
        template = idle.pop() if idle else _Template(self._usual_env | seeded, with_harness)
        words = command[1:] if Path(command[0]).name == "python" else command
        try:
            result = template.run(words, folder, env | seeded, timeout)
        except BaseException:
            template.close()
            raise
        idle.append(template)
        return result

    def close(self):
        for idle in self._idle.values():
            while idle:
                idle.pop().close()


class _Template:
    """A running `template.py`."""

    def __init__(self, env, with_harness):
        command = [sys.executable, Path(__file__).with_name("template.py")]
        if with_harness:
            command.append("--with-harness")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._process = subprocess.Popen(
            command, cwd="/", env=env, text=True, start_new_session=True, **pipes
        )
        said = ""
        while (line := self._process.stdout.readline()) != "ready\n":
            assert line, f"The template did not start:\n{said}"
            said += line

    def run(self, words, folder, env, timeout):
        (stdout, its_stdout), (stderr, its_stderr) = _pipe(), _pipe()
        with stdout, stderr:
            with its_stdout, its_stderr:
                order = {"words": words, "folder": str(folder), "env": env}
                order |= {"stdout": _path_of(its_stdout), "stderr": _path_of(its_stderr)}
                print(json.dumps(order, default=os.fspath), file=self._process.stdin, flush=True)
                pid = self._answer()
            try:
                printed = _read_to_the_end([stdout, stderr], timeout)
            except BaseException:
                os.killpg(pid, signal.SIGKILL)
                raise
        return self._answer(), *printed

    def _answer(self):
        return int(self._process.stdout.readline())

    def close(self):
        self._process.kill()
        self._process.communicate()


def _pipe():
    reading, writing = os.pipe()
    return io.FileIO(reading), io.FileIO(writing, "w")


def _path_of(file):
    """Return the name by which another process can open a file of ours."""
    return f"/proc/{os.getpid()}/fd/{file.fileno()}"


def _read_to_the_end(pipes, timeout):
    """Return each pipe's text, as `Popen.communicate` would."""
    deadline = time.monotonic() + timeout
    received = dict.fromkeys(pipes, b"")
    with selectors.DefaultSelector() as selector:
        for pipe in pipes:
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map():
            if time.monotonic() > deadline:
                raise TimeoutError(f"It has not ended after {timeout} seconds")
            for key, _ in selector.select(deadline - time.monotonic()):
                chunk = key.fileobj.read(65536)
                received[key.fileobj] += chunk
                if not chunk:
                    selector.unregister(key.fileobj)
    return [io.TextIOWrapper(io.BytesIO(data), encoding="locale").read() for data in received.values()]
