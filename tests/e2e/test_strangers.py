"""In someone else's project: from `harness init` to a red gate, with their own tests as they were."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness.workflow import render
from harness.workflow.installers import Install

REPOSITORY = Path(__file__).parents[2]


def test_from_init_to_a_red_gate(project):
    project.provider.answer = lambda heard: "Positive."
    (project.root / "pyproject.toml").unlink()
    project.write(".gitattributes", "*.png binary")
    project.git("init")
    project.harness("init")
    written = project.files()
    project.harness("init")
    assert project.files() == written
    assert written[".gitattributes"].startswith(b"*.png binary\n")
    assert "harness record" in project.pytest(code=3).stdout
    project.settle()
    project.pytest()
    project.edit("tests/test_sentiment.py", ".lower()", "")
    assert "this is your code" in project.pytest(code=1).stdout
    assert ".harness" not in project.git("status", "--short").stdout


def test_the_workflow_needs_no_secrets_and_is_the_one_that_this_repository_uses():
    ours = REPOSITORY / ".github/workflows/harness.yml"
    assert ours.read_text() == render(Install(['pip install -c constraints.txt -e ".[examples]"']), "3.12")
    assert "secrets." not in ours.read_text()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow_passes_actionlint_also_for_a_project_in_a_subfolder(project):
    (project.root.parent / ".git").mkdir()
    project.write("pytest.ini", "[pytest]\ntestpaths = evals")
    (project.root / "evals").mkdir()
    project.harness("init")
    assert (project.root / "evals/test_sentiment.py").exists()
    written = project.root.parent / ".github/workflows/harness.yml"
    assert 'working-directory: "project"' in written.read_text()
    subprocess.run(["actionlint", written, REPOSITORY / ".github/workflows/harness.yml"], check=True)


def test_a_project_that_does_not_use_us_is_not_touched(project):
    project.write("harness.py", "OWN = True")
    project.write("baselines/model.json", "{}")
    project.write(
        "test_theirs.py",
        """
        import sys
        import harness

        def test_it():
            assert harness.OWN
            assert not {"pydantic", "wrapt", "vcr", "sentry_sdk"} & set(sys.modules)
        """,
    )
    project.pytest()
    assert not (project.root / ".harness").exists()
    project.write("test_suite.py", "import harness\n@harness.suite(cases=[])\ndef demo(case): pass")
    assert "rename this project's module" in project.pytest(code=2).stdout


def test_other_plugins_and_their_tests_behave_as_before(project):
    for plugin in ("asyncio", "recording", "rerunfailures", "unraisableexception"):
        project.turn_on(plugin)
    project.write("pyproject.toml", '[tool.pytest.ini_options]\nasyncio_mode = "auto"\npythonpath = ["."]')
    project.write(
        "tests/test_theirs.py",
        """
        import asyncio, pytest, vcr, httpx
        from app import URL, payload

        async def test_async():
            await asyncio.sleep(0)

        def test_snapshot(snapshot):
            assert snapshot == [1]

        def test_own_cassette():
            with vcr.use_cassette("cassettes/theirs.yaml"):
                assert httpx.post(URL, json=payload("theirs")).status_code == 200
        """,
    )
    project.pytest("--snapshot-update")
    project.write(
        "tests/conftest.py",
        "import asyncio, pytest\n@pytest.fixture\nasync def loop():\n    yield asyncio.get_running_loop()",
    )
    marked = "@pytest.mark.replay\nasync def test_marked(): assert await ask_async('m') == 'M'"
    body = "return [await ask_async(case.input), loop is asyncio.get_running_loop()]"
    project.suite(body, top=marked, head="async def demo(case, loop)")
    project.prepare()
    assert project.outputs()["a"] == ["A", True]
    result = project.pytest()
    assert "6 passed" in result.stdout
    assert "1 snapshot passed" in result.stdout
    assert sorted(heard.prompt for heard in project.provider.heard) == ["a", "b", "m", "theirs"]


def test_check_runs_on_two_socket_workers_with_folders_of_their_own(project, tmp_path):
    project.cases(*"abcdef")
    project.suite("open('ran-here', 'w').close()\nreturn ask(case.input)")
    project.prepare()
    serve = (
        "import socket, sys, execnet.gateway_base, execnet.script.socketserver as server\n"
        "server.execmodel = execnet.gateway_base.get_execmodel('thread')\n"
        "server.startserver(socket.socket(fileno=int(sys.argv[1])), loop=True)"
    )
    workers, options = [], []
    try:
        for name in ("one", "two"):
            shutil.copytree(
                project.root, tmp_path / name, ignore=shutil.ignore_patterns("ran-here", "__pycache__")
            )
            with socket.create_server(("127.0.0.1", 0)) as listener:
                command = [sys.executable, "-c", serve, str(listener.fileno())]
                workers.append(
                    subprocess.Popen(
                        command,
                        cwd=tmp_path / name,
                        env=project.env,
                        pass_fds=[listener.fileno()],
                        stdout=subprocess.DEVNULL,
                    )
                )
                options += ["--tx", f"socket=127.0.0.1:{listener.getsockname()[1]}//chdir=."]
        assert project.check(*options).suite["calls"] == 6
        assert all((tmp_path / name / "ran-here").exists() for name in ("one", "two"))
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
