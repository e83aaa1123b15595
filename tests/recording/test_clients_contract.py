"""The private names that the hooks rely on. A failure here says which one a new release has changed."""

import asyncio
import http.client
import importlib
import inspect
from types import SimpleNamespace

import aiohttp
import pytest
import urllib3.connection
from yarl import URL


def test_http_client_tells_its_state_and_its_tunnel():
    connection = http.client.HTTPSConnection("127.0.0.1", 1)
    connection.set_tunnel("127.0.0.2", 2)
    assert (connection._tunnel_host, connection._tunnel_port) == ("127.0.0.2", 2)
    assert connection._HTTPConnection__state == "Idle"
    connection.putrequest("GET", "/")
    assert connection._HTTPConnection__state != "Idle"


def test_urllib3_keeps_a_flag_for_having_reached_its_proxy():
    connection = urllib3.connection.HTTPSConnection("127.0.0.1", 1, cert_reqs="CERT_NONE")
    assert (connection.has_connected_to_proxy, connection.is_verified) == (False, False)
    connection._has_connected_to_proxy = True
    assert connection.has_connected_to_proxy
    assert connection.cert_reqs == "CERT_NONE"


def test_aiohttp_s_session_and_request():
    async def look():
        async with aiohttp.ClientSession(
            "http://127.0.0.1:1", middlewares=(print,), read_bufsize=7
        ) as session:
            assert str(session._build_url("/a")) == "http://127.0.0.1:1/a"
            assert (tuple(session._middlewares), session._read_bufsize) == ((print,), 7)
            request = aiohttp.ClientRequest("GET", URL("http://127.0.0.1:1"), loop=asyncio.get_running_loop())
            with request._timer:
                assert request._traces == []

    asyncio.run(look())
    assert hasattr(aiohttp.client, "build_client_middlewares")
    parameters = list(inspect.signature(aiohttp.ClientSession._request).parameters)
    assert parameters[:3] == ["self", "method", "str_or_url"]
    assert {"middlewares", "auto_decompress", "read_bufsize"} <= set(parameters)


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
def test_httpx_s_transport_needs_only_its_pool(library):
    library, core = (
        importlib.import_module(name) for name in (library, library.replace("httpx", "httpcore"))
    )
    assert type(library.HTTPTransport(verify=False)._pool) is core.ConnectionPool
    bare = SimpleNamespace(_pool=SimpleNamespace(handle_request=lambda request: core.Response(204)))
    assert (
        library.HTTPTransport.handle_request(bare, library.Request("GET", "http://127.0.0.1:1")).status_code
        == 204
    )
