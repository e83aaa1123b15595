import os
from pathlib import Path

import pytest

from tests.support.project import UserProject
from tests.support.provider import Provider


@pytest.fixture(scope="session")
def corpus():
    """Real recordings and results under other people's licences, kept outside the project."""
    folder = os.environ.get("HARNESS_CORPUS")
    if not folder:
        pytest.skip("HARNESS_CORPUS is not set")
    return Path(folder)


@pytest.fixture
def provider():
    server = Provider()
    yield server
    server.close()


@pytest.fixture
def project(tmp_path, provider):
    return UserProject(tmp_path / "project", provider)
