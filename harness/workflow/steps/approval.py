"""Find out whether a person added the label to this very commit.

A label stays on through a push, and a fork's token cannot take it off. So the run that the label starts keeps
an artifact that is named for the commit, and later runs look for that.
"""

import hashlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from harness.workflow.steps.api import api


def pull_request(event: dict[str, Any]) -> Any:
    """Return the pull request as it is now. A re-run gets the old event, and a merge queue's has none."""
    if "merge_group" in event:
        [number] = re.findall(r"/pr-(\d+)-[0-9a-f]+$", event["merge_group"]["head_ref"])
        return api("GET", f"pulls/{number}")
    if os.environ["GITHUB_RUN_ATTEMPT"] != "1":
        return api("GET", f"pulls/{event['pull_request']['number']}")
    return event["pull_request"]


def record_name(pull: dict[str, Any]) -> str:
    """Return a name for what a label approves: one commit of one pull request, into one branch."""
    base = hashlib.sha256(pull["base"]["ref"].encode()).hexdigest()[:12]
    return f"harness-approved-{pull['number']}-{pull['head']['sha']}-{base}"


def approval(event: dict[str, Any], label: str) -> str:
    """Return the step's outputs."""
    pull = pull_request(event)
    as_run = event.get("pull_request", pull)
    if as_run["base"]["ref"] != pull["base"]["ref"]:
        sys.exit("::error::This run compares with a base that the pull request no longer has.")
    name = record_name(pull)
    if label not in [each["name"].lower() for each in pull["labels"]]:
        return "state=absent"
    if name != record_name(as_run):
        return "state=stale"
    was_added = event["action"] == "labeled" and event["label"]["name"].lower() == label
    if was_added and event["sender"]["type"] == "User":
        return f"state=approved\nrecord={name}"
    records = api("GET", f"actions/artifacts?name={name}")["artifacts"]
    # Any run can give an artifact this name. Only a run of that commit is believed.
    if any(each["workflow_run"]["head_sha"] == pull["head"]["sha"] for each in records):
        return "state=approved"
    return "state=stale"


if __name__ == "__main__":
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    try:
        outputs = approval(event, os.environ["LABEL"].lower())
    except Exception as error:
        print(f"::warning::The GitHub label could not be read, so it does not count: {error!r}")
        outputs = "state=unknown"
    with Path(os.environ["GITHUB_OUTPUT"]).open("a") as file:
        print(outputs, file=file)
