"""Reading a vcrpy cassette as plain requests and replies."""

import codecs
import contextlib
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx
import yaml

from harness.errors import UsageError
from harness.models import Request, Response

MOST_BYTES = 100 * 2**20  # of a file, of what its aliases repeat, and of its bodies once unpacked
MOST_DEPTH = 200

_TOO_LARGE = f"more than {MOST_BYTES // 2**20} MB. Split the cassette, or remove its largest interactions."
_TOO_DEEP = f"it is nested more than {MOST_DEPTH} levels deep. Remove the interaction that is."
_MEND = "Restore the file, or remove this interaction."
_VALUE_BYTES = 64  # what a value is taken to weigh beyond its text
_MAGIC = {"gzip": b"\x1f\x8b", "zstd": b"\x28\xb5\x2f\xfd"}
_PACKAGES = {"br": "httpx[brotli]", "zstd": "httpx[zstd]"}
_PIECE_BYTES = 64  # httpx unpacks all that it is given at once, and brotli can grow a millionfold
_DATA_TAGS = {
    f"tag:yaml.org,2002:{name}"
    for names in (
        ("null", "bool", "int", "float", "binary", "timestamp", "str", "seq", "map", "set", "omap", "pairs"),
        ("merge", "python/str", "python/unicode", "python/tuple"),
        ("python/object/new:_io.BytesIO", "python/object/apply:builtins.iter"),  # request bodies
    )
    for name in names
}
_HEAD_BYTES = 4096
_YAML = {".yaml", ".yml"}
_YAML_CASSETTE = re.compile(rb"^(interactions|version)[: ]", re.MULTILINE)
_JSON_CASSETTE = re.compile(rb'[^{\[]*\{[^{\[]*"interactions"\s*:\s*\[')  # a field of the outermost object
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_ENDLESS_NUMBER = re.compile(r"[-+]?[\d_]+:[\d_:.]{1000,}")  # PyYAML reads base 60 in quadratic time


@dataclass(slots=True)
class Interaction:
    """One entry of a cassette, which vcrpy calls an interaction."""

    place: str  # the file and the number, for messages
    request: Request
    response: Response
    parsed: bool  # the request's body was kept as data, so the order of its keys is lost


class BadCassette(Exception):
    """What is wrong and how to mend it, in words that follow the place."""


class PastLimit(BadCassette):
    """A cassette is too large or too deep for any reader to be given it."""


def check_size(size: int) -> None:
    """Raise `PastLimit` for a cassette of this many bytes, if that is too many."""
    if size > MOST_BYTES:
        raise PastLimit(f"it holds {_TOO_LARGE}")


def is_cassette(path: Path) -> bool:
    """Return whether a file is meant as a cassette, and not as traces, by how it begins."""
    head = b""
    if path.is_file():  # a pipe can be read only once
        with contextlib.suppress(OSError), path.open("rb") as file:  # either reader says so
            head = file.read(_HEAD_BYTES)
    if head.startswith(_MAGIC["gzip"]):
        try:
            head = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, _HEAD_BYTES)
        except zlib.error:
            return True
    if head.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")):
        return bool(_JSON_CASSETTE.match(head))
    return not _YAML.isdisjoint(map(str.lower, path.suffixes)) or bool(_YAML_CASSETTE.search(head))


def read_cassette(path: Path, shown: str) -> list[Interaction]:
    """Return a cassette's interactions, or raise `UsageError`. `shown` is the file's name in messages."""
    place, interactions, room = shown, [], MOST_BYTES
    try:
        for number, item in enumerate(_items(_parse(_content(path))), 1):
            place = f"{shown}, interaction {number}"
            interactions.append(read := read_interaction(place, item))
            if (room := room - len(read.response.body) - len(read.request.body)) < 0:
                raise BadCassette(f"the bodies so far hold {_TOO_LARGE}")
    except BadCassette as error:
        raise UsageError(f"{place}: {error}") from None
    return interactions


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) <= MOST_BYTES and content.startswith(_MAGIC["gzip"]):
            content = _inflated(content, "gzip")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise BadCassette("its gzip data is damaged. Restore the file.") from None
    except OSError as error:
        raise BadCassette(f"it cannot be read ({error.strerror}). Name a cassette file.") from None
    check_size(len(content))
    if content.startswith(b"version https://git-lfs"):
        raise BadCassette("it is a Git LFS pointer. Run `git lfs pull`.")
    return content


