"""Taking credentials and private text out of whatever we key or write."""

import base64
import contextlib
import functools
import gzip
import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlencode, urlsplit, urlunsplit

from harness.tape.credentials import PLACEHOLDER, is_credential_variable, is_secret
from harness.tape.request import Request, parse_json

REDACTED = "[redacted]"
BEHAVIOUR_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")

_MOST_LEARNED = 512  # an app that signs a new token for each call must not slow every later one
_SECRET_HEADER = re.compile(r"authorization|auth$|auth-|(?<!idempotency-)key$|token$|secret|password")
_DROPPED_REPLY_HEADER = re.compile(
    r"cookie|authoriz|authentic|auth-|secret|password|key$|token$|signature"
    r"|organi[sz]ation|(^|-)org(-|$)|project|account|tenant|workspace|(^|-)user(-|$)|email"
    r"|^(connection|keep-alive|transfer-encoding|content-encoding|content-length|date|server|vary)$"
    r"|^(alt-svc|strict-transport-security|x-content-type-options|nel|report-to)$|^(cf|access-control)-"
)
_SECRET_FIELD = re.compile(
    r"(x-)?(api|subscription)[-_]?key|(access|refresh|id|auth|subject|session)[-_]?token|pass(word|wd)"
    r"|client[-_]?(secret|assertion)|code_verifier|WebIdentityToken",
    re.IGNORECASE,
)
_SIGNATURE_PARAMETER = re.compile(
    r"sig|signature|secret|auth|AWSAccessKeyId|x-(amz|goog)-(credential|signature|security-token|date)",
    re.IGNORECASE,
)
_GOOGLE_OR_MODEL = re.compile(
    r"googleapis\.com|/models/|/chat/|/completions|/messages|/responses|/embeddings"
)
_ISSUED = r"(?:access|refresh|id|session)_?token|SecretAccessKey|AccessKeyId|client_secret"
_LOGIN_URL = re.compile(r"token|auth|login|sign-?in|session|credentials", re.IGNORECASE)

_is_credential_variable = functools.cache(is_credential_variable)
_is_secret_header = functools.lru_cache(1024)(lambda name: bool(_SECRET_HEADER.search(name)))


