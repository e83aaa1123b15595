"""Most tests start a project's programs as forks, so a fork must show them what a new interpreter would."""

import json
import os
import signal

import pytest

from tests.support.project import UserProject

pytestmark = pytest.mark.skipif(not UserProject.warm_starts, reason="every start is cold")

SEEN = """
import atexit, gc, signal, sys

per_run = ("HARNESS_", "PYTEST_XDIST_TESTRUNUID")
facts = {
    "path": sys.path,
    "program": sys.argv[0],
    "folder": os.getcwd(),
    "variables": {name: value for name, value in os.environ.items() if not name.startswith(per_run)},
    "open files": len(os.listdir("/proc/self/fd")),
    "has its own session": os.getsid(0) in (os.getpid(), os.getppid()),
    "interrupt": str(signal.getsignal(signal.SIGINT)),
    "encodings": [sys.__stdout__.encoding, sys.__stdout__.errors, sys.__stderr__.errors],
    "collects garbage": gc.isenabled(),
}
never_closed = open("seen.json", "w")
atexit.register(json.dump, facts, never_closed)
"""


@pytest.mark.parametrize("command", ["harness check", "pytest", "python -m pytest", "python -m pytest -n 1"])
def test_the_app_sees_the_same_as_in_a_cold_start(project, command):
    project.settings("")
    project.suite("return 1", top=SEEN)

    def seen():
        project.run(*command.split(), code=1, env={"GIVEN": "to this run"})
        return json.loads((project.root / "seen.json").read_text())

    warm = seen()
    project.warm_starts = None
    assert warm == seen()


def test_output_and_a_death_by_signal_reach_the_test(project):
    source = """
    import os
    os.write(1, b"o" * 200_000)
    os.write(2, "é".encode() * 200_000)
    os.kill(os.getpid(), 9)
    """
    project.write("conftest.py", source)
    result = project.pytest("-s", code=-signal.SIGKILL)
    assert (result.stdout, result.stderr) == ("o" * 200_000, "é" * 200_000)


@pytest.mark.parametrize(("env", "is_warm"), [({"GIVEN": "1"}, True), ({"TZ": "Etc/GMT-3"}, False)])
def test_a_variable_that_python_reads_as_it_starts_makes_the_start_cold(project, env, is_warm):
    project.write("conftest.py", "import os\nprint(os.getppid(), flush=True)\nos._exit(0)")
    parent = int(project.pytest("-s", env=env).stdout)
    assert (parent != os.getpid()) == is_warm
