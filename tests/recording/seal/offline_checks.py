"""Other hosts and their names. test_machines.py runs these in a namespace that has only loopback.

There, loopback also has the address FAR, on which our own servers stand for the outside.
"""

import contextlib
import socket

import httpx
import pytest

from tests.support.children import CLIENTS, ask, database, messages, python, run, secure_provider, talk
from tests.support.in_process import running
from tests.support.provider import Provider, Reply

FAR = "192.0.2.1"


@pytest.fixture(autouse=True)
def offline():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []


@pytest.mark.parametrize("client", CLIENTS)
def test_a_name_that_cannot_be_looked_up_replays(client, tmp_path, monkeypatch):
    with secure_provider(tmp_path, monkeypatch, "model.test", host=FAR) as provider:
        address = f"model.test:{provider.port}"
        with running(tmp_path, live=True, sealed=True):
            ask(f"https://{address}", after=["--resolve", f"{address}:{FAR}"])
    with running(tmp_path, sealed=True) as replay:
        assert ask(f"https://{address}", client) == "HI"
    assert (messages(replay), len(provider.heard)) == ([], 1)


def test_an_unknown_name_is_a_miss(tmp_path):
    with running(tmp_path, sealed=True) as replay:
        ask("https://model.test")
    assert messages(replay) == ["POST https://model.test/v1/chat/completions has no recording."]


@pytest.mark.parametrize("speaks_first", [True, False])
def test_a_database_elsewhere_is_refused_by_name(speaks_first, tmp_path):
    with database(FAR, speaks_first=speaks_first) as server, running(tmp_path, sealed=True) as replay:
        assert "welcome" not in talk(FAR, server.port, "" if speaks_first else "PING\r\n")
    [message] = messages(replay)
    assert f'passthrough = ["{FAR}:{server.port}"]' in message
    assert server.heard == []


def test_a_database_elsewhere_can_be_passed_through(tmp_path):
    (tmp_path / "pyproject.toml").write_text(f'[tool.harness]\npassthrough = ["{FAR}"]')
    with database(FAR, speaks_first=True) as server, running(tmp_path, sealed=True) as replay:
        assert talk(FAR, server.port) == "welcome"
    assert messages(replay) == []


def test_a_lookup_that_leads_to_no_connection_is_named(tmp_path):
    with running(tmp_path, sealed=True) as replay:
        python("import socket; socket.getaddrinfo('db.test', 5432)")
    [message] = messages(replay)
    assert "lookup of db.test" in message


def test_a_name_under_block_is_no_problem(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.harness]\nblock = ["flags.test"]')
    with running(tmp_path, sealed=True) as replay:
        assert "curl:" in ask("https://flags.test")
    assert (messages(replay), replay.ledger.calls) == ([], 0)


def test_grpc_to_a_name_is_refused_by_that_name(tmp_path):
    grpc = pytest.importorskip("grpc")
    with running(tmp_path, sealed=True) as replay:
        channel = grpc.secure_channel("stock.test:443", grpc.ssl_channel_credentials())
        with channel, contextlib.suppress(grpc.RpcError):
            channel.unary_unary("/shop.Stock/Count")(b"", timeout=1)
    assert "stock.test" in messages(replay)[0]


def test_an_own_server_is_known_by_this_machines_other_address(tmp_path):
    with running(tmp_path, sealed=True) as replay, contextlib.closing(Provider("0.0.0.0")) as own:
        own.answer = lambda heard: Reply(b"mine")
        url = f"http://{FAR}:{own.port}/orders"
        assert (run(["curl", "-s", url]), httpx.get(url, verify=False).text) == ("mine", "mine")
    assert (messages(replay), replay.ledger.calls) == ([], 0)
