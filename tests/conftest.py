import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpus():
    """Real recordings and results under other people's licences, kept outside the project."""
    folder = os.environ.get("HARNESS_CORPUS")
    if not folder:
        pytest.skip("HARNESS_CORPUS is not set")
    return Path(folder)
