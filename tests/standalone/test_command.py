"""`harness run`, and scripts that have a block, as real processes."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from tests.support.project import KEY

SCRIPT = """
import sys
from app import ask
try:
    print(ask(sys.argv[1]))
except Exception:
    print("swallowed")
sys.exit(int(sys.argv[2]))
"""
COUNTS_SIGNALS = """
import signal, sys
awaited = {signal.SIGINT, signal.SIGHUP}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
signal.alarm(120)  # so that a test which fails also ends
print("ready", sys.stdin.isatty(), flush=True)
while True:
    print(signal.Signals(signal.sigwait(awaited)).name, flush=True)
"""
COUNTS_PATCHES = """
import os, sys, harness, aiohttp, requests
from concurrent.futures import ThreadPoolExecutor  # its module gains it when it is first used
from app import ask

def everything():
    found = {("environ", name): value for name, value in os.environ.items()} | {"class": type(os.environ)}
    for name in modules:
        for attribute, value in list(vars(sys.modules[name]).items()):
            members = vars(value).items() if isinstance(value, type) else ()
            found |= {(id(value), key): each for key, each in members if callable(each)}
            if callable(value):
                found[name, attribute] = value
    return found

def changed():
    now = everything()
    return [place for place in before.keys() | now.keys() if before.get(place) != now.get(place)]

ask("unrecorded")
modules = [name for name in sys.modules if name not in ("__main__", "harness", "typing.io", "typing.re")]
before = everything()
for record in (True, False):
    with harness.replay("notes", record=record):
        ask("hello")
        print(len(changed()))
    print(changed())
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="It needs signals")


def python(*arguments):
    return ["--", sys.executable, *arguments]


@pytest.mark.parametrize("seal", ["true", "false"])
def test_a_program_is_recorded_replayed_and_held_to_its_prompt(project, seal):
    project.settings(f"seal = {seal}")
    project.write("script.py", SCRIPT)
    recorded = project.harness("run", "chat", "--record", *python("script.py", "a b", "0"), env=project.keys)
    assert recorded.stdout == "A B\n"
    assert "Sent 1 call, cost $" in recorded.stderr
    assert ("not cut off from the network" in recorded.stderr) == (seal == "false" or sys.platform != "linux")
    assert not any(KEY.encode() in content for content in project.files().values())

    assert project.harness("run", "chat", *python("script.py", "a b", "7"), code=7).stdout == "A B\n"
    missed = project.harness("run", "chat", *python("script.py", "a c", "0"), code=3)
    assert missed.stdout == "swallowed\n"
    assert "- a b\n" in missed.stderr and "+ a c\n" in missed.stderr
    assert f"harness run chat --record -- {sys.executable} script.py 'a c' 0" in missed.stderr
    assert len(project.provider.heard) == 1


def test_an_edit_that_requests_in_a_row_have_is_shown_once(project):
    script = """
        import contextlib, app
        for system, text in zip(SYSTEMS, "abcd"):
            app.SYSTEM = system
            with contextlib.suppress(Exception):
                app.ask(text)
        """
    project.write("script.py", script.replace("SYSTEMS", '["Be kind."] * 4'))
    project.harness("run", "chat", "--record", *python("script.py"), env=project.keys)
    project.write("script.py", script.replace("SYSTEMS", '["Be exact."] * 3 + ["Be brief."]'))
    told = project.harness("run", "chat", *python("script.py"), code=3).stderr
    assert [told.count(each) for each in ("+ Be exact.", "for the same reason", "+ Be brief.")] == [1, 1, 1]
    assert "The program exited with 0. 4 requests had no recording." in told


def test_the_budget_is_an_option(project):
    project.write("script.py", SCRIPT)
    command = python("script.py", "a", "0")
    result = project.harness("run", "chat", "--record", "--budget", "0", *command, env=project.keys, code=3)
    assert "The budget of $0 is spent" in result.stderr
    assert project.provider.heard == []


@posix_only
def test_a_program_gets_its_words_its_input_and_our_open_files(project):
    reading, writing = os.pipe()
    code = f"import os, sys; print(sys.argv[1:], input()); os.write({writing}, b'hello')"
    words = python("-c", code, "--record", "--", "-h")
    with project.start("harness", "run", "chat", *words, stdin=subprocess.PIPE, pass_fds=[writing]) as run:
        assert run.communicate("typed\n")[0] == "['--record', '--', '-h'] typed\n"
    os.close(writing)
    with open(reading) as pipe:  # noqa: PTH123
        assert pipe.read() == "hello"


