"""Reads a vcrpy cassette of the outside corpus, independently of the product's importer."""

import gzip
import json
from pathlib import Path

import yaml

from tests.support.sample import Sample


def exchanges(path) -> list[Sample]:
    cassette = yaml.load(Path(path).read_bytes(), yaml.CSafeLoader)
    return [_exchange(each["request"], each["response"]) for each in cassette["interactions"]]


def _exchange(request, response):
    headers = {name.lower(): values[0] for name, values in response["headers"].items()}
    body = _body(response)
    if headers.pop("content-encoding", None) == "gzip" and body.startswith(b"\x1f\x8b"):
        body = gzip.decompress(body)
    status = response["status"]["code"]
    return Sample(request["method"], request["uri"], _body(request), status, headers, [body])


def _body(side):
    if "parsed_body" in side:
        return json.dumps(side["parsed_body"]).encode()
    body = side.get("body") or b""
    if isinstance(body, dict):
        body = body["string"]
    return body.encode() if isinstance(body, str) else body
