"""What `init` chooses for a project's workflow. tests/workflows runs the steps."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

from harness.cli.starting import init
from harness.errors import UsageError
from harness.workflow import source

PROJECT = '[project]\nname = "app"\nversion = "1"\n'
URL = "https://git.example.com/team/harness.git"
GIT = {"url": URL, "vcs_info": {"vcs": "git", "commit_id": "abc123"}}
LISTED = '[dependency-groups]\ndev = ["replay-harness"]\n'
RUNNING = f"3.{sys.version_info.minor}"


@pytest.fixture
def start(tmp_path, monkeypatch, capsys):
    """Run `init` in a repository of these files, as a copy of us that was installed from `origin`."""
    subprocess.run(["git", "init", "-q", tmp_path], check=True)

    def start(files, *, origin=GIT, folder=".", root=None, workflow="harness.yml", **options):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        us = SimpleNamespace(version="1", read_text=lambda name: origin and json.dumps(origin))
        monkeypatch.setattr(source, "metadata", SimpleNamespace(distribution=lambda name: us))
        monkeypatch.chdir(tmp_path / folder)
        init(tmp_path / (root or folder), **options)
        text = (tmp_path / ".github/workflows" / workflow).read_text()
        job = yaml.safe_load(text)["jobs"]["gate"]
        steps = {step.get("name"): step for step in job["steps"]}
        [python] = [step for step in job["steps"] if "setup-python" in step.get("uses", "")]
        install, upload = steps["Install"], steps["Keep the report"]
        lines = (steps["Replay and compare"]["run"] + steps["Write the report"]["run"]).splitlines()
        return SimpleNamespace(
            text=text,
            said=capsys.readouterr().out,
            python=python["with"]["python-version"],
            install=[line.strip(" |") for line in install["run"].splitlines()],
            gate=[line.partition(" --markdown")[0].strip() for line in lines if "harness " in line],
            folder=job.get("defaults", {}).get("run", {}).get("working-directory"),
            artifact=upload["with"]["path"],
        )

    return start


def pyproject(text="", **files):
    return {"pyproject.toml": PROJECT + text} | {f"{name}.lock": text for name, text in files.items()}


EXTRAS = '[project.optional-dependencies]\ngpu = ["absent"]\nllm = ["httpx"]\ntests = ["absent"]\n'
CONFLICT = (
    '[dependency-groups]\ntest-old = ["httpx<0.1"]\ntest-new = ["httpx"]\n'
    '[tool.uv]\nconflicts = [[{group = "test-old"}, {group = "test-new"}]]\n'
)


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (pyproject(uv=""), "uv sync --locked --all-groups"),
        (pyproject(uv="") | {".gitignore": "*.lock"}, "uv sync --all-groups"),
        (pyproject("[tool.uv]\npackage = false"), "uv sync --all-groups"),
        (pyproject(EXTRAS, uv=""), "uv sync --locked --all-groups --extra llm --extra tests"),
        (pyproject(CONFLICT), "uv sync --no-default-groups --group test-new"),
        (pyproject(poetry=""), "poetry install --all-groups --no-root"),
        (
            pyproject(EXTRAS, poetry="") | {"app.py": ""},
            "poetry install --all-groups --extras llm --extras tests",
        ),
        ({"pyproject.toml": "[tool.poetry]\npackage-mode = false"}, "poetry install --all-groups"),
        (pyproject(f"{EXTRAS}[build-system]"), "pip install -e '.[llm,tests]'"),
        (pyproject('[dependency-groups]\ndocs = ["absent"]\nqa = ["pytest>99"]'), "pip install --group qa"),
        (pyproject('dependencies = ["a"]'), 'uv pip install --python "$(which python)" -r pyproject.toml'),
        (pyproject("[tool.uv.pip]") | {"requirements.txt": "a"}, "pip install -r requirements.txt"),
        ({"setup.py": ""}, "pip install -e ."),
    ],
)
def test_the_project_is_installed_with_its_own_tool(start, files, command):
    assert command in start(files).install


def test_pip_takes_the_requirements_files_that_tests_need(start):
    names = [
        "requirements/base.txt",
        "requirements-docs.txt",
        "test-requirements.txt",
        "tests/requirements.txt",
    ]
    files = dict.fromkeys(names, "absent") | {
        "requirements_llm.txt": "httpx>=0.1 \\\n  --hash=sha256:0 # why"
    }
    taken = [line.split()[-1] for line in start(files).install if " -r " in line]
    assert taken == [names[0], "requirements_llm.txt", *names[2:]]


@pytest.mark.parametrize(
    ("lock", "prefix"), [("uv", "uv run --no-sync "), ("poetry", "poetry run "), ("a", "")]
)
def test_the_check_and_the_report_run_in_that_environment_against_the_base(start, lock, prefix):
    assert start(pyproject(**{lock: ""})).gate == [
        f'{prefix}harness check --base "$BASE"',
        f'{prefix}harness check --base "$BASE" --fail-on worse',
        f'{prefix}harness report --base "$BASE" --out harness-report.html',
    ]


@pytest.mark.parametrize(
    ("files", "python"),
    [
        ({}, RUNNING),
        ({".python-version": "# ours\n3.13.2\n3.12"}, "3.13"),
        ({".python-version": "cpython@3.14"}, "3.14"),
        ({".python-version": "my-env"}, RUNNING),
        ({".python-version": "3.9"}, RUNNING),
        ({".tool-versions": "nodejs 3.12\npython 3.13.1"}, "3.13"),
        (pyproject('requires-python = ">=3.9"'), RUNNING),
        (pyproject('requires-python = ">=3.17"') | {".python-version": "3.12"}, "3.17"),
        (pyproject('requires-python = "==3.12.1"'), "3.12.1"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.17"'}, "3.17"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "~3.17.1"'}, "3.17"),
    ],
)
def test_the_python_is_the_projects(start, files, python):
    assert start(files).python == python


@pytest.mark.parametrize(
    "files",
    [
        pyproject(f'{LISTED}[tool.uv.sources]\nreplay-harness = {{git = "{URL}"}}'),
        pyproject(f'{LISTED}[tool.uv.sources]\nReplay_Harness = {{path = "vendor/a.whl"}}'),
        pyproject(f'[tool.poetry.group.dev.dependencies]\nreplay-harness = {{git = "{URL}"}}'),
        {"requirements.txt": "-r more/a.txt", "more/a.txt": f"replay-harness @ git+{URL}"},
        {"requirements.txt": "--index-url https://own.example.com\nreplay-harness"},
    ],
)
def test_a_project_that_says_where_we_are_is_left_to_install_us(start, files):
    written = start(files)
    assert "replay-harness" not in written.text + written.said
    assert URL not in written.text


@pytest.mark.parametrize(
    ("files", "pip"),
    [
        ({}, "pip install"),
        (pyproject(uv=""), "uv pip install --python .venv"),
        (pyproject(poetry=""), "poetry run pip install"),
    ],
)
def test_otherwise_we_come_from_where_this_copy_did(start, files, pip):
    assert f"{pip} git+{URL}@abc123" in start(files).install


def test_a_wheel_in_the_repository_is_named_from_the_project(start, tmp_path):
    written = start({}, origin={"url": (tmp_path / "our wheels/a.whl").as_uri()}, folder="app")
    assert "pip install '../our wheels/a.whl'" in written.install
    assert "cannot get" not in written.said


def test_a_wheel_that_find_links_gave_is_found(start):
    files = {"requirements.txt": "-f vendor\nreplay-harness", "vendor/replay_harness-1-py3-none-any.whl": ""}
    assert start(files, origin=None).install[0].startswith("pip install ./vendor/replay_harness-1-")


@pytest.mark.parametrize(
    "files",
    [{"requirements.txt": "replay_harness>=0.1"}, {"setup.py": "setup(install_requires=['replay-harness'])"}],
)
def test_pip_gets_our_source_beside_our_bare_name(start, files):
    assert start(files).install[-1].endswith(f" git+{URL}@abc123")


@pytest.mark.parametrize(
    ("files", "origin"),
    [
        ({"requirements.txt": "replay-harness"}, None),
        (pyproject(LISTED, uv=""), GIT),
        (pyproject(LISTED, poetry=""), GIT),
    ],
)
def test_a_bare_name_that_would_go_to_an_index_stops_the_step_first(start, files, origin):
    written = start(files, origin=origin)
    done = subprocess.run(["bash", "-ec", written.install[0]], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.removeprefix("::error::") in written.said


@pytest.mark.parametrize(
    ("files", "origin", "why"),
    [
        ({}, None, "does not say where it came from"),
        ({}, {"url": "file:///clones/harness"}, "/clones/harness is outside this repository"),
        ({}, GIT | {"url": "file:///clones/harness"}, "is on this machine only"),
        ({}, GIT | {"url": "ssh://git@example.com/a"}, "git+ssh://git@example.com/a@abc123 needs an SSH key"),
        ({".gitignore": "dist/"}, {"url": "dist/a.whl"}, "./dist/a.whl is ignored by git"),
        ({"us/.git": ""}, {"url": "us"}, "a repository of its own"),
        ({"requirements.txt": "replay-harness @ file:///a.whl"}, GIT, "is a path on this machine"),
        (
            pyproject(f'{LISTED}[tool.uv.sources]\nreplay-harness = {{git = "file:///a"}}'),
            GIT,
            "this machine",
        ),
        (pyproject(f'{LISTED}[tool.uv.sources]\nreplay-harness = {{path = "../a"}}'), GIT, "is outside"),
    ],
)
def test_init_says_when_ci_cannot_get_us(start, files, origin, why):
    said = start(files, origin=origin).said
    assert why in said
    assert "by an https git URL, or as a wheel" in said


@pytest.mark.parametrize(
    ("files", "origin"),
    [
        ({}, GIT | {"url": "https://me:hunter2@example.com/a"}),
        ({}, GIT | {"url": "https://hunter2@example.com/a"}),
        ({}, GIT | {"url": "ssh://git:hunter2@example.com/a"}),
        ({}, {"url": "https://example.com/a.whl?sig=hunter2"}),
        ({"requirements.txt": "replay-harness @ git+https://hunter2@example.com/a"}, GIT),
    ],
)
def test_a_credential_in_our_url_is_neither_written_nor_printed(start, files, origin):
    written = start(files, origin=origin)
    assert "needs a token" in written.said
    assert "hunter2" not in written.text + written.said


def test_dependencies_of_the_wrong_shape_are_refused(start):
    with pytest.raises(UsageError, match="cannot be read"):
        start(pyproject("[dependency-groups]\ndev = 3"))


def test_a_member_of_a_uv_workspace_uses_its_lock_python_and_sources(start):
    top = f'[tool.uv.workspace]\nmembers = ["apps/*"]\n[tool.uv.sources]\nreplay-harness = {{git = "{URL}"}}'
    files = {"pyproject.toml": top, "uv.lock": "", ".python-version": "3.14"}
    written = start(files | {"apps/a/pyproject.toml": PROJECT + LISTED}, folder="apps/a")
    assert written.install == ["pip install uv", "uv sync --locked --all-packages --all-groups"]
    assert (written.python, written.folder, written.artifact) == (
        "3.14",
        "apps/a",
        "apps/a/harness-report.html",
    )


def test_a_folder_of_evals_is_installed_from_the_project_above_it(start):
    written = start(pyproject(uv="") | {"evals/pytest.ini": ""}, folder="evals")
    assert written.install[0] == "cd .."
    assert written.gate[0].startswith("uv --project .. run ")


def test_a_subfolder_with_only_a_requirements_file_is_the_project(start, tmp_path):
    assert start({"api/requirements.txt": "a"}, folder="api", root=".").folder == "api"
    assert (tmp_path / "api/tests/test_sentiment.py").exists()


def test_a_second_project_gets_a_workflow_of_its_own(start, tmp_path):
    for _ in range(2):
        assert start({}, folder="one").folder == "one"
        assert start({}, folder="apps/two", workflow="harness-apps-two.yml").folder == "apps/two"
    assert len(list(tmp_path.glob(".github/workflows/*"))) == 2


def test_two_projects_have_their_own_checks_and_rebuild_labels(start, tmp_path):
    start({}, folder="one", rebuild=True)
    start({}, folder="it's two", workflow="harness-it's two.yml", rebuild=True)
    jobs = [yaml.safe_load(path.read_text())["jobs"] for path in tmp_path.glob(".github/workflows/*")]
    assert {each["gate"]["name"] for each in jobs if "gate" in each} == {"gate (one)", "gate (it's two)"}
    labels = {each["rebuild"]["if"].split("'")[1] for each in jobs if "rebuild" in each}
    assert labels == {"harness-rebuild", "harness-it-s-two-rebuild"}


def test_the_rebuild_gets_the_keys_that_the_recordings_were_made_with(start, tmp_path):
    notes = {"cassettes/_credentials/ANTHROPIC_API_KEY": "", "cassettes/_credentials/20-abc-key": ""}
    assert "these secrets: ANTHROPIC_API_KEY." in start(notes, rebuild=True).said
    text = (tmp_path / ".github/workflows/harness-rebuild.yml").read_text()
    assert re.findall(r"secrets\.(\w+)", text) == ["ANTHROPIC_API_KEY"]


def test_a_workflow_that_lets_a_worse_score_through_is_kept_and_named(start, tmp_path):
    old = start({}).text.replace(" --fail-on worse", "")
    assert "delete it" not in start({}).said
    again = start({".github/workflows/harness.yml": old})
    assert again.text == old
    assert "lacks --fail-on worse" in again.said


def test_the_skill_is_written_only_when_asked_for_and_where_agents_look(start, tmp_path):
    start({}, folder="api")
    assert not list(tmp_path.rglob("SKILL.md"))
    start({}, folder="api", skill=True)
    for folder in (".agents", ".claude"):
        _, head, text = (tmp_path / folder / "skills/harness/SKILL.md").read_text().split("---\n", 2)
        assert yaml.safe_load(head).keys() == {"name", "description"}
        assert yaml.safe_load(head)["name"] == "harness"
        assert "ask the user" in text