@posix_only
def test_each_signal_reaches_the_program_once(project):
    with project.start(
        "harness", "run", "chat", *python("-c", COUNTS_SIGNALS), start_new_session=True
    ) as run:
        assert run.stdout.readline() == "ready False\n"
        for send in (os.killpg, os.kill, os.killpg):
            send(run.pid, signal.SIGINT)
            assert run.stdout.readline() == "SIGINT\n"
            with contextlib.suppress(subprocess.TimeoutExpired):
                run.wait(0.2)
            run.send_signal(signal.SIGHUP)
            assert run.stdout.readline() == "SIGHUP\n"
        run.terminate()
        assert run.stdout.read() == ""
    assert run.returncode == 128 + signal.SIGTERM


@posix_only
def test_the_program_has_the_terminal(project):
    import fcntl
    import termios

    ours, theirs = os.openpty()
    terminal = {"stdin": theirs, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    command = python("-c", COUNTS_SIGNALS)
    with project.start("harness", "run", "chat", *command, start_new_session=True, **terminal) as run:
        assert run.stdout.readline() == "ready True\n"
        os.write(ours, b"\x03")
        assert run.stdout.readline() == "SIGINT\n"
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.wait(0.2)
        run.terminate()
        assert run.stdout.read() == ""
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["chat", "--", "no-such-program"], 127, "Cannot run no-such-program: there is no such program."),
        (["chat", "node", "app.js"], 2, "give the COMMAND after --"),
        (["../chat", "--", "node"], 2, "cannot name recordings"),
    ],
)
def test_a_mistake_gets_a_plain_message(project, words, code, message):
    result = project.harness("run", *words, code=code)
    assert message in result.stderr and "Traceback" not in result.stderr


def test_a_block_that_would_wait_for_its_own_command_stops(project):
    code = "import harness\nwith harness.replay('inner', record=True): pass"
    result = project.harness("run", "outer", "--record", *python("-c", code), code=1)
    assert "Record it by itself" in result.stderr


@posix_only
def test_a_script_with_no_project_is_swept_when_it_is_terminated_and_loads_no_pytest(project):
    (project.root / "pyproject.toml").unlink()
    script = """
    import os, signal, sys, harness
    from app import ask
    with harness.replay("notes", record=True):
        ask("Is Zq8mW3xT7vK1pL5nR9dY2hB6cF4jS0gU good?")
        os.environ["OPENAI_API_KEY"] = "Zq8mW3xT7vK1pL5nR9dY2hB6cF4jS0gU"
        ask("hello")
        print("pytest" in sys.modules)
        signal.raise_signal(signal.SIGTERM)
    """
    project.write("script.py", script)
    assert project.run("python", "script.py", env=project.keys, code=143).stdout == "False\n"
    assert len(list(project.root.glob("cassettes/notes/runs/*.json"))) == 2
    assert not any(b"Zq8mW3xT" in content for content in project.files("cassettes").values())


@posix_only
def test_a_program_that_crashes_is_swept(project):
    script = """
    import os
    from app import ask
    ask("Is Zq8mW3xT7vK1pL5nR9dY2hB6cF4jS0gU good?")
    os.environ["OPENAI_API_KEY"] = "Zq8mW3xT7vK1pL5nR9dY2hB6cF4jS0gU"
    ask("hello")
    os.kill(os.getpid(), 9)
    """
    project.write("script.py", script)
    project.harness("run", "notes", "--record", *python("script.py"), env=project.keys, code=137)
    assert not any(b"Zq8mW3xT" in content for content in project.files("cassettes").values())
    project.harness("run", "notes", *python("script.py"), code=137)
    assert len(project.harness("calls", "notes", "--json").json) == 2


def test_a_block_leaves_no_patch_behind(project):
    project.write("script.py", COUNTS_PATCHES)
    lines = project.run("python", "script.py", env=project.keys).stdout.splitlines()
    assert min(map(int, lines[::2])) > 10
    assert lines[1::2] == ["[]", "[]"]


def test_a_block_works_in_an_unmarked_test_and_stops_in_a_marked_one(project):
    tests = """
    import harness, pytest
    from app import ask

    def test_unmarked():
        for record in (True, False):
            with harness.replay("notes", record=record):
                assert ask("a") == "A"

    @pytest.mark.replay
    def test_marked():
        with harness.replay("notes"):
            pass
    """
    project.write("test_both.py", tests)
    result = project.pytest("-rA", env=project.keys, code=1)
    assert "PASSED test_both.py::test_unmarked" in result.stdout
    assert "harness.replay('notes') cannot start" in result.stdout
    assert len(project.provider.heard) == 1
