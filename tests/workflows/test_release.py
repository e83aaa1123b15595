"""The shell steps of the release workflow. Nothing is published."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.support.github import git

REPOSITORY = Path(__file__).parents[2]
VERSION = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
JOBS = yaml.safe_load((REPOSITORY / ".github/workflows/release.yml").read_text())["jobs"]
SCRIPTS = {step["name"]: step["run"] for job in JOBS.values() for step in job["steps"] if "run" in step}


def run_step(name, checkout, tag, **env):
    env |= {"GITHUB_REF_NAME": tag, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(["bash", "-ec", SCRIPTS[name]], cwd=checkout, env=os.environ | env, **output)


def test_publishing_waits_for_every_other_job():
    assert {*JOBS["publish"]["needs"], "publish"} == set(JOBS)
    assert "if" not in JOBS["publish"]


def test_the_present_version_could_be_tagged():
    done = run_step("Check the tag", REPOSITORY, f"v{VERSION}")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("tag", "heading", "complaint"),
    [
        ("v1.2.4", "## 1.2.3", "The tag is v1.2.4, but pyproject.toml has the version 1.2.3"),
        ("v1.2.3rc1", "## 1.2.3", "The tag is v1.2.3rc1"),
        ("v1.2.3", "## Unreleased", "no section with the heading '## 1.2.3'"),
        ("v1.2.3", "## 1.2.30", "no section"),
    ],
)
def test_a_tag_needs_its_version_and_its_section_of_the_changelog(tmp_path, tag, heading, complaint):
    (tmp_path / "pyproject.toml").write_text('[project]\nversion = "1.2.3"\n')
    (tmp_path / "CHANGELOG.md").write_text(f"# Changelog\n\n{heading}\n\nA change.\n")
    done = run_step("Check the tag", tmp_path, tag)
    assert done.returncode == 1
    assert complaint in done.stdout


@pytest.mark.skipif(
    not os.environ.get("HARNESS_WORKFLOWS"), reason="it installs packages; `make workflows` runs it"
)
def test_the_wheel_holds_the_whole_package_and_works_outside_the_checkout(tmp_path):
    checkout, temp = tmp_path / "checkout", tmp_path / "temp"
    temp.mkdir()
    names = git(REPOSITORY, "ls-files", "--cached", "--others", "--exclude-standard").splitlines()
    names = [name for name in names if (REPOSITORY / name).exists()]
    for name in names:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, checkout / name)

    for step in SCRIPTS:
        done = run_step(step, checkout, f"v{VERSION}", RUNNER_TEMP=str(temp))
        assert done.returncode == 0, f"{step}:\n{done.stdout}"

    with zipfile.ZipFile(checkout / f"dist/replay_harness-{VERSION}-py3-none-any.whl") as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == {name for name in names if name.startswith(("harness/", "replay_harness"))}
