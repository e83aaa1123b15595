"""Take the label off, so that it can be added again."""

import os

from harness.workflow.steps.api import api

if __name__ == "__main__":
    try:
        api("DELETE", f"issues/{os.environ['NUMBER']}/labels/{os.environ['LABEL']}")
    except Exception as error:
        print(f"::warning::The GitHub label was not removed: {error!r}")
