"""A small project whose cassettes vcrpy's real plugins have recorded."""

import re
import textwrap

from tests.support.project import KEY

HEAD = "import os, uuid\nimport pytest, vcr as vcrpy\nfrom app import *\n\n"
RECORD = {"recording": ["--record-mode=once"], "vcr": ["--vcr-record=once"], None: []}
PETS = """
@pytest.mark.vcr
@pytest.mark.parametrize("pet", ["cat", "dog"])
def test_pet(pet):
    assert ask("Name a pet") == pet

@pytest.mark.vcr
def test_twice():
    assert [ask("Toss a coin"), ask("Toss a coin")] == ["heads", "tails"]

@pytest.mark.vcr
def test_steps():
    for step in ["a", "b", "c"]:
        ask(step)

@pytest.mark.vcr
def test_edited():
    ask("Sum up the old way")

def test_plain():
    pass
"""


def record_with_vcrpy(project, plugin, tests, *, conftest=""):
    """Write tests/test_old.py and record it. `plugin` is `recording`, `vcr` or None."""
    if plugin:
        project.turn_on(plugin)
    project.env["OPENAI_API_KEY"] = KEY
    project.write("conftest.py", conftest)
    project.write("tests/test_old.py", HEAD + textwrap.dedent(tests))
    project.pytest(*RECORD[plugin])
    # From here on the key is only in the cassettes, as on a colleague's machine.
    project.env["OPENAI_API_KEY"] = "sk-another-machines-key-0123"
    project.provider.heard.clear()


def change_marker(project):
    text = (project.root / "tests/test_old.py").read_text(encoding="utf-8")
    project.write("tests/test_old.py", re.sub(r"mark\.vcr(\(.*\))?", "mark.replay", text))


def outcomes(project, *arguments):
    """Run plain pytest, and return each test's outcome by its name, and all that it printed."""
    text = project.pytest("-rA", *arguments, code=None).text
    found = {}
    for outcome, name in re.findall(r"^(PASSED|FAILED|ERROR) \S+?::(\S+)", text, re.MULTILINE):
        found[name] = "passed" if outcome == "PASSED" and name not in found else "failed"
    return found, text


def section(report, words):
    """Return the block of the command's report that begins with these words."""
    [block] = [block for block in report.split("\n\n") if block.startswith(words)]
    return block


def one_after_another(*answers):
    """Return a provider's `answer` that gives these in turn, and then the prompt in capitals."""
    left = list(answers)
    return lambda heard: left.pop(0) if left else heard.prompt.upper()
