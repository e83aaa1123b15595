"""Taking credentials out of a request by where they stand, and learning them on the way."""

import base64
import contextlib
import functools
import gzip
import json
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit, urlunsplit

from harness.models import Request
from harness.providers.routes import is_model_url
from harness.rewrite.secrets.credentials import PLACEHOLDER, is_secret
from harness.rewrite.secrets.private import KnownSecrets, PrivateText, digest
from harness.wire.cookies import cookie_of
from harness.wire.headers import is_secret_cookie, role_of
from harness.wire.json_body import parse_json

# Names under which keys are sent. Their values are hidden wherever else they appear, too.
KEY_FIELD = re.compile(
    r"(x-)?(api|app|access|secret|private|subscription|license|consumer)[-_]?key|app[-_]?id"
    r"|(api|access|refresh|id|auth|authorization|subject|session|bot)[-_]?token"
    r"|(client|api|app|consumer)[-_]?secret|client[-_]?assertion|code_verifier|WebIdentityToken"
    r"|(aws[-_]?)?secret[-_]?access[-_]?key",
    re.IGNORECASE,
)
_GRANT_FIELDS = ("code", "code_verifier", "assertion", "password")
_GRANT_CREDENTIAL = re.compile("client_(secret|assertion)|(refresh|subject)_token")
_PASSWORDS = ("password", "passwd")
# Each may be a secret, or may be what tells two requests apart.
_DOUBTFUL_FIELDS = ("token", "secret", "auth", "authorization")
DOUBTFUL_PARAMETERS = (*_DOUBTFUL_FIELDS, "key", "code", "sig", "signature")
# What a model reads or must write is never a credential by its name alone.
CONTENT_FIELDS = ("messages", "input", "contents", "system", "properties", "parameters", "schema")
_KEY_LIKE = re.compile(r"[\w:-]{16,}")
_SCHEME = re.compile(r"((?:bearer|basic|token) +)?(.*)", re.IGNORECASE | re.DOTALL)
_PRESIGNED = re.compile(r"[?&](x-amz-\w+|x-goog-\w+|expires|se)=", re.IGNORECASE)
_PRESIGNING = re.compile(
    r"sig|signature|AWSAccessKeyId|x-(amz|goog)-(credential|signature|security-token|date)", re.IGNORECASE
)
_TAKES_API_KEY = re.compile(
    r"googleapis\.com/|/models/[^/]+(:|%3A)|/(completions|v1/(messages|responses|embeddings))\?"
)
# Telegram's bots, and Slack's and Discord's webhooks.
_KEY_IN_PATH = re.compile(r"(/bot(?=\d+:)|/services/T\w+/B\w+/|/api/webhooks/\d+/)([\w:-]{8,})")
_FORM_PART = re.compile(rb'(; name="([^"\r\n]{1,64})"\r\n(?:[^\r\n]+\r\n)*\r\n)([^\r\n]{1,4096})(?=\r\n--)')


