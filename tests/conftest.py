import os
import signal
from pathlib import Path

import pytest

from tests.support.project import UserProject
from tests.support.provider import Provider


@pytest.fixture(scope="session", autouse=True)
def _signals_reach_children():
    """A background job ignores SIGINT, and nohup SIGHUP. A child inherits that, but not a handler."""
    for name in ("SIGINT", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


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
