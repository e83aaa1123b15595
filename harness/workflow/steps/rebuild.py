"""Plan and rebuild each suite that is not the same, on one budget. The arguments are how to run harness."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any


def harness(*arguments: str, summary: str = "") -> subprocess.CompletedProcess[str]:
    """Run a command. `summary` is a file for its Markdown."""
    command, env = [*sys.argv[1:], *arguments], os.environ | {"GITHUB_STEP_SUMMARY": summary}
    done = subprocess.run(command, env=env, input="", capture_output=True, text=True, errors="replace")
    print(done.stderr, flush=True)
    return done


def fenced(text: str) -> str:
    """Return the end of a text as a code block that nothing in it can close."""
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{ticks}text\n{text[-3000:].strip()}\n{ticks}"


def to_rebuild(check: dict[str, Any]) -> list[str]:
    """Return the suites that may lack a recording. One that lacks none costs nothing."""
    suites = [each for each in check["suites"] if each["verdict"] != "same"]
    names = [each["name"] for each in suites if each["cases"] or each["problems"]]  # or it was deleted
    names += [test["suite"] for test in check["tests"] if test["outcome"] == "failed"]
    return sorted({name.partition(".")[0] for name in names})


def git(*arguments: str) -> str:
    """Return what git prints."""
    return subprocess.check_output(["git", *arguments], text=True, errors="replace")


def stage_new_notes() -> None:
    """Copy new fingerprints of the app's own keys into each stage, since replay needs them."""
    for note in git("ls-files", "--others", "--", "cassettes/_credentials").splitlines():
        for stage in Path("cassettes/_staged").glob("*/STAGE"):
            stage.with_name("_credentials").mkdir(exist_ok=True)
            shutil.copy(note, stage.with_name("_credentials"))


def rebuild_all(budget: float, folder: Path) -> tuple[list[str], bool, bool]:
    """Return the summary's blocks, whether all went well, and whether every rebuild ran to its end."""
    check = harness("check", "--json")
    suites = to_rebuild(json.loads(check.stdout)) if check.stdout else []
    if not suites and check.returncode > 1:
        return ["No suite could be rebuilt.", fenced(check.stderr)], False, False
    blocks: list[str] = []
    plans: list[str] = []
    spent, unpriced, is_well = 0.0, 0, True
    for number, suite in enumerate(suites):
        if spent >= budget or unpriced:  # after calls of unknown price, nobody knows what is left
            left_out = fenced("\n".join(suites[number:]))
            blocks[:0] = ["The budget may be spent. Add the GitHub label again to go on with:", left_out]
            is_well = False
            break
        limit, summary = f"--budget={budget - spent:.6g}", folder / f"{number}.md"
        plan = harness("rebuild", limit, "--plan", "--", suite)
        print(plan.stdout, flush=True)
        plans += ["### The plan", fenced(plan.stdout or plan.stderr)]
        if plan.returncode:
            is_well = False
            continue
        done = harness("rebuild", limit, "--json", "--", suite, summary=str(summary))
        if not done.stdout:  # it may not have swept its files for secrets
            return ["The rebuild crashed, so nothing is kept.", fenced(done.stderr), *plans], False, False
        sent = json.loads(done.stdout)["sent"]
        spent, unpriced = spent + sent["cost"], unpriced + sent["unpriced"]
        is_well = is_well and done.returncode == 0
        blocks.append(summary.read_text(encoding="utf-8"))
    unknown = f", and {unpriced:,} calls of unknown price" if unpriced else ""
    dollars = f"{spent:.6f}".rstrip("0").rstrip(".")
    total = f"Spent \\${dollars} of \\${budget:g}{unknown}."
    stage_new_notes()
    rewritten = git("diff", "--name-only", "--", "cassettes", "baselines", ":!cassettes/_staged")
    if rewritten:  # as when a secret was taken out of them
        blocks[:0] = ["The rebuild also rewrote these, which are not committed:", fenced(rewritten)]
    return [total if suites else "No suite needs a rebuild.", *blocks, *plans], is_well, True


if __name__ == "__main__":
    folder = Path(os.environ["RUNNER_TEMP"], "harness")
    folder.mkdir(exist_ok=True)
    blocks, is_well, has_ended = rebuild_all(float(os.environ["BUDGET"]), folder)
    text = "\n\n".join(blocks) + "\n"
    (folder / "summary.md").write_text(text, encoding="utf-8")
    Path(os.environ["GITHUB_STEP_SUMMARY"]).write_text(text, encoding="utf-8")
    if has_ended and Path("cassettes/_staged").is_dir():
        Path(os.environ["GITHUB_OUTPUT"]).write_text("staged=true\n")
    sys.exit(0 if is_well else 1)
