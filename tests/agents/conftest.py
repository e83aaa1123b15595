import os
from pathlib import Path

import psutil
import pytest

# `make agents` installs the programs, and names their folder.
collect_ignore_glob = [] if os.environ.get("HARNESS_AGENTS") else ["*"]


@pytest.fixture(scope="session")
def node_modules():
    if [name for name, link in psutil.net_if_stats().items() if link.isup] != ["lo"]:
        pytest.exit(
            "Cline calls its maker unasked, so it runs with no network but loopback: `make agents`.", 1
        )
    return Path(os.environ["HARNESS_AGENTS"]).resolve()
