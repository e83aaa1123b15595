import contextlib
import ssl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.intercept.seal.greeting import read_greeting
from harness.intercept.seal.names import Names, Query
from tests.support.properties import quick


def hello(name, offers):
    context, sent = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    if offers:
        context.set_alpn_protocols(offers)
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    return sent.read()


@pytest.mark.parametrize("offers", [(), ("h2", "http/1.1"), ("postgresql",)])
def test_a_tls_hello_gives_its_name_and_offers(offers):
    greeting = read_greeting(hello("Model.test", offers))
    assert (greeting.kind, greeting.server_name, greeting.offers) == ("tls", "model.test", offers)


@quick
@given(st.sampled_from([b"", b"\x16\x03\x01", b"\x05", b"GET "]), st.binary())
def test_any_bytes_are_read_without_an_error(start, rest):
    assert (read_greeting(start + rest).kind == "nothing") == (start + rest == b"")
    assert Query.read(rest).answer("192.0.2.1").startswith(rest[:2])


def test_the_newest_names_keep_their_addresses_when_all_are_taken():
    names = Names()
    ips = {name: names.ip_for(name) for name in (f"host-{number}.test" for number in range(300))}
    assert all(names.name_at(ip) == name for name, ip in list(ips.items())[-254:])
