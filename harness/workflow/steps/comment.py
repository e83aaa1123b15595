"""Keep one comment on the pull request up to date."""

import itertools
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harness.workflow.steps.api import api

LIMIT = 65_536


def our_comment(number: str, marker: str) -> Any:
    """Return the comment that opens with the marker, and that a workflow wrote. Anyone can copy a marker."""
    for page in itertools.count(1):
        comments = api("GET", f"issues/{number}/comments?per_page=100&page={page}")
        for comment in comments:
            author = (comment["user"] or {}).get("login")
            if author == "github-actions[bot]" and comment["body"].startswith(marker):
                return comment
        if len(comments) < 100:
            break
    return None


def body(first_line: str) -> str:
    """Return how the job ended, which the branch's code cannot word, and then the summary."""
    env = os.environ
    link = f"{env['GITHUB_SERVER_URL']}/{env['GITHUB_REPOSITORY']}/actions/runs/{env['GITHUB_RUN_ID']}"
    ending = f"`{env['TITLE']}` {env['ENDING']} at {env['HEAD_SHA']} ([the run]({link}))."
    text = f"{first_line}\n{ending} {env['NOTE']}\n\n"
    summary = Path(env["RUNNER_TEMP"], "harness/summary.md")
    if not summary.is_file() or summary.is_symlink():
        return text + "## ⚠️ harness: no summary\n\nThe run left none. Its log says why.\n"
    text += summary.read_text(encoding="utf-8", errors="replace")
    if len(text.encode()) > LIMIT:  # by whole lines, since half of a code span is no longer inert
        return text.encode()[:LIMIT].rpartition(b"\n")[0].decode()
    return text


def update_comment() -> None:
    """Write the comment, unless a later run has."""
    number = os.environ["NUMBER"]
    marker = f"<!-- {quote(os.environ['TITLE'])} run "
    run = [int(os.environ["GITHUB_RUN_ID"]), int(os.environ["GITHUB_RUN_ATTEMPT"])]
    data = {"body": body(f"{marker}{run[0]} attempt {run[1]} -->")}
    comment = our_comment(number, marker)
    if comment is None:
        api("POST", f"issues/{number}/comments", data)
        return
    written_by = re.findall(r"\d+", comment["body"].removeprefix(marker).partition("-->")[0])
    if list(map(int, written_by)) <= run:
        api("PATCH", f"issues/comments/{comment['id']}", data)


if __name__ == "__main__":
    try:
        update_comment()
    except Exception as error:
        print(
            f"::warning::No comment was written, so read the job's summary. A fork cannot comment. {error!r}"
        )
