"""Small projects whose tests use vcrpy, recorded by the real plugins from the fake provider."""

import textwrap

_MARK = {
    "recording": "@pytest.mark.vcr",
    "vcr": "@pytest.mark.vcr",
    "bare": '@recorder.use_cassette("tests/cassettes/{name}.yaml")',
}
_RECORD = {"recording": ["--record-mode=once"], "vcr": [], "bare": []}
_HEAD = """
import asyncio, contextlib, datetime, os, pathlib, random, shutil, time, uuid
import pytest, vcr
import app
from app import ask

recorder = vcr.VCR(**{bare_config})


@pytest.fixture(scope="module")
def vcr_config():
    return {config}
"""


class VcrProject:
    """`opener` is `recording`, `vcr` or `bare`: either plugin, or `use_cassette` with none."""

    def __init__(self, project, opener="recording"):
        self.project, self.opener, self.root = project, opener, project.root
        if opener != "bare":
            project.turn_on(opener)
        project.env["OPENAI_API_KEY"] = "no-key-here"

    def write(
        self, config="dict(filter_headers=['authorization'])", top="", file="tests/test_app.py", **bodies
    ):
        """Write a test for each name, with that body."""
        parts = [
            _HEAD.format(config=config, bare_config=config if self.opener == "bare" else "{}"),
            textwrap.dedent(top),
        ]
        for name, body in bodies.items():
            lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
            parts.append(f"{_MARK[self.opener].format(name=name)}\ndef {name}():\n{lines}\n")
        self.project.write(file, "\n\n".join(parts))

    def record(self, *arguments, **options):
        return self.pytest(*_RECORD[self.opener], *arguments, **options)

    def pytest(self, *arguments, **options):
        return self.project.run("python", "-m", "pytest", "-rA", *arguments, **options)

    def harness(self, *arguments, **options):
        """Run a command, and prove that it sent nothing and changed no cassette."""
        heard, files = len(self.project.provider.heard), self.cassettes()
        result = self.project.harness(*arguments, **options)
        assert len(self.project.provider.heard) == heard
        assert self.cassettes() == files
        assert "Traceback" not in result.text
        return result

    def audit(self, *arguments, code):
        return self.harness("audit", "--json", *arguments, code=code).json

    def accept(self, *arguments, reason="as they are", **options):
        return self.harness("accept", "--vcr", "--reason", reason, *arguments, **options)

    def cassettes(self):
        return self.project.files("tests/cassettes")

    def cassette(self, test):
        [path] = (self.root / "tests/cassettes").rglob(f"{test}.*")
        return path


def statuses(audit):
    """By the test's name."""
    return {test["id"].partition("::")[2]: test["status"] for test in audit["tests"]}


def failed(result):
    """The names of the tests that a run of pytest failed."""
    lines = (line.split() for line in result.stdout.splitlines() if line.startswith(("FAILED ", "ERROR ")))
    return {words[1].partition("::")[2] for words in lines}
