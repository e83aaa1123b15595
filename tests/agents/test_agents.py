"""The real Cline, and an app on the Vercel AI SDK: recorded in one folder, and replayed in a copy of it.

One side has the seal and the other has none, as in a team with Linux and Macs.
"""

import copy
import json
import os
import re
import shutil
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pytest

from tests.agents import scripted
from tests.support.project import KEY, Result, UserProject
from tests.support.provider import Provider

HERE = Path(__file__).parent
_BLOCK, RECIPE = re.findall(
    r"^```py\n(.*?)^```", (HERE / "../../docs/guides/programs.md").read_text(), re.M | re.S
)
SUITES = {"cline": RECIPE, "vercel": (HERE / "project/vercel_suite.py").read_text()}
EDITED = "timeout = 30\n"
NOT_KEPT = ("work", ".harness", "__pycache__")
# 26 hours apart, so the replay is never on the date of the recording.
WEST, EAST = "Etc/GMT+12", "Etc/GMT-14"


@dataclass
class Trip:
    original: UserProject
    moved: UserProject
    left_behind: dict  # the original's files, before the copy was checked
    checked: Result
    recorded: list  # what the model and the site heard from `record`
    heard_since: list

    def findings(self, case):
        [suite] = self.moved.receipt()["suites"]
        return [(found["name"], found["evidence"]) for found in suite["evidence"][case].get("findings", ())]


def new_project(root, suite, model, site, node_modules):
    def addressed(text):
        return text.replace("http://127.0.0.1:8000", model.url).replace("http://127.0.0.1:9000", site.url)

    project = UserProject(root, model)
    del project.env["OPENAI_BASE_URL"]
    project.env |= {"PATH": f"{node_modules / '.bin'}{os.pathsep}{project.env['PATH']}", "TZ": WEST}
    (root / "node_modules").symlink_to(node_modules)
    project.write("tests/test_coder.py", addressed(suite))
    for script in HERE.glob("project/*.mjs"):
        project.write(script.name, addressed(script.read_text()))
    tasks = (
        {"id": task, "input": f"Raise the timeout: {task}", "expected": EDITED} for task in scripted.TASKS
    )
    project.write("fixtures/tasks.jsonl", "".join(json.dumps(task) + "\n" for task in tasks))
    project.write("fixtures/repo/settings.ini", "timeout = 5\n")
    project.write("fixtures/repo/notes.md", "On an error, the reply is truncated.\n")
    project.write("fixtures/repo/build.log", "Error: timed out\n... [truncated]\nRetried, and passed.\n")
    return project


@pytest.fixture(scope="module", params=product(SUITES, ["sealed", "unsealed"]), ids=" recorded ".join)
def trip(request, tmp_path_factory, node_modules):
    agent, is_recorded_sealed = request.param[0], request.param[1] == "sealed"
    folder = tmp_path_factory.mktemp(agent)
    with closing(Provider()) as model, closing(Provider()) as site:
        model.answer, site.answer = scripted.model, scripted.site
        original = new_project(folder / "project", SUITES[agent], model, site, node_modules)
        original.settings(f"seal = {json.dumps(is_recorded_sealed)}")
        original.record("-n", "2")
        recorded, model.heard, site.heard = [model.heard, site.heard], [], []
        original.accept("-n", "2")

        # Fresh work in the original, which a replay that strayed there would edit.
        for task in scripted.TASKS:
            shutil.copytree(
                original.root / "fixtures/repo", original.root / "work" / task, dirs_exist_ok=True
            )
        moved = copy.copy(original)
        moved.root = folder / "another place/checkout"
        shutil.copytree(original.root, moved.root, symlinks=True, ignore=shutil.ignore_patterns(*NOT_KEPT))
        moved.settings(f"seal = {json.dumps(not is_recorded_sealed)}")
        left_behind = original.files()
        checked = moved.harness("check", "--json", "-n", "2", code=None, env={"TZ": EAST})
        return Trip(original, moved, left_behind, checked, recorded, model.heard + site.heard)


def test_each_request_to_the_model_and_the_site_is_a_recorded_call(trip):
    [suite] = trip.moved.receipt()["suites"]
    model, site = map(len, trip.recorded)
    rows = suite["card"]["rows"]
    assert sum(row.get("calls", 0) for row in rows) == model + site
    assert sum(row.get("effects", 0) for row in rows) == site > 0


def test_the_key_in_its_config_is_sent_and_not_stored(trip):
    assert {heard.headers["authorization"] for heard in trip.recorded[0]} == {f"Bearer {KEY}"}
    assert [name for name, data in trip.left_behind.items() if KEY.encode() in data] == []


def test_the_copy_passes_the_gate(trip):
    assert trip.checked.code == 0, trip.checked.text
    assert trip.moved.outputs() == dict.fromkeys(scripted.TASKS, EDITED)


def test_no_server_hears_a_replay(trip):
    assert trip.heard_since == []


def test_a_replay_touches_only_its_own_copy(trip):
    assert (trip.moved.root / "work/healthy/settings.ini").read_text() == EDITED
    assert trip.original.files() == trip.left_behind


def test_a_healthy_run_has_no_finding(trip):
    assert trip.checked.cases["healthy"]["status"] == "scored"
    assert trip.findings("healthy") == []


@pytest.mark.parametrize(
    ("case", "finding", "words"),
    [
        ("cut", "tool_output_truncated", "is the first 2000 of the"),
        ("reworded", "tool_loop", "came back empty 3 times"),
        ("invalid", "tool_schema_mismatch", "was refused: 1 validation error"),
        ("growing", "context_growth", "over the limit of 10000"),
    ],
)
def test_a_planted_failure_is_named(trip, case, finding, words):
    [(name, evidence)] = trip.findings(case)
    assert name == finding
    assert words in evidence