class FieldScrubber(PrivateText):
    """Takes credentials and private text out of requests. Keys are made from what it leaves."""

    def __init__(self, secrets: KnownSecrets, redact: Sequence[str] = ()) -> None:
        self._clean_url = functools.lru_cache(1024)(lambda url, _version: self._url(url))
        self._learn_header = functools.lru_cache(64)(self._header)
        self.issued_cookies: set[tuple[str, str]] = set()  # they are the service's state, and in no key
        super().__init__(secrets, redact)

    def url(self, url: str) -> str:
        """Return a URL as it is keyed and stored."""
        return self._clean_url(url, self._secrets.version)

    def request(self, request: Request) -> Request:
        """Return the request as it is keyed and stored."""
        return self.parsed(request)[0]

    def parsed(self, request: Request) -> tuple[Request, Any]:
        """Return the request as it is keyed and stored, and what `parse_json` makes of its body."""
        kept = []
        for name, value in request.headers.items():
            if name == "content-length":  # noise too, but each new value would miss the cache
                continue
            role = self._role_of(name, value)
            if role == "credential":
                self._learn_header(value)
            elif name == "cookie":
                own = self._own_cookies(value)
                if own:
                    kept.append((name, own, "plain"))
            elif role != "noise" and not (name == "host" and _is_host_of(request.url, value)):
                kept.append((name, value, role))
        url = self.url(request.url)
        content = CONTENT_FIELDS if is_model_url(request.url) else ()
        body, content_type = unpacked(request), request.headers.get("content-type", "")
        data = parse_json(body)
        clean = self._body(body, content_type, content, data)
        headers = {
            name: self._hidden_field(name, value) if role == "doubtful" else self.text(value)
            for name, value, role in sorted(kept)
        }
        if clean is not body:
            data = parse_json(clean)
        return Request(request.method, url, headers, clean), data

    _role_of = staticmethod(role_of)

    def _header(self, value: str) -> None:
        """Learn the credentials in an authorization header's value."""
        for token in tokens_in(value):
            self.adopt_variable(token)
            self.learn(token)

    def _own_cookies(self, header: str) -> str:
        """Return the cookies that the app set by itself, with their values hidden."""
        settings = []
        for name, _, value in (part.strip().partition("=") for part in header.split(";")):
            if cookie_of(f"{name}={value}") not in self.issued_cookies:
                hidden = self._key(value) if is_secret_cookie(name, value) else self._hidden(value)
                if hidden != PLACEHOLDER:
                    settings.append(f"{name}={hidden}")
        return "; ".join(sorted(settings))

    def _url(self, url: str) -> str:
        parts = urlsplit(url)
        self.learn(unquote(parts.password or ""))
        query = []
        for name, value in parse_qsl(parts.query, keep_blank_values=True, errors="surrogateescape"):
            if name in ("key", "token") and _TAKES_API_KEY.search(url):
                self._header(value)
            elif not (_PRESIGNING.fullmatch(name) and _PRESIGNED.search(url)):
                query.append((name, self._field(name, value, DOUBTFUL_PARAMETERS)))
        # A request with a credential is the same as one without. Values under one name keep their order.
        query = sorted((pair for pair in query if pair[1] != PLACEHOLDER), key=lambda pair: pair[0])
        default_port = ":443" if parts.scheme == "https" else ":80"
        host = parts.netloc.rpartition("@")[2].lower().removesuffix(default_port)
        path = parts.path or "/"
        clean = _KEY_IN_PATH.sub(lambda found: found[1] + self._key(found[2]), self.text(unquote(path)))
        if clean != unquote(path) or "[redacted" in clean:  # in replay, the app has the marker itself
            path = quote(clean, safe="/:")
        return urlunsplit((parts.scheme, host, path, urlencode(query, errors="surrogateescape"), ""))

    def _body(self, body: bytes, content_type: str, content: Sequence[str], data: Any) -> bytes:
        """Return a body scrubbed. `data` is its JSON, in which `content` names what a model reads."""
        if "x-www-form-urlencoded" in content_type and b"=" in body and not body.startswith((b"{", b"[")):
            fields = parse_qsl(body.decode("latin-1"), keep_blank_values=True, errors="surrogateescape")
            grant = "grant_type" in dict(fields)
            pairs = [(name, self.text(self._member(name, value, grant))) for name, value in fields]
            if pairs == fields:
                return body
            return urlencode(pairs, errors="surrogateescape").encode()
        if data is not None:
            clean = self._fields(data, content)
            if self.redacts:
                clean = self.data(clean)
            if clean != data:
                body = json.dumps(clean, ensure_ascii=False).encode()
            return self._secrets.body(body)
        if content_type.startswith("multipart/"):
            body = _FORM_PART.sub(self._form_part, body)
        if self.redacts:
            body = self.text(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        return self._secrets.body(body)

    def _form_part(self, part: re.Match[bytes]) -> bytes:
        name, value = (part[group].decode(errors="surrogateescape") for group in (2, 3))
        return part[1] + self._member(name, value, grant=False).encode(errors="surrogateescape")

    def _fields(self, value: Any, content: Sequence[str]) -> Any:
        """Return JSON-like data with each member scrubbed by its name."""
        if isinstance(value, list):
            return [self._fields(item, content) for item in value]
        if not isinstance(value, dict):
            return value
        clean = dict(value)
        for name, item in value.items():
            if isinstance(item, str):
                clean[name] = self._member(name, item, "grant_type" in value)
            elif name not in content:
                clean[name] = self._fields(item, content)
        return clean

    def _member(self, name: str, value: str, grant: bool) -> str:
        """Return what stands for a member of a form or an object, which may be an OAuth `grant`."""
        if name == "WebIdentityToken" or (
            grant and (name in _GRANT_FIELDS or _GRANT_CREDENTIAL.fullmatch(name))
        ):
            self._header(value)
            return PLACEHOLDER
        if _may_be_secret(name):
            return self._field(name, value, _DOUBTFUL_FIELDS)
        return value

    def _field(self, name: str, value: str, doubtful: Sequence[str]) -> str:
        """Return what stands for a named value. Under a `doubtful` name it may be a secret, or not."""
        scheme, token = split_scheme(value)
        if name.lower().endswith("id") and not _KEY_LIKE.fullmatch(value) and KEY_FIELD.fullmatch(name):
            return self._hidden(value)  # such as `com.example.app`, which replies and prompts may name
        if KEY_FIELD.fullmatch(name) or (scheme and name.lower() in doubtful):
            return scheme + self._key(token)
        if name.lower() in _PASSWORDS or (name.lower() in doubtful and is_secret(value)):
            return self._hidden_field(name, value)
        return self.text(value)

    def _key(self, value: str) -> str:
        """Return what stands for a value that was sent where keys go."""
        if self.knows(value) or (value and self.adopt_variable(value)):
            return PLACEHOLDER
        if re.search(r"[\d_-]", value) and self.text(value) == value:  # a plain word would mangle prose
            self._learn(value, digest(value))
        return self._hidden_field("", value)

    def _hidden_field(self, name: str, value: str) -> str:
        """Return what stands for a value whose name says that it may be secret."""
        return self._hidden(value)

    def _hidden(self, value: str) -> str:
        return digest(self.text(value))


@functools.lru_cache(1024)
def _may_be_secret(name: str) -> bool:
    return bool(KEY_FIELD.fullmatch(name)) or name.lower() in (*_PASSWORDS, *_DOUBTFUL_FIELDS)


@functools.lru_cache(1024)
def _is_host_of(url: str, header: str) -> bool:
    """Return whether a Host header only repeats the URL. Another picks one of several sites at an address."""
    return urlsplit(f"//{header}").hostname == urlsplit(url).hostname


def split_scheme(value: str) -> tuple[str, str]:
    """Return a value's `Bearer ` or the like, and the rest."""
    found = _SCHEME.match(value)
    assert found  # both groups may be empty
    return found[1] or "", found[2]


def tokens_in(header: str) -> list[str]:
    """Return the credentials in an authorization header's value."""
    signed = re.search(r"Credential=([^/]+)/", header)
    if signed:
        return [signed[1]]
    tokens = [header.strip().rpartition(" ")[2]]
    login = basic_login(header)
    if login:
        user, password = login
        tokens.append(password or user)
    return tokens


def basic_login(header: str) -> tuple[str, str] | None:
    """Return the user and the password in an authorization header's value, if it has them."""
    if header.lower().startswith("basic "):
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(header.split()[-1]).decode().partition(":")
            return user, password
    return None


def unpacked(request: Request) -> bytes:
    """Return a request's body, decompressed."""
    if request.headers.get("content-encoding") == "gzip":
        return gzip.decompress(request.body)
    return request.body