def _parse(content: bytes) -> Any:
    """Return a cassette's data. No message quotes the file, which may hold credentials."""
    from vcr.serializers.yamlserializer import deserialize  # type: ignore[import-untyped]

    try:
        text = content.decode("utf-8-sig")
        if text.lstrip().startswith("{"):
            return json.loads(text)
        check_yaml(text)
        return deserialize(text)
    except UnicodeDecodeError:
        raise BadCassette("it is not UTF-8 text. Name a vcrpy cassette in YAML or JSON.") from None
    except json.JSONDecodeError as error:
        raise BadCassette(f"line {error.lineno} is not valid JSON ({error.msg}). Restore the file.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadCassette(f"line {line} is not valid YAML ({error.problem}). Restore the file.") from None
    except RecursionError:
        raise BadCassette(_TOO_DEEP) from None
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
        raise BadCassette("it holds a character or a value that cannot be read. Restore the file.") from None


def check_yaml(text: str, *, allows_objects: bool = False) -> None:
    """Refuse objects, and bound the nesting and the aliases, before anything is built.

    Older versions of vcrpy would run whatever code a tag names.
    """
    anchors: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    weight = repeated = 0
    for event in yaml.parse(text, yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader):
        tag = getattr(event, "tag", None)
        if tag not in (None, "!") and tag not in _DATA_TAGS and not allows_objects:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise BadCassette(f"line {line} holds an object, not data. Remove that field.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise BadCassette("an alias comes before the end of its anchor. Restore the file.")
            weight += anchors[event.anchor]
            if (repeated := repeated + anchors[event.anchor]) > MOST_BYTES:
                raise PastLimit(f"its aliases expand to {_TOO_LARGE}")
        elif isinstance(event, yaml.ScalarEvent):
            if (event.tag or not event.style) and _ENDLESS_NUMBER.match(event.value):
                raise PastLimit("it holds a character or a value that cannot be read. Restore the file.")
            anchors[event.anchor] = _VALUE_BYTES + len(event.value)
            weight += anchors[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, weight))
            weight += _VALUE_BYTES
            if len(opened) > MOST_DEPTH:
                raise PastLimit(_TOO_DEEP)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchors[anchor] = weight - before


def _items(cassette: Any) -> list[Any]:
    if not isinstance(cassette, dict) or not isinstance(items := cassette.get("interactions"), list):
        raise BadCassette("it has no list of `interactions`. Name a cassette that vcrpy 1.0 or later wrote.")
    if cassette.get("version", 1) != 1:
        raise BadCassette("it is not of cassette version 1, the one that harness reads. Record it again.")
    return items


def read_interaction(place: str, item: Any) -> Interaction:
    """Return one entry of a cassette's list, or raise `BadCassette`."""
    try:
        return _interaction(place, item)
    except UnicodeError:
        raise BadCassette(f"it holds text that is not valid Unicode. {_MEND}") from None


def _interaction(place: str, item: Any) -> Interaction:
    request, response = (
        item.get(side) if isinstance(item, dict) else None for side in ("request", "response")
    )
    if not isinstance(request, dict) or not isinstance(response, dict):
        raise BadCassette(f"it needs a `request` and a `response`. {_MEND}")
    method = _text(request.get("method"), "request.method").upper()
    if not _TOKEN.fullmatch(method):
        raise BadCassette(f"request.method is not an HTTP method. {_MEND}")
    status = response.get("status", response.get("status_code"))  # the second is from vcrpy 4's httpx stub
    status = status.get("code") if isinstance(status, dict) else status
    if type(status) is not int or not 100 <= status <= 599:
        raise BadCassette(f"response.status.code is not an HTTP status. {_MEND}")
    sent, received = read_headers(request, "request"), read_headers(response, "response")
    asked = Request(method, _url(request), sent, read_body(request, "request", sent))
    body = read_body(response, "response", received)
    return Interaction(place, asked, Response(status, received, [body]), "parsed_body" in request)


def _text(value: Any, field: str) -> str:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if not isinstance(value, str | int | float):
        raise BadCassette(f"{field} is missing or is not text. {_MEND}")
    return str(value).encode().decode()  # a lone surrogate fails here, not while it is being written


def _url(request: dict[Any, Any]) -> str:
    """Return the URL as a client sends it."""
    try:
        url = str(httpx.URL(_text(request.get("uri"), "request.uri")))
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise BadCassette(f"request.uri is not an http or https URL. {_MEND}")


def read_headers(side: dict[Any, Any], name: str) -> dict[str, str]:
    """Return the headers of a request or a response, which `name` says, with their names in lower case."""
    if not isinstance(given := side.get("headers") or {}, dict):
        raise BadCassette(f"{name}.headers is not a mapping. {_MEND}")
    headers = {}
    for header, values in given.items():
        listed = values if isinstance(values, list | tuple) else [values]
        texts = [_text(value, f"a value in {name}.headers") for value in listed if value is not None]
        if texts and _TOKEN.fullmatch(header := _text(header, f"a name in {name}.headers").lower()):
            headers[header] = " ".join(", ".join(texts).split())
    return headers


def read_body(side: dict[Any, Any], name: str, headers: dict[str, str]) -> bytes:
    """Return the body unpacked, and take `content-encoding` out of the headers."""
    encoding = headers.pop("content-encoding", "").lower()
    if side.get("parsed_body") is not None:
        return _json(side["parsed_body"], f"{name}.parsed_body")
    body = side.get("body", side.get("content"))
    if isinstance(body, dict) and name == "request":  # aiohttp's `json=`
        return _json(body, "request.body")
    if isinstance(body, dict) and ("string" in body or not body):  # aiohttp's redirects have none
        body = body.get("string")
    return _unpacked(_bytes(body, f"{name}.body"), encoding, name)


def _json(data: Any, field: str) -> bytes:
    try:
        return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace")
    except (TypeError, ValueError, RecursionError):
        raise BadCassette(f"{field} is not JSON data. {_MEND}") from None


def _bytes(body: Any, field: str) -> bytes:
    if isinstance(body, io.BytesIO):
        return io.BytesIO.getvalue(body)  # a cassette can set attributes on it
    parts = list(body) if isinstance(body, Iterator | list | tuple) else [] if body is None else [body]
    if not all(isinstance(part, str | bytes) for part in parts):
        raise BadCassette(f"{field} is neither text nor bytes. {_MEND}")
    return b"".join(part.encode() if isinstance(part, str) else part for part in parts)


def _unpacked(body: bytes, encoding: str, name: str) -> bytes:
    # Some of vcrpy's stubs store the body unpacked and keep the header.
    if encoding in _MAGIC:
        packed = body.startswith(_MAGIC[encoding])
    else:
        packed = encoding in ("deflate", "br") and not _is_text(body)
    if not packed:
        return body
    try:
        unpacked = _inflated(body, encoding) if encoding in ("gzip", "deflate") else _decoded(body, encoding)
    except (gzip.BadGzipFile, EOFError, zlib.error, httpx.DecodingError):
        raise BadCassette(f"{name}.body is damaged {encoding} data. {_MEND}") from None
    if len(unpacked) > MOST_BYTES:
        raise BadCassette(f"{name}.body unpacks to {_TOO_LARGE}")
    if unpacked == body and encoding in _PACKAGES:
        raise BadCassette(f"{name}.body is packed with {encoding}. Run: pip install '{_PACKAGES[encoding]}'")
    return unpacked


def _inflated(body: bytes, encoding: str) -> bytes:
    """Unpack gzip or deflate, to just past the limit. httpx would not notice that the data is cut short."""
    if encoding == "gzip":
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(MOST_BYTES + 1)
    has_header = body[0] & 0x0F == zlib.DEFLATED and int.from_bytes(body[:2]) % 31 == 0  # some omit it
    inflater = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    unpacked = inflater.decompress(body, MOST_BYTES + 1)
    if not inflater.eof and len(unpacked) <= MOST_BYTES:
        raise EOFError
    return unpacked


def _decoded(body: bytes, encoding: str) -> bytes:
    """Unpack brotli or zstd, to just past the limit. Without its package, the body comes back as it is."""
    pieces = (body[at : at + _PIECE_BYTES] for at in range(0, len(body), _PIECE_BYTES))
    unpacked = bytearray()
    for chunk in httpx.Response(200, headers={"content-encoding": encoding}, content=pieces).iter_bytes():
        unpacked += chunk
        if len(unpacked) > MOST_BYTES:
            break
    return bytes(unpacked)


def _is_text(body: bytes) -> bool:
    return body.decode(errors="ignore").encode() == body and b"\0" not in body
