import pytest

from tests.support.github import GitHub


@pytest.fixture
def github(tmp_path):
    stand_in = GitHub(tmp_path / "github")
    yield stand_in
    stand_in.close()
