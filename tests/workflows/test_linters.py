"""Every workflow that we write, show or use passes actionlint and zizmor, and keeps keys from writers."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from harness.workflow import render, render_rebuild
from harness.workflow.installers import Install

REPOSITORY = Path(__file__).parents[2]
LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


@pytest.fixture
def workflows(tmp_path):
    texts = [path.read_text() for path in REPOSITORY.glob(".github/workflows/*.yml")]
    for page in REPOSITORY.glob("docs/**/*.md"):
        texts += re.findall(r"^```yaml\n(name: .*?)^```", page.read_text(), re.M | re.S)
    assert any(text.startswith("name: drift") for text in texts)
    for folder, prefix in [(".", ""), ("apps/my bot", "uv run --no-sync ")]:
        project = Install(["pip install uv"], prefix), "3.12", Path(folder)
        texts += [render(*project), render_rebuild(*project, "harness-rebuild", ["A_KEY", "B_KEY"])]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.yml").write_text(text)
    return sorted(tmp_path.glob("*.yml"))


@pytest.mark.parametrize("command", [["actionlint"], ["zizmor", "--offline", "--strict-collection"]], ids=str)
def test_the_linter_finds_nothing(workflows, command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed; .ci/run installs it")
    if shutil.which("unshare") and subprocess.run([*LOOPBACK_ONLY, "true"]).returncode == 0:
        command = [*LOOPBACK_ONLY, *command]
    done = subprocess.run([*command, *workflows], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_job_that_can_write_has_no_secret_and_installs_nothing(workflows):
    jobs = [job for path in workflows for job in yaml.safe_load(path.read_text())["jobs"].values()]
    writers = [job for job in jobs if "write" in job.get("permissions", {}).values()]
    [publisher] = [job for job in writers if "id-token" in job["permissions"]]
    writers.remove(publisher)
    assert publisher["permissions"] == {"id-token": "write"}
    assert publisher["environment"] == "pypi"
    assert "secrets." not in str(publisher)
    actions = [step.get("uses", "").partition("@")[0] for step in publisher["steps"]]
    assert actions == ["actions/download-artifact", "pypa/gh-action-pypi-publish"]

    assert writers
    for job in writers:
        assert not re.search(r"secrets\.|setup-python|pip install", str(job))
        assert "environment" not in job
        assert all("python3 -I - " in step["run"] for step in job["steps"] if "run" in step)


def test_no_event_text_is_written_into_a_script(workflows):
    jobs = [job for path in workflows for job in yaml.safe_load(path.read_text())["jobs"].values()]
    assert not [step for job in jobs for step in job["steps"] if "${{ github" in step.get("run", "")]
