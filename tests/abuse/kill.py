"""Kill each writing command at random moments, and see that nothing is lost or half written.

`make abuse` runs 200 moments; the tests run a few.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support.project import UserProject
from tests.support.provider import Provider

CASES = [f"c{number}" for number in range(30)]
COMMANDS = {
    "record": ("record",),
    "rebuild": ("rebuild", "demo", "--fresh"),
    "accept": ("accept", "--reason", "promote"),
    "prune": ("prune",),
}

# The provider may hear the killed run's last request after the next run has begun.
_DOOMED_KEY = "sk-doomed-0123456789abcdef"


class Scene:
    """A project, with a copy of its state before and after each command."""

    def __init__(self, folder, provider):
        self.folder, self.provider = Path(folder), provider
        self.project = project = UserProject(self.folder / "project", provider)
        self.edition = 0
        provider.answer = lambda heard: f"{heard.prompt} {self.edition}"
        project.cases(*CASES)
        project.suite("return ask(case.input) + tail", head="def demo(case, tail)", options=_VARIANTS)
        self.before, self.after = {}, {}
        self._rehearse("record")
        project.prepare()
        self._rehearse("rebuild")
        self._rehearse("accept")
        project.cases(*CASES[:5])
        project.prepare()
        self._rehearse("prune")

    def _rehearse(self, command):
        self.edition = list(COMMANDS).index(command)
        shutil.copytree(self.project.root, self.folder / command)
        self.before[command] = self.stored()
        self.project.harness(*COMMANDS[command])
        self.after[command] = self.stored()

    def stored(self):
        files = self.project.files("cassettes") | self.project.files("baselines")
        return {name: content for name, content in files.items() if name.endswith(".json")}

    def kill(self, command, chance):
        """Gives what the kill left: nothing, part or all of the command's work."""
        project, before = self.project, self.before[command]
        shutil.rmtree(project.root)
        shutil.copytree(self.folder / command, project.root)
        self.edition = list(COMMANDS).index(command)
        self.provider.heard.clear()
        key = {"OPENAI_API_KEY": _DOOMED_KEY} if command in ("record", "rebuild") else {}
        with project.start("harness", *COMMANDS[command], env=key, start_new_session=True) as process:
            self._wait_for_a_moment(process, chance)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        left = self.stored()
        for content in left.values():
            json.loads(content)  # no file is half written
        getattr(self, f"_recover_{command}")(left)
        assert not [
            name for name in project.files() if name.endswith(".harness-tmp") and ".harness/" not in name
        ]
        done = len(left) == len(self.after[command]) and left != before
        return "nothing" if left == before else "all" if done else "part"

    def _wait_for_a_moment(self, process, chance):
        """Most of a run is start-up, so most kills wait for a number of changes on disk."""
        changes, deadline = chance.choice([0, *range(1, 12)]), time.monotonic() + chance.uniform(0, 2)
        seen = self._folders()
        while process.poll() is None and (changes > 0 or (changes == 0 and time.monotonic() < deadline)):
            if changes and (now := self._folders()) != seen:
                seen, changes = now, changes - 1 or -1
            time.sleep(0.0002)

    def _folders(self):
        stamps = []
        for name in ("cassettes/demo", "cassettes/_staged/demo", "baselines"):
            with contextlib.suppress(FileNotFoundError):
                stamps.append((self.project.root / name).stat().st_mtime_ns)
        return stamps

    def _recover_record(self, left, command="record"):
        new = len(left) - len(self.before[command])
        self.project.harness(*COMMANDS[command])
        by_killed = sum(_DOOMED_KEY in each.headers.get("authorization", "") for each in self.provider.heard)
        assert new >= by_killed - 1  # only the call under way can be lost
        assert len(self.provider.heard) - by_killed == len(CASES) - new
        assert left.items() <= self.stored().items()

    def _recover_rebuild(self, left):
        assert self.before["rebuild"].items() <= left.items()
        self._recover_record(left, "rebuild")

    def _recover_accept(self, left):
        self.project.pytest()  # green on the old state or the new, never on a mix
        assert self.stored() in (self.before["accept"], self.after["accept"])
        self.project.harness(*COMMANDS["accept"])
        assert self.stored() == self.after["accept"]

    def _recover_prune(self, left):
        assert self.after["prune"].items() <= left.items()
        self.project.harness("prune")
        assert self.stored() == self.after["prune"]


_VARIANTS = "variants={'one': {'tail': ''}, 'two': {'tail': '!'}}"


def abuse(folder, provider, moments, seed):
    scene, chance, left = Scene(folder, provider), random.Random(seed), Counter()
    for moment in range(moments):
        command = list(COMMANDS)[moment % len(COMMANDS)]
        left[command, scene.kill(command, chance)] += 1
    return left


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moments", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Provider()) as server:
        for (name, work), times in sorted(abuse(scratch, server, options.moments, options.seed).items()):
            print(f"{name}: {times} kills left {work} of its work, and the next run recovered")
