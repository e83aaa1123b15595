"""All that each HTTP client shows an app of a reply. With `raw`, the app unpacks nothing."""

import asyncio
import contextlib
import http.client
import http.cookiejar
import os
import ssl
import subprocess
import tempfile
import urllib.error
import urllib.request
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import boto3
import httplib2
import httpx
import httpx2
import lm15.transports as lm15
import requests
import respx
import urllib3
from botocore.config import Config

from tests.support.children import run


def _jar(cookies):
    return sorted((each.name, each.value, each.path, each.expires, each.secure) for each in cookies)


def _error(error):
    return type(error).__name__, str(error)


def _read(pieces):
    """The body, and the error that ended it."""
    body = b""
    try:
        for piece in pieces:
            body += piece
    except Exception as error:
        return body, _error(error)
    return body, None


async def _read_async(pieces):
    body = b""
    try:
        async for piece in pieces:
            body += piece
    except Exception as error:
        return body, _error(error)
    return body, None


@cache
def _no_certificates():
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _of_httpx(client, response, body):
    heads = [
        (str(each.url), each.http_version, each.status_code, each.reason_phrase, each.headers.raw)
        for each in (*response.history, response)
    ]
    return heads, body, response.encoding, response.num_bytes_downloaded, _jar(client.cookies.jar)


def by_httpx(library, method, url, raw):
    with (
        library.Client(verify=_no_certificates(), follow_redirects=True) as client,
        client.stream(method, url) as response,
    ):
        return _of_httpx(client, response, _read(response.iter_raw() if raw else response.iter_bytes()))


def by_httpx_async(library, method, url, raw):
    async def send():
        async with (
            library.AsyncClient(verify=_no_certificates(), follow_redirects=True) as client,
            client.stream(method, url) as response,
        ):
            body = await _read_async(response.aiter_raw() if raw else response.aiter_bytes())
            return _of_httpx(client, response, body)

    return asyncio.run(send())


def by_httpcore(method, url, raw):
    """httpcore's hook serves what a mock above it passes on."""
    with respx.mock(assert_all_called=False) as mock:
        mock.route().pass_through()
        return by_httpx(httpx, method, url, raw)


def by_requests(method, url, raw):
    with requests.Session() as session, session.request(method, url, stream=True) as response:
        body = _read(response.raw.stream(decode_content=False) if raw else response.iter_content(2**16))
        heads = [
            (each.url, each.raw.version, each.status_code, each.reason, list(each.raw.headers.items()))
            for each in (*response.history, response)
        ]
        return heads, body, response.encoding, _jar(response.cookies), _jar(session.cookies)


def by_urllib3(method, url, raw):
    with urllib3.PoolManager() as pool:
        response = pool.request(method, url, preload_content=False, decode_content=not raw)
        head = response.version, response.status, response.reason, list(response.headers.items())
        framing = response.chunked, response.length_remaining
        body = _read(response.stream(decode_content=not raw))
        response.close()
        return head, framing, body, response.url, response.retries.history


def _of_http_client(response):
    head = response.version, response.status, response.reason, response.getheaders()
    framing = response.chunked, response.length, response.will_close
    try:
        return head, framing, response.read()
    except http.client.IncompleteRead as error:
        return head, framing, error.partial, error.expected


def by_urllib(method, url, raw):
    jar = http.cookiejar.CookieJar()
    opener = urllib.request.build_opener(
        urllib.request.HTTPCookieProcessor(jar), urllib.request.HTTPSHandler(context=_no_certificates())
    )
    try:
        with opener.open(urllib.request.Request(url, method=method)) as response:
            return _of_http_client(response), response.url, _jar(jar)
    except urllib.error.HTTPError as error:
        with error:
            return str(error), _of_http_client(error.fp), _jar(jar)


def by_http_client(method, url, raw):
    parts = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request(method, parts.path)
        return _of_http_client(connection.getresponse())


def by_httplib2(method, url, raw):
    with contextlib.closing(httplib2.Http(proxy_info=None)) as client:
        response, body = client.request(url, method)
    return response.version, response.status, response.reason, list(response.items()), body


