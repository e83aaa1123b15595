"""The commands on the manual's page, as they are written there."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/guides/programs.md").read_text(encoding="utf-8")
SCRIPT, _RECIPE = re.findall(r"^```py\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
BLOCK, PROGRAM = re.findall(r"^```sh\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
GREET = """
const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
  method: "POST",
  headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
  body: JSON.stringify({ model: "gpt-4o-mini", messages: [{ role: "user", content: "Say hello" }] }),
});
console.log((await reply.json()).choices[0].message.content);
"""
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="It needs Node")


@pytest.mark.parametrize("lines", [BLOCK, pytest.param(PROGRAM, marks=needs_node)], ids=["block", "program"])
def test_the_first_line_records_and_the_second_needs_no_key(project, lines):
    project.write("hello.py", SCRIPT)
    project.write("greet.mjs", GREET)
    record, replay = (shlex.split(line, comments=True) for line in lines.splitlines())
    assert project.run(*record, env=project.keys).stdout == "SAY HELLO\n"
    assert project.run(*replay).stdout == "SAY HELLO\n"
    assert len(project.provider.heard) == 1
