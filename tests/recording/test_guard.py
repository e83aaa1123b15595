"""The guard's decision, called directly: no socket is opened here."""

import pytest

from harness.errors import Halt
from harness.intercept.network.guard import Guard
from harness.recording.scope import Scope
from harness.session import Session
from harness.settings import Project, Settings


def verdict(tmp_path, host, port, *, marked=True, **settings):
    recorder = Session(Project(tmp_path, Settings(**settings))).recorder
    scope = Scope("a case", recorder.cassettes.store("s"))
    if not marked:
        return Guard(recorder).check_host(host, port)
    with recorder.owning(scope):
        try:
            Guard(recorder).check_host(host, port)
        except Halt:
            return scope.ledger.problems[0].message
        except ConnectionRefusedError:
            return f"refused, with {len(scope.ledger.problems)} problems"
    return None


def test_any_other_host_is_blocked_and_named(tmp_path):
    assert "db.example:5432" in verdict(tmp_path, "db.example", 5432)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.2", "::1", "::ffff:127.0.0.1"])
def test_a_connection_to_loopback_is_let_by(tmp_path, host):
    assert verdict(tmp_path, host, 5432) is None


def test_a_passthrough_covers_its_own_port_only(tmp_path):
    assert verdict(tmp_path, "db.example", 5432, passthrough=["db.example:5432"]) is None
    assert verdict(tmp_path, "db.example", 443, passthrough=["db.example:5432"])


def test_an_unmarked_test_is_left_alone(tmp_path):
    assert verdict(tmp_path, "db.example", 5432, marked=False) is None


def test_telemetry_is_stopped_and_is_no_problem(tmp_path):
    assert verdict(tmp_path, "o1.ingest.us.sentry.io", 443) == "refused, with 0 problems"


def test_a_host_under_block_is_stopped_and_is_no_problem(tmp_path):
    assert verdict(tmp_path, "flags.example", 443, block=["flags.example"]) == "refused, with 0 problems"


@pytest.mark.parametrize(
    ("host", "port"),
    [("api.openai.com", 443), ("gpu.example", 11434), ("llm.example", 8443), ("1.2.3.4", 443)],
)
def test_passthrough_is_never_offered_for_a_models_address(tmp_path, monkeypatch, host, port):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://llm.example:8443/v1")
    assert f"Blocked a connection to {host}:{port}" in (message := verdict(tmp_path, host, port))
    assert "passthrough" not in message
    assert 'passthrough = ["db.example:5432"]' in verdict(tmp_path, "db.example", 5432)
