import os
import signal
import sys
from pathlib import Path

import pytest

from harness.loading import loading
from tests.support.project import UserProject, usual_env
from tests.support.provider import Provider
from tests.support.warm.starts import WarmStarts


def pytest_configure(config):
    """Turn warm starts on. A fixture would stop them while an example's case is open, which is refused."""
    if sys.platform == "linux" and not os.environ.get("HARNESS_COLD_STARTS"):  # only Linux forks safely
        UserProject.warm_starts = WarmStarts(usual_env())
        config.add_cleanup(UserProject.warm_starts.close)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The tests and the SDKs that they import last the whole run, so the garbage collector may skip them."""
    with loading():
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def _signals_reach_children():
    """A background job ignores SIGINT, and nohup SIGHUP. A child inherits that, but not a handler."""
    for name in ("SIGINT", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def cold_starts(monkeypatch):
    """Start each of a project's programs in a new interpreter, for a test of start-up itself."""
    monkeypatch.setattr(UserProject, "warm_starts", None)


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
