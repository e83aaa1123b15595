"""Running pytest for a job, in a process of its own, and reading its receipt."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import HarnessError, UsageError
from harness.gate.job import Job
from harness.gate.receipt import Receipt
from harness.report.words import visible
from harness.store.cassettes import Cassettes

_PYTEST_USAGE_ERROR = 4


@dataclass(frozen=True)
class Selection:
    workers: str | None = None
    keyword: str | None = None
    junit: Path | None = None
    remote: Sequence[str] = ()  # xdist's --tx specifications


def drive(cassettes: Cassettes, job: Job, selection: Selection, *, hash_seed: int | None = None) -> Receipt:
    environment = dict(os.environ)
    if hash_seed is not None:
        environment["PYTHONHASHSEED"] = str(hash_seed)
    with tempfile.TemporaryDirectory(prefix="harness-") as folder, tempfile.TemporaryFile() as output:
        path = Path(folder, "receipt.json")
        job = job.model_copy(update={"receipt": str(path), "keyword": selection.keyword})
        command = [sys.executable, "-P", "-m", "pytest", *_arguments(job, selection)]
        with subprocess.Popen(
            command,
            cwd=cassettes.project.root,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=None if job.live else output,
        ) as process:
            try:
                process.wait()
            except KeyboardInterrupt:
                _let_it_wind_up(process)
                raise
        if path.exists():
            return Receipt.read(path)
        output.seek(0)
        said = cassettes.scrubber.text(output.read().decode(errors="replace")).strip()
        said = visible("\n".join(said.splitlines()[-40:]))
        if process.returncode in (2, _PYTEST_USAGE_ERROR):
            raise UsageError(f"pytest could not start.\n{said}".strip())
        raise HarnessError(f"No verdict: pytest crashed, with status {process.returncode}.\n{said}".strip())


def _arguments(job: Job, selection: Selection) -> list[str]:
    arguments = [
        f"--harness-job={job.model_dump_json(exclude_defaults=True)}",
        "-q",
        "--no-summary",
        "--tb=short",
        "--maxfail=0",
    ]
    if selection.workers is not None:
        arguments.append(f"--numprocesses={selection.workers}")
    if selection.remote:
        arguments += ["--dist=load", *(f"--tx={worker}" for worker in selection.remote)]
    if selection.junit:
        arguments.append(f"--junitxml={selection.junit.resolve()}")
    return arguments


def _let_it_wind_up(process: "subprocess.Popen[bytes]") -> None:
    try:
        process.wait(2)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        process.kill()
