"""`harness run` on a Node script and on the real Cline, with and without the seal."""

import json
import shutil
import sys
from contextlib import closing

import pytest

from tests.agents import scripted
from tests.agents.test_agents import EAST, EDITED, RECIPE, new_project
from tests.support.project import KEY
from tests.support.provider import Provider

TASK = "Raise the timeout: healthy"
PROGRAMS = {"node": "node ../agent.mjs", "cline": "cline --json --timeout 200"}
# The recipe's own set-up, with the key that the run gives it.
CONFIGURE = "from tests.test_coder import *; configure(Path.home())"
QUIET = {"IS_TEST": "true", "CLINE_TELEMETRY_DISABLED": "1", "CLINE_NO_AUTO_UPDATE": "1"}


@pytest.mark.parametrize("records_sealed", [True, False], ids=["recorded sealed", "recorded unsealed"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_an_agent_is_recorded_and_replayed(program, records_sealed, tmp_path, node_modules):
    def run(*options, is_sealed, task=TASK, env=None, code=0):
        project.settings(f"seal = {json.dumps(is_sealed)}\nmask = ['(?<=Date: )\\d+/\\d+/\\d{{4}}']")
        for folder in (work, home):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(project.root / "fixtures/repo", work)
        command = ["sh", "-c", f'"$0" -c "$1" && cd work && exec {PROGRAMS[program]} "$2"']
        command += [sys.executable, CONFIGURE, task]
        env = QUIET | {"HOME": str(home)} | (env or {})
        result = project.harness("run", "agent", *options, "--", *command, env=env, code=code)
        assert ("not cut off from the network" not in result.stderr) == is_sealed
        return result

    with closing(Provider()) as model, closing(Provider()) as site:
        model.answer, site.answer = scripted.model, scripted.site
        project = new_project(tmp_path / "project", RECIPE, model, site, node_modules)
        work, home = project.root / "work", tmp_path / "home"
        recorded = run("--record", is_sealed=records_sealed, env=project.keys)
        heard = len(model.heard) + len(site.heard)
        assert site.heard and f"Sent {heard} calls" in recorded.stderr
        assert {each.headers["authorization"] for each in model.heard} == {f"Bearer {KEY}"}
        assert not any(KEY.encode() in content for content in project.files("cassettes").values())

        for is_sealed in (True, False):
            run(is_sealed=is_sealed, env={"TZ": EAST})
            assert (work / "settings.ini").read_text() == EDITED
        missed = run(is_sealed=records_sealed, task=TASK.replace("Raise", "Lower"), code=3)
        assert "Lower the timeout" in missed.stderr
        assert (work / "settings.ini").read_text() != EDITED
        assert len(model.heard) + len(site.heard) == heard
