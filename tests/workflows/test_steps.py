"""The workflow's own steps, run in a fresh clone of a project that uv, Poetry or pip really installed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.skipif(
    not os.environ.get("HARNESS_WORKFLOWS"), reason="it installs packages; `make workflows` runs it"
)
REPOSITORY = Path(__file__).parents[2]
GIT = "git -c user.name=Test -c user.email=test@example.com"
COMMIT = f"git add -A; {GIT} commit -qm work"
# Only each project's own files list these.
CONFTEST = "import six, tomli_w"
PYPROJECT = """cat > pyproject.toml <<END
[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = ["six"]
{}
END"""
VENV = "python -m venv .venv; .venv/bin/pip install -q"
# The Python, the folder, the user's commands, and what goes before `harness`.
PROJECTS = {
    "uv-git": (
        "3.14",
        ".",
        "uv init -q --name app --python 3.14; uv add -q six; uv add -q --group llm tomli-w\n"
        "uv add -q --dev git+file://$US",
        "uv run ",
    ),
    "uv-workspace-unlisted": (
        "3.11",
        "apps/bot",
        "(cd ../..; uv init -q --bare --name top; uv init -q apps/bot)\n"
        "uv add -q six; uv add -q --optional llm tomli-w; uv pip install -q $WHEEL",
        "uv run ",
    ),
    "poetry-wheel": (
        "3.11",
        ".",
        "poetry init -qn --name app --python '>=3.11,<4'; mkdir vendor; cp $WHEEL vendor\n"
        "printf '[tool.poetry.group.llm]\\noptional = true\\n[tool.poetry.group.llm.dependencies]\\n"
        'replay-harness = { path = "%s" }\\n\' vendor/*.whl >> pyproject.toml\n'
        "poetry add -q six; poetry add -q --group llm tomli-w; poetry install -q --no-root --all-groups",
        "poetry run ",
    ),
    "poetry-subfolder-unlisted": (
        "3.11",
        "my bot",
        "poetry new -q --name app .; poetry add -q six; poetry add -q --group test tomli-w\n"
        "poetry run pip install -q git+file://$US",
        "poetry run ",
    ),
    "pip-subfolder-by-name": (
        "3.11",
        "backend",
        "echo six > requirements.txt; printf 'tomli-w\\nreplay-harness\\n' > requirements-test.txt\n"
        f"{VENV} git+file://$US six tomli-w",
        ".venv/bin/",
    ),
    "pip-pyproject-by-name": (
        "3.14",
        ".",
        PYPROJECT.format('[project.optional-dependencies]\ntest = ["replay-harness"]')
        + "\nprintf '[dependency-groups]\\nllm = [\"tomli-w\"]\\n' >> pyproject.toml\n"
        f"mkdir vendor; cp $WHEEL vendor; {VENV} vendor/*.whl six tomli-w",
        ".venv/bin/",
    ),
}


def shell(script, folder, env, code=0):
    command = ["bash", "-e", "-c", script]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=900)
    said = done.stdout + done.stderr
    assert done.returncode == code, f"{script}\n{said[-6000:]}"
    return said


def with_python(version, place, *more):
    """An environment as actions/setup-python leaves it: a bare Python and its pip, first on the PATH."""
    python = shell(f"bash scripts/python.sh {version}", REPOSITORY, os.environ).splitlines()[-1]
    subprocess.run([python, "-m", "venv", place], check=True)
    path = os.pathsep.join(map(str, [place / "bin", Path(python).parent, *more, os.defpath]))
    unwanted = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYTEST", "OPENAI", "GITHUB", "CI")
    env = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    return env | {"PATH": path, "POETRY_VIRTUALENVS_IN_PROJECT": "1", "UV_PYTHON_DOWNLOADS": "never"}


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """The user's uv and Poetry, and this working tree as a git repository and as a wheel."""
    place = tmp_path_factory.mktemp("tools")
    shutil.copytree(
        REPOSITORY / "harness", place / "us/harness", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "replay_harness.py", "replay_harness_roots.py"):
        shutil.copy(REPOSITORY / name, place / "us")
    shell(
        f"{sys.executable} -m venv ../env; ../env/bin/pip install -q uv poetry\n"
        f"git init -q; {COMMIT}; ../env/bin/uv build -q --wheel -o ../dist",
        place / "us",
        os.environ,
    )
    return place


@pytest.mark.parametrize("name", PROJECTS)
def test_the_steps_give_a_green_gate_and_then_a_red_one(name, tools, tmp_path, provider):
    python, folder, set_up, run = PROJECTS[name]
    provider.answer = lambda heard: "Positive."
    top, clone = tmp_path / "repository", tmp_path / "elsewhere/clone"
    (root := top / folder).mkdir(parents=True)
    user = with_python(python, tmp_path / "python", tools / "env/bin")
    user |= {"US": str(tools / "us"), "WHEEL": str(next(tools.glob("dist/*.whl")))}
    shell("git init -q -b main; printf '.venv\\n__pycache__\\n' > .gitignore", top, user)
    shell(f"{set_up}\n{run}harness init", root, user)
    shell(
        f"echo 'env = {{ OPENAI_BASE_URL = \"{provider.url}/v1\" }}' >> pyproject.toml\n"
        f"echo '{CONFTEST}' > tests/conftest.py\n"
        f"{run}harness record; {run}harness accept --reason first; {COMMIT}\n"
        f"git clone -q {top} {clone}",
        root,
        user,
    )
    shutil.rmtree(top)
    heard = len(provider.heard)

    workflow = clone / ".github/workflows/harness.yml"
    if shutil.which("actionlint"):
        subprocess.run(["actionlint", workflow], check=True)
    job = yaml.safe_load(workflow.read_text())["jobs"]["gate"]
    steps = {step.get("name"): step for step in job["steps"]}
    [set_up_python] = [step for step in job["steps"] if "setup-python" in step.get("uses", "")]
    install, check = steps["Install"], steps["Replay and compare"]
    report, upload = steps["Write the report"], steps["Keep the report"]
    assert set_up_python["with"]["python-version"] == python
    runner = with_python(python, tmp_path / "runner") | {"CI": "true", "BASE": "origin/main"}
    runner["RUNNER_TEMP"] = str(tmp_path)
    place = clone / job.get("defaults", {}).get("run", {}).get("working-directory", ".")
    logs = {"PIP_LOG": str(tmp_path / "pip.log"), "RUST_LOG": "uv_client=debug"}
    said = shell(install["run"], place, runner | logs) + (tmp_path / "pip.log").read_text()
    asked = set(re.findall(r"/simple/([\w.-]+)/", said))
    assert asked
    assert "replay-harness" not in asked
    shell(check["run"], place, runner)

    shell(f"git switch -qc edit; sed -i 's/.lower()//' tests/test_sentiment.py; {COMMIT}", place, runner)
    assert "this is your code" in shell(check["run"], place, runner, code=1)
    shell(report["run"], place, runner)
    assert "Positive" in (clone / upload["with"]["path"]).read_text(encoding="utf-8")
    assert len(provider.heard) == heard
