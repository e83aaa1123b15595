"""A process that runs pytest again never judges a file as it was before an edit."""

import socket
import subprocess
import sys

import pytest

NOTEBOOK = """
import importlib, pathlib, sys, pytest

def run(*arguments):
    print("exit", int(pytest.main(["-q", *arguments])))

def edit(name, old, new):
    path = pathlib.Path(name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))

"""
PROMPTS = """
import functools, pathlib

AT_IMPORT = pathlib.Path("at_import.txt").read_text()


@functools.cache
def cached():
    return pathlib.Path("cached.txt").read_text()


def question(text):
    return AT_IMPORT + cached() + pathlib.Path("each_time.txt").read_text() + text
"""


@pytest.fixture
def notebook(project):
    """Give a function that runs lines in one process, and returns each run's exit code and all it printed."""
    project.write("prompts.py", PROMPTS)
    for name in ("at_import", "cached", "each_time"):
        project.write(f"{name}.txt", "one")
    project.write("unit/test_unit.py", "def test_unit(): pass")
    project.suite("return ask(question(case.input))", top="from prompts import question")
    project.prepare()
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"  # Python would trust its cache for so quick an edit

    def run(*lines):
        said = project.run("python", "-c", NOTEBOOK + "\n".join(lines)).text
        return [int(line[5:]) for line in said.splitlines() if line.startswith("exit ")], said

    return run


def test_an_edit_between_two_runs_leaves_no_verdict_until_it_is_undone(notebook):
    codes, said = notebook(
        "run(); run()",
        "edit('app.py', 'one word', 'two words'); run(); run('unit')",
        "edit('app.py', 'two words', 'one word'); run()",
    )
    assert codes == [0, 0, 3, 0, 0]
    assert "app.py changed after this process imported it" in said


def test_a_prompt_in_a_file_counts_unless_it_is_read_again(notebook):
    names = ("at_import", "cached", "each_time")
    edits = (f"edit('{name}.txt', 'one', 'two'); run(); edit('{name}.txt', 'two', 'one')" for name in names)
    codes, said = notebook("run()", *edits, "run()")
    assert codes == [0, 3, 3, 3, 0]
    assert "at_import.txt changed after this process imported prompts.py" in said
    assert "cached.txt changed after this process read it" in said
    assert "each_time.txt changed" not in said


def test_a_reload_is_enough_unless_another_module_keeps_the_old_code(notebook):
    reload = "importlib.reload(sys.modules['prompts'])"
    codes, said = notebook(
        "run()",
        f"edit('prompts.py', 'import functools', '# A note.\\nimport functools'); {reload}; run()",
        f"edit('prompts.py', '+ text', '+ text + str()'); {reload}; run()",
        "del sys.modules['test_demo']; run()",
        "edit('app.py', 'import os', 'import os, sys'); del sys.modules['app']; run()",
        "del sys.modules['test_demo']; run()",
    )
    assert codes == [0, 0, 3, 0, 3, 0]
    assert "prompts.py changed after this process imported tests/test_demo.py" in said


@pytest.mark.parametrize(
    ("steps", "code"),
    [
        ("import app; edit('app.py', 'one word', 'two words')", 3),
        ("import prompts; edit('prompts.py', '+ text', '+ text + str()')", 3),
        ("edit('app.py', 'import os', 'import os, sys'); import app", 0),
    ],
)
def test_an_edit_before_the_first_run(notebook, steps, code):
    codes, said = notebook(steps, "run()")
    assert (codes, "changed after" in said) == ([code], bool(code))


def test_a_worker_that_serves_a_second_run_names_the_edit(project):
    project.suite()
    project.prepare()
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
    with subprocess.Popen(command, cwd=project.root, env=project.env, stdout=subprocess.PIPE) as worker:
        try:
            worker.stdout.readline()
            options = ("--dist=load", f"--tx=socket={address}//chdir={project.root}")
            project.pytest(*options)
            project.pytest(*options)
            project.edit("app.py", "one word", "two words")
            assert "app.py changed after this process imported it" in project.pytest(*options, code=3).stdout
        finally:
            worker.kill()


@pytest.mark.parametrize(
    "command", [("pytest",), ("python", "-m", "pytest", "-n", "1"), ("harness", "check")]
)
def test_an_ordinary_run_is_not_watched(project, command):
    project.suite("return 'harness.plugin.reuse.process_memory' in sys.modules", top="import sys")
    project.settings("")
    project.run(*command, code=1)
    assert project.outputs() == {"a": False, "b": False}
