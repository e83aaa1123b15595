"""The manual's page on traces, followed from top to bottom."""

import re
import shlex
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/guides/traces.md"


def test_the_page_goes_from_a_bug_to_red_to_green(project, provider):
    provider.answer = lambda heard: "Open the order, and choose Refund."
    keys, project.keys, codes = project.keys, {}, []
    for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL):
        if kind == "py":
            project.write(text.split()[1], text)
        elif kind == "json":
            project.write("bug.jsonl", text)
        elif kind == "diff":
            assert provider.heard == []
            project.edit("app.py", *(line[1:] for line in text.splitlines()))
            project.keys = keys
        else:
            for command, shown in re.findall(r"^\$ (.*)\n([^$]*)", text, re.MULTILINE):
                codes.append(int(command.partition("# exits ")[2] or 0))
                printed = project.run(*shlex.split(command, comments=True), code=codes[-1]).text
                assert [line for line in shown.splitlines() if line not in printed] == [], printed
    assert codes == [0, 0, 1, 3, 0, 0, 0]
    assert len(provider.heard) == 1
