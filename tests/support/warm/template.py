"""An interpreter that has done its imports, and runs each program that it is sent in a fork of itself.

It is started as a script by `starts.py`. An order is a line of JSON on stdin. The fork answers with its
process id once it holds its output, and the template with the exit code once the fork has ended.
"""

import contextlib
import gc
import importlib
import io
import json
import os
import runpy
import sys
import tempfile

# With what they import, these are nearly all that a job loads.
_HARNESS_MODULES = (
    "harness.cli.checking",
    "harness.cli.recording",
    "harness.gate.assemble",
    "harness.intercept.seal.gatekeeper",
    "harness.plugin.controller",
    "harness.plugin.run",
    "harness.suites.casefile",
)


def load_pytest():
    """A run on nothing loads the plugins as pytest does, so that it has no cause to warn of them later."""
    import pytest

    # xdist gives its workers the sys.path that it saw when it was imported, so each fork imports it.
    options = ["-p", "no:xdist", "-p", "no:xdist.looponfail", "-c", os.devnull]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as said:
        code = pytest.main([*options, f"--rootdir={folder}", f"--confcutdir={folder}", folder])
    assert code == pytest.ExitCode.NO_TESTS_COLLECTED, said.getvalue()


def load_harness():
    """Import what every job needs, and build the pydantic models, which would each wait for a first use."""
    from pydantic import BaseModel

    for name in _HARNESS_MODULES:
        importlib.import_module(name)
    for name, module in list(sys.modules.items()):
        if name.startswith("harness."):
            for value in list(vars(module).values()):
                if isinstance(value, type(BaseModel)) and value.__module__ == name:
                    value.model_rebuild()


def answer(number, fd=1):
    os.write(fd, b"%d\n" % number)


def wait_for_a_fork():
    """Serve orders until there are no more. This returns only in a fork, with its order."""
    with open(0, "rb", closefd=False) as orders:
        for line in orders:
            pid = os.fork()
            if pid == 0:
                return json.loads(line)
            answer(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def take_place(folder, env, stdout, stderr):
    """Become what `Popen` would have started: a session's leader, with these files and variables."""
    os.setsid()
    answers = os.dup(1)
    for fd, (path, mode) in enumerate(
        [(os.devnull, os.O_RDWR), (stdout, os.O_WRONLY), (stderr, os.O_WRONLY)]
    ):
        opened = os.open(path, mode)
        os.dup2(opened, fd)
        os.close(opened)
    answer(os.getpid(), answers)
    os.close(answers)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)


def run(words):
    """Do as `python WORDS` does, for a script or a `-m` module. The interpreter then ends as usual."""
    sys.orig_argv[1:] = words
    if words[0] == "-m":
        sys.argv[1:] = words[2:]
        sys.path[0] = os.getcwd()  # noqa: PTH109
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv[:] = words
        sys.path[0] = os.path.dirname(words[0])  # noqa: PTH120
        runpy.run_path(words[0], run_name="__main__")


def main():
    load_pytest()
    for name in ("httpcore", "httpx"):  # the client of the tests' usual app
        importlib.import_module(name)
    if "--with-harness" in sys.argv:
        load_harness()
    gc.collect()
    gc.freeze()
    print("ready", flush=True)
    order = wait_for_a_fork()
    words = order.pop("words")
    take_place(**order)
    run(words)


if __name__ == "__main__":
    main()