class Scrubber:
    """Knows the values of credential variables, and learns others from the requests that it sees."""

    def __init__(self, redact: Sequence[str] = ()) -> None:
        self._redact = [re.compile(pattern) for pattern in redact]
        self._lock = threading.Lock()
        self._standing: set[str] = set()
        self._learned: dict[str, None] = {}
        self._spellings: list[tuple[str, bytes]] = []
        self._clean_url = functools.lru_cache(1024)(self._url)
        self._learn_header = functools.lru_cache(64)(self._header)
        self.variables: list[str] = []
        self.read_environment()

    def read_environment(self) -> None:
        """Apps load `.env` files and fixtures set variables at any time, so call this often."""
        found = {
            name: os.environ.get(name, "").strip()
            for name in list(os.environ)
            if _is_credential_variable(name)
        }
        self.variables = sorted(name for name, value in found.items() if value)
        if new := {value for value in found.values() if value not in self._standing and is_secret(value)}:
            with self._lock:
                self._standing |= new
                self._respell()

    def learn(self, value: str) -> None:
        if value not in self._learned and value not in self._standing and is_secret(value):
            with self._lock:
                self._learned[value] = None
                if len(self._learned) > _MOST_LEARNED:
                    del self._learned[next(iter(self._learned))]
                self._respell()

    def _respell(self) -> None:
        spellings = {spelling for value in (*self._standing, *self._learned) for spelling in _spell(value)}
        self._spellings = [
            (s, s.encode(errors="replace")) for s in sorted(spellings, key=lambda s: (-len(s), s))
        ]
        self._clean_url.cache_clear()

    def spans(self, text: str) -> list[tuple[int, int, str]]:
        """Where `text` must change, sorted and without overlaps."""
        found = [
            (*match.span(), PLACEHOLDER)
            for spelling, _ in self._spellings
            if spelling in text
            for match in re.finditer(re.escape(spelling), text)
        ]
        if self._redact:
            # Our own markers stay whole, so that scrubbing twice gives what scrubbing once gave.
            for marker in (PLACEHOLDER, REDACTED):
                found += [(*match.span(), marker) for match in re.finditer(re.escape(marker), text)]
            for pattern in self._redact:
                found += [(*match.span(), REDACTED) for match in pattern.finditer(text) if match[0]]
        merged: list[tuple[int, int, str]] = []
        for start, end, marker in sorted(found, key=lambda span: (span[0], -span[1])):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
            else:
                merged.append((start, end, marker))
        return [span for span in merged if text[span[0] : span[1]] != span[2]]

    def text(self, text: str) -> str:
        if not (self._spellings or self._redact):
            return text
        parts, done = [], 0
        for start, end, marker in self.spans(text):
            parts += [text[done:start], marker]
            done = end
        return "".join([*parts, text[done:]]) if parts else text

    def data(self, value: Any) -> Any:
        return map_strings(value, self.text) if self._spellings or self._redact else value

    def request(self, request: Request) -> Request:
        """The request as it is keyed and stored."""
        headers = request.headers
        for name, value in headers.items():
            if name == "cookie" or _is_secret_header(name):
                self._learn_header(name, value)
        url = self._clean_url(request.url)
        body = gzip.decompress(request.body) if headers.get("content-encoding") == "gzip" else request.body
        kept = {name: headers[name] for name in BEHAVIOUR_HEADERS if name in headers}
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
            vague = name.lower() in ("key", "token")
            known = value == PLACEHOLDER or value in self._standing or value in self._learned
            if known or _SECRET_FIELD.fullmatch(name) or (vague and _GOOGLE_OR_MODEL.search(url)):
                self.learn(value)
            elif vague and is_secret(value) and not value.startswith("sha256-"):
                # A secret, or the key of a record: a digest neither leaks the one nor merges the other.
                query.append(
                    (name, f"sha256-{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:16]}")
                )
            elif not _SIGNATURE_PARAMETER.fullmatch(name):
                query.append((name, self.text(value)))
        host = (
            parts.netloc.rpartition("@")[2].lower().removesuffix(":443" if parts.scheme == "https" else ":80")
        )
        path = parts.path or "/"
        if self.spans(unquote(path)):
            path = quote(self.text(unquote(path)), safe="/:")
        return urlunsplit((parts.scheme, host, path, urlencode(query, errors="surrogateescape"), ""))

    def _body(self, body: bytes, content_type: str) -> bytes:
        if "x-www-form-urlencoded" in content_type and b"=" in body and not body.startswith((b"{", b"[")):
            fields = parse_qsl(body.decode("latin-1"), keep_blank_values=True, errors="surrogateescape")
            pairs = [(name, self.text(value)) for name, value in self._without_secrets(fields)]
            return body if pairs == fields else urlencode(pairs, errors="surrogateescape").encode()
        # A model call has no credential among its fields, and is spared the parse.
        if self._redact or b'"messages"' not in body:
            data = parse_json(body)
            clean = dict(self._without_secrets(data.items())) if isinstance(data, dict) else data
            if data is None:
                return self.text(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            if (clean := self.data(clean)) != data:
                return json.dumps(clean, ensure_ascii=False).encode()
        for _, spelling in self._spellings:
            if spelling in body:
                body = body.replace(spelling, PLACEHOLDER.encode())
        return body

    def _without_secrets(self, fields: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
        pairs = list(fields)
        grant = ("code", "assertion") if any(name == "grant_type" for name, _ in pairs) else ()
        for index, (name, value) in enumerate(pairs):
            if isinstance(value, str) and (name in grant or _SECRET_FIELD.fullmatch(name)):
                self.learn(value)
                pairs[index] = (name, PLACEHOLDER)
        return pairs

    def without_issued_tokens(self, url: str, body: bytes) -> bytes | None:
        """The reply of a token exchange with its tokens replaced, or None when it issues none."""
        names = _ISSUED + ("|token|jwt" if _LOGIN_URL.search(urlsplit(url).path) else "")
        pattern = rf'("(?:{names})"\s*:\s*"|<(?:{names})>|(?:^|&)(?:{names})=)((?:[^"<&\\\s]|\\.)+)'

        def replace(match: re.Match[bytes]) -> bytes:
            self.learn(match[2].decode(errors="replace").replace("\\/", "/"))
            return match[1] + PLACEHOLDER.encode()

        clean, found = re.subn(pattern.encode(), replace, body, flags=re.IGNORECASE)
        return clean if found else None

    def reply_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        if cookie := headers.get("set-cookie"):
            self._header("cookie", cookie.partition(";")[0])
        kept = {name: value for name, value in headers.items() if not _DROPPED_REPLY_HEADER.search(name)}
        if "?" in kept.get("location", ""):
            kept["location"] = self._url(kept["location"])
        return {name: self.text(value) for name, value in kept.items()}

    def reply_chunks(self, content_type: str, chunks: Sequence[bytes]) -> Sequence[bytes]:
        from harness.wire.strings import edit_strings

        return edit_strings(content_type, chunks, self.spans) if self._spellings or self._redact else chunks


@functools.lru_cache(4 * _MOST_LEARNED)
def _spell(value: str) -> set[str]:
    """A secret as it stands in text, in JSON and in a URL."""
    escaped = [json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)]
    return {value, *escaped, *(e.replace("/", "\\/") for e in escaped), quote_plus(value, errors="replace")}


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """JSON-like data with each string changed. Keys that become equal are numbered, not lost."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    if isinstance(value, dict):
        changed: dict[str, Any] = {}
        for key, item in value.items():
            name = change(key)
            changed[f"{name} #{len(changed)}" if name in changed else name] = map_strings(item, change)
        return changed
    return value
