import shutil
import subprocess
from pathlib import Path

import harness

ROOT = Path(__file__).parents[1]


def edited(case, output):
    return output == case.expected


@harness.suite(cases="fixtures/tasks.jsonl", metrics=[edited], thresholds={"context_tokens": 10_000})
def coder(case):
    work = ROOT / "work" / case.id
    shutil.rmtree(work, ignore_errors=True)
    shutil.copytree(ROOT / "fixtures/repo", work)
    subprocess.run(["node", ROOT / "agent.mjs", case.input], cwd=work, stdin=subprocess.DEVNULL, check=True)
    return (work / "settings.ini").read_text()
