"""A marked test has no baseline, so its recordings hold it to the calls that it made."""

import pytest

from tests.support.provider import Reply

CHARGES = """
import pytest
from app import *

@pytest.mark.replay
def test_charges():
    for _ in range(int(os.environ.get("CHARGES", 1))):
        client.post(URL.split("/v1")[0] + "/charge", json={"cents": 5})
"""


@pytest.fixture
def shop(project):
    project.provider.answer = lambda heard: Reply({"charged": True})
    return project


def test_more_or_fewer_calls_fail_until_they_are_recorded(shop):
    shop.write("tests/test_charges.py", CHARGES)
    shop.record_once()
    shop.pytest()
    assert "It made 40 calls, and 1 when" in shop.pytest(env={"CHARGES": "40"}, code=1).stdout
    assert "It made 0 calls, and 1 when" in shop.pytest(env={"CHARGES": "0"}, code=1).stdout
    shop.record(env={"CHARGES": "3"})
    shop.pytest(env={"CHARGES": "3"})
    shop.pytest(code=1)


def test_prune_spares_a_test_outside_testpaths(shop):
    shop.write("live/test_charges.py", CHARGES)
    shop.write("tests/test_other.py", CHARGES.replace("test_charges", "test_other"))
    shop.record_once()
    shop.settings('[tool.pytest.ini_options]\ntestpaths = ["tests"]')
    shop.harness("prune")
    assert len(shop.recordings("test_charges")) == 1
    (shop.root / "live/test_charges.py").unlink()
    shop.harness("prune")
    assert shop.files("cassettes/test_charges") == {}


@pytest.mark.parametrize(("scope", "code"), [("function", 1), ("module", 3)])
def test_a_fixtures_teardown_is_held_to_its_calls_too(shop, scope, code):
    fixture = f"""
@pytest.fixture(scope="{scope}", autouse=True)
def refund():
    yield
    for _ in range(int(os.environ.get("REFUNDS", 1))):
        client.post(URL.split("/v1")[0] + "/refund")
"""
    shop.write("tests/test_charges.py", CHARGES + fixture)
    shop.record_once()
    shop.pytest()
    shop.pytest(env={"REFUNDS": "40"}, code=code)
