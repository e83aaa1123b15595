"""The loose key, of recordings that kept few headers and no case: format 1's, and imported ones.

Their files are named by it, so these rules for scrubbing a request can never change.
"""

import base64
import contextlib
import functools
import gzip
import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit, urlunsplit

from harness.models import Request
from harness.rewrite.secrets.credentials import PLACEHOLDER, is_credential_variable, is_secret
from harness.rewrite.secrets.exact import ExactSecrets
from harness.rewrite.secrets.private import REDACTED, PrivateText
from harness.wire.headers import KEPT_HEADERS
from harness.wire.json_body import parse_json

LOOSE_KEY_LENGTH = 64
DIGEST_PREFIX = "sha256-"

_SECRET_HEADER = re.compile(r"authorization|auth$|auth-|(?<!idempotency-)key$|token$|secret|password")
_SECRET_FIELD = re.compile(
    r"(x-)?(api|subscription)[-_]?key|(access|refresh|id|auth|authorization|subject|session)[-_]?token"
    r"|authorization|client[-_]?(secret|assertion)|code_verifier|WebIdentityToken",
    re.IGNORECASE,
)
_GRANT_FIELDS = ("code", "assertion", "password")
# Each may be a secret, or may be what tells two requests apart. A digest neither leaks nor merges them.
_DOUBTFUL_FIELDS = ("token", "secret", "auth", "password", "passwd")
_DOUBTFUL_PARAMETERS = (*_DOUBTFUL_FIELDS, "key", "sig", "signature")
# What a model reads or must write is never a credential by its name alone.
_CONTENT_FIELDS = ("messages", "input", "contents", "system", "properties", "parameters", "schema")
_PRESIGNED = re.compile(r"[?&](x-amz-\w+|x-goog-\w+|expires|se)=", re.IGNORECASE)
_PRESIGNING = re.compile(
    r"sig|signature|AWSAccessKeyId|x-(amz|goog)-(credential|signature|security-token|date)", re.IGNORECASE
)
_TAKES_API_KEY = re.compile(
    r"googleapis\.com/|/models/[^/]+(:|%3A)|/(completions|v1/(messages|responses|embeddings))\?"
)


class LooseScrubber(PrivateText):
    """Gives a request the form from which its loose key is made."""

    def __init__(self, redact: Sequence[str] = ()) -> None:
        self._exact = ExactSecrets()
        self._clean_url = functools.lru_cache(1024)(lambda url, _version: self._url(url))
        self._learn_header = functools.lru_cache(64)(self._header)
        super().__init__(self._exact, redact)

    @staticmethod
    def _credential_in(name: str, value: str) -> str | None:
        return value if is_credential_variable(name) else None

    @staticmethod
    def _marker_for(name: str, value: str) -> str:
        return PLACEHOLDER

    def _redaction(self, text: str) -> str:
        return REDACTED

    def number(self, value: Any) -> Any:
        return value

    def learned(self) -> list[str]:
        """Return the credentials that it has met in requests."""
        return list(self._exact.learned)

    def request(self, request: Request) -> Request:
        """Return the request as it is keyed."""
        headers = request.headers
        for name, value in headers.items():
            if name == "cookie" or _SECRET_HEADER.search(name):
                self._learn_header(name, value)
        url = self._clean_url(request.url, self._exact.version)
        body = gzip.decompress(request.body) if headers.get("content-encoding") == "gzip" else request.body
        kept = {name: headers[name] for name in KEPT_HEADERS if name in headers}
        return Request(request.method, url, kept, self._body(body, headers.get("content-type", "")))

    def _header(self, name: str, value: str) -> None:
        if name == "cookie":
            # Short cookies are settings such as `theme=dark-mode`.
            secrets = [v for part in value.split(";") if len(v := part.partition("=")[2].strip()) >= 12]
        elif signed := re.search(r"Credential=([^/]+)/", value):
            secrets = [signed[1]]
        else:
            secrets = [value.strip().rpartition(" ")[2]]
            if value.lower().startswith("basic "):
                with contextlib.suppress(ValueError):
                    secrets.append(base64.b64decode(secrets[0]).decode().partition(":")[2])
        for secret in secrets:
            self.learn(secret)

    def _url(self, url: str) -> str:
        parts = urlsplit(url)
        self.learn(unquote(parts.password or ""))
        query = []
        for name, value in parse_qsl(parts.query, keep_blank_values=True, errors="surrogateescape"):
            api_key = name in ("key", "token") and _TAKES_API_KEY.search(url)
            if api_key or self.knows(value) or _SECRET_FIELD.fullmatch(name):
                self.learn(value)
            elif not (_PRESIGNING.fullmatch(name) and _PRESIGNED.search(url)):
                query.append(
                    (name, _digest(value) if name.lower() in _DOUBTFUL_PARAMETERS else self.text(value))
                )
        default_port = ":443" if parts.scheme == "https" else ":80"
        host = parts.netloc.rpartition("@")[2].lower().removesuffix(default_port)
        path = parts.path or "/"
        if self.spans(unquote(path)):
            path = quote(self.text(unquote(path)), safe="/:")
        return urlunsplit((parts.scheme, host, path, urlencode(query, errors="surrogateescape"), ""))

    def _body(self, body: bytes, content_type: str) -> bytes:
        if "x-www-form-urlencoded" in content_type and b"=" in body and not body.startswith((b"{", b"[")):
            fields = parse_qsl(body.decode("latin-1"), keep_blank_values=True, errors="surrogateescape")
            grant = "grant_type" in dict(fields)
            pairs = [(name, self.text(self._field(name, value, grant))) for name, value in fields]
            return body if pairs == fields else urlencode(pairs, errors="surrogateescape").encode()
        if (data := parse_json(body)) is not None:
            clean = self._fields(data)
            if (clean := self.data(clean) if self._redact else clean) != data:
                body = json.dumps(clean, ensure_ascii=False).encode()
        elif self._redact:
            body = self.text(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        return self._exact.body(body)

    def _fields(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._fields(item) for item in value]
        if not isinstance(value, dict):
            return value
        clean = dict(value)
        for name, item in value.items():
            if isinstance(item, str):
                clean[name] = self._field(name, item, "grant_type" in value)
            elif name not in _CONTENT_FIELDS:
                clean[name] = self._fields(item)
        return clean

    def _field(self, name: str, value: str, grant: bool) -> str:
        if self.knows(value) or (grant and name in _GRANT_FIELDS) or _SECRET_FIELD.fullmatch(name):
            self.learn(value.rpartition(" ")[2])  # without `Bearer`
            return PLACEHOLDER
        return _digest(value) if name.lower() in _DOUBTFUL_FIELDS else value


def _digest(value: str) -> str:
    if not is_secret(value) or value.startswith(DIGEST_PREFIX):
        return value
    return f"{DIGEST_PREFIX}{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:16]}"