@cache
def _s3(origin):
    config = Config(retries={"total_max_attempts": 1}, s3={"addressing_style": "path"})
    session = boto3.Session("AKIAFAKEFAKEFAKE0001", "fake-secret-0123456789", region_name="us-east-1")
    return session.client("s3", endpoint_url=origin, config=config)


def by_boto3(method, url, raw):
    origin, bucket, key = url.rsplit("/", 2)
    fetch = _s3(origin).head_object if method == "HEAD" else _s3(origin).get_object
    fields = fetch(Bucket=bucket, Key=key)
    body = _read(fields.pop("Body").iter_chunks(2**16)) if "Body" in fields else None
    return fields, body


def by_aiohttp(method, url, raw):
    async def send():
        jar = aiohttp.CookieJar(unsafe=True)  # or it takes no cookie from an IP address
        async with (
            aiohttp.ClientSession(cookie_jar=jar, auto_decompress=not raw) as session,
            session.request(method, url) as response,
        ):
            heads = [
                (
                    str(each.url),
                    each.version,
                    each.status,
                    each.reason,
                    each.raw_headers,
                    [*each.headers.items()],
                )
                for each in (*response.history, response)
            ]
            cookies = response.cookies.output(), sorted(each.output() for each in jar)
            return heads, response.content_length, cookies, await response.read()

    return asyncio.run(send())


def _of_lm15(response, body):
    return response.http_version, response.status, response.reason, response.headers, body


def by_lm15(method, url, raw):
    with (
        lm15.StdlibTransport() as transport,
        transport.stream(lm15.TransportRequest(method, url)) as response,
    ):
        return _of_lm15(response, _read(response))


def by_lm15_async(method, url, raw):
    async def send():
        request = lm15.TransportRequest(method, url)
        async with lm15.StdlibAsyncTransport() as transport, transport.stream(request) as response:
            return _of_lm15(response, await _read_async(response))

    return asyncio.run(send())


def by_curl(method, url, raw):
    with tempfile.NamedTemporaryFile() as jar:
        options = ["--head"] if method == "HEAD" else ["--include", "--request", method]
        command = [
            "curl",
            "-sSL",
            "--cookie-jar",
            jar.name,
            *options,
            *([] if raw else ["--compressed"]),
            url,
        ]
        said = run(command, encoding="latin-1", stderr=subprocess.DEVNULL, env=_child_env())
        return said, Path(jar.name).read_bytes()


_NODE = """
const [method, url, raw] = process.argv.slice(1), say = (...all) => console.log(JSON.stringify(all));
const byHttp = () => require("http").request(url, {method}, reply => {
    const pieces = [], head = [reply.httpVersion, reply.statusCode, reply.statusMessage, reply.rawHeaders];
    reply.on("data", piece => pieces.push(piece)).on("error", error => say(error.message)).on("close", () =>
        say(head, Buffer.concat(pieces)));
}).end();
const byFetch = () => fetch(url, {method}).then(async reply => {
    say(reply.url, reply.status, reply.statusText, [...reply.headers]);
    say(Buffer.from(await reply.arrayBuffer()));
}).catch(error => say(error.message));
raw ? byHttp() : byFetch();
"""


def by_node(method, url, raw):
    return run(["node", "-e", _NODE, method, url, "raw" if raw else ""], env=_child_env())


def _child_env():
    return {"PATH": os.environ["PATH"]}


IN_PROCESS = {
    "httpx": partial(by_httpx, httpx),
    "httpx async": partial(by_httpx_async, httpx),
    "httpx2": partial(by_httpx, httpx2),
    "httpx2 async": partial(by_httpx_async, httpx2),
    "httpcore": by_httpcore,
    "requests": by_requests,
    "urllib3": by_urllib3,
    "urllib": by_urllib,
    "http.client": by_http_client,
    "httplib2": by_httplib2,
    "boto3": by_boto3,
    "aiohttp": by_aiohttp,
    "lm15": by_lm15,
    "lm15 async": by_lm15_async,
}
CHILDREN = {"curl": by_curl, "node": by_node}
