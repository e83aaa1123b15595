"""The command forks into its first pytest, and the app must not be able to tell."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.project import wait_until

pytestmark = pytest.mark.usefixtures("cold_starts")

SEEN = """
import atexit, gc, pathlib, sys

def note(**facts):
    with open("seen.jsonl", "a") as file:
        print(json.dumps(facts), file=file)

note(hash=hash("a"), path=sys.path, program=sys.argv[0], folder=os.getcwd(), collects=gc.isenabled())
"""


def seen(project):
    return [json.loads(line) for line in (project.root / "seen.jsonl").read_text().splitlines()]


def test_a_forked_run_looks_to_the_app_like_a_new_interpreter(project):
    project.suite(top=SEEN)
    project.record()
    forked, started = seen(project)
    assert forked.pop("hash") != started.pop("hash")
    assert forked == started


def test_every_record_has_one_hash_seed_whatever_the_shell_sets(project):
    project.suite(top=SEEN)
    project.record(env={"PYTHONHASHSEED": "2"})
    project.record()
    live, proof, live_again, _ = (each["hash"] for each in seen(project))
    assert live == live_again != proof


def test_the_apps_exit_handlers_and_open_files_are_seen_to(project):
    top = """
    import atexit
    log = open("log.txt", "w")
    log.write("never flushed")
    atexit.register(log.write, ", until the end")
    """
    project.suite("return 1", top=top)
    project.harness("check", code=1)
    assert (project.root / "log.txt").read_text() == "never flushed, until the end"


def test_options_given_to_the_commands_python_do_not_reach_the_app(project):
    project.suite("return __debug__")
    command = [sys.executable, "-O", "-c", "import replay_harness; replay_harness.main()", "check"]
    subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, timeout=120)
    assert project.outputs() == {"a": True, "b": True}


def test_pytest_neither_recompiles_nor_warns_of_our_modules_once_they_are_installed(project):
    """An editable install lists none of them, so this stands in for a wheel's list."""
    project.write("site/listed-1.dist-info/METADATA", "Name: listed\nVersion: 1\n")
    project.write(
        "site/listed-1.dist-info/RECORD",
        "harness/__init__.py,,\nreplay_harness.py,,\nreplay_harness_roots.py,,\n",
    )
    project.write("site/listed-1.dist-info/entry_points.txt", "[pytest11]\nlisted = listed\n")
    for name in ("listed.py", "harness/__init__.py", "replay_harness.py", "replay_harness_roots.py"):
        project.write(f"site/{name}", "")
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error\n")
    project.suite("return type(harness.metrics.__loader__).__name__")
    project.write("later/sitecustomize.py", "import sys\nsys.path.append('site')")
    project.env["PYTHONPATH"] = str(project.root / "later")
    for command in (("harness", "check"), ("pytest",)):
        project.run(*command, code=1)
        assert project.outputs()["a"] == "SourceFileLoader"


def test_a_relative_pythonpath_starts_from_the_root_wherever_the_command_is_given(project):
    project.write("src/helper.py", "")
    project.suite("return 1", top="import helper")
    command = f"cd tests && PYTHONPATH=src {Path(sys.executable).with_name('harness')} check"
    assert subprocess.run(command, shell=True, cwd=project.root, env=project.env).returncode == 1


def test_a_record_waits_for_the_call_that_a_killed_one_left_under_way(project):
    release = threading.Event()
    project.provider.answer = lambda _: release.wait(100) and "Late."
    project.cases("a")
    project.suite()
    with project.start("harness", "record", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as killed:
        wait_until(lambda: project.provider.heard)
        killed.kill()
    threading.Timer(3, release.set).start()
    project.record()
    assert len(project.provider.heard) == 1
