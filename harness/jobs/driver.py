"""Running pytest for a job, in a process of its own, and reading its receipt."""

import difflib
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.errors import HarnessError, UsageError
from harness.gate.job import Job
from harness.gate.manifest import Manifest
from harness.gate.receipt import Receipt
from harness.host.syrupy_clash import NoResult, around_clash
from harness.jobs import pytest_main
from harness.jobs.standby import Standby, take_standby
from harness.recording.problem import Problem
from harness.report.display import visible
from harness.store.cassettes import Cassettes

_Process = subprocess.Popen[bytes] | Standby
_PYTEST_USAGE_ERROR = 4
_ALWAYS = ("-q", "--no-summary", "--tb=short", "--maxfail=0")


def drive(
    command: str,
    cassettes: Cassettes,
    job: Job,
    workers: str | None,
    *,
    options: Sequence[str] = (),
    needs_baselines: bool = True,
) -> Receipt:
    """Run a job and return its receipt. `options` go to pytest as they are."""
    if workers is not None:
        options = [f"--numprocesses={workers}", *options]
    run = _run_and_sweep if job.live or job.is_proved else _run_pytest
    try:
        receipt = around_clash(lambda more: run(cassettes, job, [*options, *more]))
    except _Crash as crash:
        raise crash.explained(cassettes) from None
    receipt.command = command
    cassettes.use_masks(receipt.manifest.masks)
    if not needs_baselines:
        receipt.set_baselines_aside()
    if not (receipt.suites or receipt.tests or receipt.problems):
        receipt.problems += _nothing_ran(job, receipt.manifest)
    return receipt


class _Crash(NoResult):
    """pytest left no receipt."""

    def explained(self, cassettes: Cassettes) -> HarnessError:
        """Return the error to show. Call it once all the run's secrets are known."""
        said = visible("\n".join(cassettes.scrubber.printed(self.output).strip().splitlines()[-40:]))
        if self.status in (2, _PYTEST_USAGE_ERROR):
            return UsageError(f"pytest could not start.\n{said}".strip())
        return HarnessError(f"No verdict: pytest crashed, with status {self.status}.\n{said}".strip())


def _run_and_sweep(cassettes: Cassettes, job: Job, options: Sequence[str]) -> Receipt:
    """Run a job whose results are to be kept, and take its secrets out of all that it leaves."""
    from harness.jobs.sweeping import Sweeper

    for _ in range(2):  # a replay that met a secret before it knew it does better the next time
        sweeper = Sweeper(cassettes, job)
        with sweeper.listening() as address:
            receipt = _run_pytest(cassettes, job.model_copy(update={"secrets_to": address}), options)
            cassettes.use_masks(receipt.manifest.masks)
            sweeper.has_ended_well = True
        receipt = sweeper.clean(receipt)
        if job.live or not sweeper.has_new_notes:
            break
    return receipt


def _run_pytest(cassettes: Cassettes, job: Job, options: Sequence[str]) -> Receipt:
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        path, output = Path(folder, "receipt.json"), Path(folder, "output")
        job = job.model_copy(update={"receipt": str(path), "command": os.getpid()})
        arguments = [f"--harness-job={job.model_dump_json(exclude_defaults=True)}", *_ALWAYS, *options]
        process = _start(job, arguments, cassettes.project.root, output)
        try:
            status = process.wait()
        except KeyboardInterrupt:
            _let_it_wind_up(process)
            raise
        if path.exists():
            return Receipt.read(path)
        raise _Crash(status, output.read_text("utf-8", "replace"))


def _start(job: Job, arguments: list[str], root: Path, output: Path) -> _Process:
    """Start pytest. A live run shows its progress on stderr."""
    environment = dict(os.environ)
    with output.open("ab") as file:
        if job.mode == "proof":
            environment["PYTHONHASHSEED"] = str(int(environment["PYTHONHASHSEED"]) + 1)
        elif standby := take_standby():
            standby.start(arguments, root, output, keeps_stderr=job.live)
            return standby
        return subprocess.Popen(
            [sys.executable, "-P", pytest_main.__file__, *arguments],
            cwd=root,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=None if job.live else file,
        )


def _nothing_ran(job: Job, manifest: Manifest) -> list[Problem]:
    names = [*(suite.name for suite in manifest.suites), *manifest.tests.values()]
    if not names:
        message = (
            "pytest collected no suite and no test marked `replay`. A suite goes in a file such as "
            "tests/test_triage.py; `harness init` writes one."
        )
    elif not any(map(job.covers, names)):
        close = difflib.get_close_matches(job.only or "", names, 1)
        fix = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(sorted(set(names))[:20])}."
        message = f"There is no suite {job.only}. {fix}"
    elif job.case is not None:
        cases = [case for suite in manifest.suites if job.covers(suite.name) for case in suite.cases]
        close = difflib.get_close_matches(job.case, cases, 3) or cases[:5]
        message = (
            f"{job.only} has no case {job.case!r}. It has, among others: {', '.join(dict.fromkeys(close))}."
        )
    elif job.shard:
        return []  # more shards than cases
    else:
        message = "No case is selected. Check the -k expression."
    return [Problem(kind="usage", message=message)]


def _let_it_wind_up(process: _Process) -> None:
    try:
        process.wait(2)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        process.kill()
        process.wait()
