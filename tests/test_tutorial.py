"""Follows docs/tutorial.md as a reader would, with a scripted stand-in for the model.

What a block of the page means depends on its language:

- `py`, `json`: the file that the paragraph before it names last. `toml` is added to that file's end.
- `diff`: an edit to that file.
- `sh`: commands, one a line. Each exits with 0, unless the next paragraph says what the last "exits with".
- `text`: what the command before it printed, in order. A `…` stands for text left out.

The install commands run only when HARNESS_TUTORIAL_FROM holds what to install, as in `make tutorial`.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"
SOURCE = os.environ.get("HARNESS_TUTORIAL_FROM")
INSTALL_COMMANDS = ("python3 -m venv ", "source .venv/", "pip install ")
LOCAL_SERVER = "http://127.0.0.1:11434"
GIT_IDENTITY = "[user]\nname = Test\nemail = test@example.com\n"


@dataclass
class Block:
    language: str
    text: str
    before: str  # the prose since the previous block
    after: str  # the prose up to the next one

    @property
    def file(self):
        return re.findall(r"`([\w/]+\.(?:py|jsonl|toml))`", self.before)[-1]

    @property
    def exit_code(self):
        stated = re.search(r"exits with (\d)", self.after.strip().split("\n\n")[0])
        return int(stated[1]) if stated else 0


def blocks():
    parts = re.split(
        r"^```(\w+)\n(.*?)^```\n", PAGE.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL
    )
    prose, languages, texts = parts[::3], parts[1::3], parts[2::3]
    return [Block(*fields) for fields in zip(languages, texts, prose[:-1], prose[1:], strict=True)]


class Reader:
    """Someone at a terminal, whose folder and variables last from one command to the next."""

    def __init__(self, folder, provider, base_env):
        self.provider = provider
        self.printed = ""
        self.saved_variables = folder / "variables"
        (folder / "gitconfig").write_text(GIT_IDENTITY)
        self.env = base_env | {"PWD": str(folder), "GIT_CONFIG_GLOBAL": str(folder / "gitconfig")}

    @property
    def folder(self):
        return Path(self.env["PWD"])

    def run(self, command, code=0):
        script = f"{command}\ncode=$?\nenv -0 > {shlex.quote(str(self.saved_variables))}\nexit $code"
        # Python would trust its cache for an edit of the same length within one second.
        shutil.rmtree(self.folder / "__pycache__", ignore_errors=True)
        heard = len(self.provider.heard)
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=900,
        )
        self.printed = done.stdout
        print(f"$ {command}\n{self.printed}")
        assert done.returncode == code, command
        if not command.startswith(("harness record", "harness rebuild")):
            assert len(self.provider.heard) == heard, f"`{command}` called the model"
        variables = self.saved_variables.read_text().rstrip("\0").split("\0")
        self.env = dict(variable.split("=", 1) for variable in variables)

    def run_block(self, block):
        commands = block.text.splitlines()
        if SOURCE:
            commands = [command.replace("git+URL", shlex.quote(SOURCE)) for command in commands]
        else:
            commands = [command for command in commands if not command.startswith(INSTALL_COMMANDS)]
        for command in commands[:-1]:
            self.run(command)
        self.run(commands[-1], block.exit_code)

    def save(self, block):
        (self.folder / block.file).write_text(block.text, encoding="utf-8")

    def append(self, block):
        with (self.folder / block.file).open("a", encoding="utf-8") as file:
            file.write(block.text.replace(LOCAL_SERVER, self.provider.url))

    def edit(self, block):
        lines = block.text.splitlines(keepends=True)
        old = "".join(line[1:] for line in lines if not line.startswith("+"))
        new = "".join(line[1:] for line in lines if not line.startswith("-"))
        path = self.folder / block.file
        text = path.read_text(encoding="utf-8")
        assert text.count(old) == 1
        path.write_text(text.replace(old, new), encoding="utf-8")

    def compare(self, block):
        printed = iter(self.printed.splitlines())
        for line in block.text.splitlines():
            if line.strip() not in ("", "…"):
                pattern = ".*".join(map(re.escape, line.split("…")))
                assert any(re.fullmatch(pattern, each) for each in printed), f"Not printed: {line}"

    def follow(self, block):
        actions = {"sh": self.run_block, "py": self.save, "json": self.save, "toml": self.append}
        actions |= {"diff": self.edit, "text": self.compare}
        actions[block.language](block)


def stand_in(heard):
    """Quote the best document, or only the fact if asked to. As the judge, prefer the fact alone."""
    system = heard.json["messages"][0]["content"]
    if "Rubric:" in system:
        judged = json.loads(heard.prompt)
        if judged["output"]["text"] == judged["expected"]["fact"]:
            return json.dumps({"reason": "It gives the fact alone.", "score": 1})
        return json.dumps({"reason": "It gives the fact, and more.", "score": 0.5})
    instruction, best_document = system.splitlines()[:2]
    if "only the fact" not in instruction:
        return best_document
    [case_file] = [block for block in blocks() if block.language == "json"]
    facts = {case["input"]: case["expected"]["fact"] for case in map(json.loads, case_file.text.splitlines())}
    return facts[heard.prompt]


@pytest.fixture
def reader(tmp_path, project):
    if SOURCE:
        # pip needs this machine's settings. Nothing may lead to the checkout, or to a real provider.
        left_out = ("PYTHON", "PYTEST", "OPENAI", "HARNESS", "GIT")
        env = {name: value for name, value in os.environ.items() if not name.startswith(left_out)}
        env.pop("CI", None)
    else:
        env = project.env | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
        del env["OPENAI_BASE_URL"]
    project.provider.answer = stand_in
    return Reader(tmp_path, project.provider, env)


def test_the_tutorial_goes_as_the_page_says(reader):
    for block in blocks():
        reader.follow(block)
    assert f"makes about {len(reader.provider.heard)} short model calls" in PAGE.read_text(encoding="utf-8")

    if SOURCE:
        reader.run("python -c 'import harness; print(harness.__file__)'")
        assert Path(reader.printed.strip()).is_relative_to(reader.folder / ".venv")

    # What the reader committed is all that CI needs.
    reader.run("git clone . ../clone && cd ../clone && unset OPENAI_API_KEY && pytest")
    assert "support: same. helpful 100.0%, cited 100.0%" in reader.printed
