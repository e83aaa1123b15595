"""Finds a suite's own `mask=`. Only its code can say what that is today, so pytest collects it."""

import contextlib
import glob
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness.files import portable_name
from harness.settings import Project
from harness.store.cassettes import Cassettes


def masks_of(cassettes: Cassettes, name: str, *, warn: Callable[[str], None]) -> list[str]:
    """Return the masks of the suite with this name. With none, a request can only match fewer recordings."""
    project = cassettes.project
    files = cassettes.folder(project.folder(name)).names()
    if not files:
        return []
    source = _source_of(project, name)
    text = source.read_bytes() if source else b""
    had_other_rules = any(file.partition("-")[2] != cassettes.keying.rules for file in files)
    if not had_other_rules and b"mask" not in text:
        return []  # spares most suites the second that it takes
    masks = _collect(project, name, source)
    if masks is None:
        warn(
            f"pytest did not find the suite {name}, so any mask= of its own is not in use. "
            f"To see why:  harness check {name}"
        )
        return []
    return masks


def _source_of(project: Project, name: str) -> Path | None:
    """Return the file that the suite's baseline, or a variant's, names."""
    variants = project.baselines.glob(f"{glob.escape(portable_name(name))}.*.json")
    for head in [project.baseline(name), *sorted(variants)]:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # `check` names the damage
            source: Path = project.root / json.loads(head.read_bytes())["source"]
            if source.is_file():
                return source
    return None


def _collect(project: Project, name: str, source: Path | None) -> list[str] | None:
    """Run pytest in a process of its own, offline, with no case selected. None: it has no such suite."""
    from harness.gate.job import Job
    from harness.gate.receipt import Receipt

    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        receipt = Path(folder, "receipt.json")
        job = Job.new(only=name, case="", receipt=str(receipt), command=os.getpid())
        arguments = [f"--harness-job={job.model_dump_json(exclude_defaults=True)}"]
        if source:
            arguments.append(str(source))
        subprocess.run(
            [sys.executable, "-P", "-m", "pytest", *arguments],
            cwd=project.root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if not receipt.exists():
            return None
        manifest = Receipt.read(receipt).manifest
    names = {suite.name.partition(".")[0] for suite in manifest.suites} | set(manifest.tests.values())
    if name not in names:
        return None
    return manifest.masks.get(name, [])
