"""Finding the secrets that an effect's reply hands out: by their names, and by their shapes."""

import html
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from harness.models import Request, Response, header_lines
from harness.providers import framing
from harness.providers.values import load
from harness.rewrite.secrets.credentials import is_made_up, is_plain_word, is_secret
from harness.rewrite.secrets.fields import KEY_FIELD, split_scheme
from harness.rewrite.secrets.shapes import (
    CODE_NAME,
    HEX,
    LONG,
    Naming,
    is_random,
    is_secret_under,
    keys_in,
    may_be_password,
    naming_of,
    url_passwords_in,
)
from harness.wire.cookies import cookies_in
from harness.wire.headers import is_secret_cookie, role_of

_TOKENS = re.compile(r"(access|refresh|id|session)_?token|SecretAccessKey|AccessKeyId", re.IGNORECASE)
_LOGIN_PATH = re.compile(r"/(tokens?|auth|authenticate|login|sign-?in|sessions?)/?$", re.IGNORECASE)
_TOKEN_PATH = re.compile(r"(token|oauth2?|auth|authenticate|login|sign-?in|credentials)\b", re.IGNORECASE)
_SIGNATURE = re.compile(r"sig|signature|x-(amz|goog)-(signature|credential|security-token)", re.IGNORECASE)
# These say nothing of their own. They hold what the request, their parent or a `name` beside them names.
_HOLDERS = ("", "value", "values", "data", "payload", "result", "content", "text", "raw", "current")
_IN_LINK = re.compile(r"""(?:^|[?&;#])([\w-]{3,40})=([^\s"'<>&#\\);]++)""")
_IN_MARKUP = re.compile(
    r"<(?:\w+:)?(\w{3,40})>([^<]++)"
    r"""|\bname=["']([\w-]{3,40})["'][^<>]{0,200}?\b(?:value|content)=["']([^"'<>]++)"""
)
_IN_PROSE = re.compile(r"""(?<![\w-])([\w-]{3,40}+)["']? ?[:=] ?["']?(?:Bearer )?([^\s"'<>,;\\]++)""")
_DEEPEST = 100


class Handed(NamedTuple):
    """A secret in a reply."""

    name: str  # that of its field, header or cookie
    value: str
    is_token: bool = False  # it is what a token exchange is made for


def is_grant(request: Request) -> bool:
    """Return whether a request asks for a token as OAuth or AWS has it."""
    return b"grant_type" in request.body or b"Action=Assume" in request.body


def is_login(request: Request) -> bool:
    """Return whether a request is for a path such as /login."""
    return bool(_LOGIN_PATH.search(urlsplit(request.url).path))


def _is_id(name: str, value: str) -> bool:
    """Return whether a value is a UUID, or a hash that is a key. Apps compare those with their own ids."""
    return bool(HEX.fullmatch(value)) and ("-" in value or name.lower().endswith("key"))


def in_headers(response: Response) -> Iterator[Handed]:
    """Yield the secrets in a reply's cookies, and in the headers that are made for credentials."""
    for name, value in cookies_in(response):
        data = load(value)
        if isinstance(data, dict):
            yield from Reader().in_data(data, name, None)
        elif is_secret(value) and (is_secret_cookie(name, value) or len(value) >= LONG):
            yield Handed(name, value)
    for name, value in header_lines(response.headers):
        if role_of(name.lower(), value) == "credential" and not is_made_up(value):
            yield Handed(name, value.rpartition(" ")[2])


def in_effect(request: Request, response: Response) -> Iterator[Handed]:
    """Yield the secrets in the rest of an effect's reply."""
    content_type = response.headers.get("content-type", "")
    reader = Reader(request, is_error=(response.status or 0) >= 400)
    for name, value in header_lines(response.headers):
        if name.lower() != "set-cookie":
            yield from Reader().in_data(value, name, None)
    # As in GET /secrets/stripe, or a tool called get_password.
    words = [*urlsplit(request.url).path.split("/"), request.headers.get("x-amz-target", "")]
    asks_for_secret = any(naming_of(word) in ("password", "token") for word in words)
    naming: Naming | None = "token" if asks_for_secret else None
    body = framing.read(content_type.lower(), response.body)
    for event in body.events:
        yield from reader.in_data(event.value, "", naming)
    yield from reader.in_data(body.tail.decode(errors="replace").strip(), "", naming)


class Reader:
    """Finds the secrets in one reply's data."""

    def __init__(self, request: Request | None = None, *, is_error: bool = False) -> None:
        path = urlsplit(request.url).path if request else ""
        self._is_login = request is not None and is_login(request)
        # Any other reply that holds a token is still its own case's: it may have made something too.
        self._asks_for_token = request is not None and (is_grant(request) or bool(_TOKEN_PATH.search(path)))
        self._request, self._is_error = request, is_error

    def in_data(self, data: Any, name: str, above: Naming | None, depth: int = 0) -> Iterator[Handed]:
        """Yield the secrets in a value. `above` is what the names that lead to it say."""
        naming = naming_of(name)
        if above and name.lower() in _HOLDERS:
            naming = above
        elif above and not naming and not name.lower().endswith("id"):
            naming = "value"
        if depth > _DEEPEST:
            return
        if isinstance(data, str):
            if naming == "value" and not above and _is_id(name, data):
                return
            yield from self._in_string(data, name, naming, depth)
        elif isinstance(data, list):
            for item in data:
                yield from self.in_data(item, name, above, depth + 1)
        elif isinstance(data, dict):
            labels = (data[each] for each in data if each.lower() in ("name", "key"))
            namings = [*(naming_of(label) for label in labels if isinstance(label, str)), naming]
            inside = next((each for each in namings if each in ("password", "token")), None)
            for member, item in data.items():
                # GraphQL and many forms say what is wrong in a reply that succeeds.
                reader = Reader(self._request, is_error=True) if member in ("error", "errors") else self
                yield from reader.in_data(item, member, inside, depth + 1)

    def _in_string(self, text: str, name: str, naming: Naming | None, depth: int) -> Iterator[Handed]:
        """Yield the secrets in a string: the whole of it, or those inside it."""
        if text.lstrip().startswith(("{", "[")):
            data = load(text)
            if isinstance(data, dict | list):
                yield from self.in_data(data, name, naming, depth + 1)
                return
        inside = list(self._in_text(text, name))
        whole = self._named(name, split_scheme(text)[1], naming)
        # A plain word is left to `_named`, since it could not be hidden where the app passes it on.
        is_password = naming == "password" and not self._is_error and not is_plain_word(text)
        if not whole and is_password and may_be_password(text):
            whole = Handed(name, text)
        # A form, a connection string or a sentence is no secret itself, unless it is a token.
        if whole and (whole.is_token or not inside):
            yield whole
        yield from inside

    def _named(self, name: str, value: str, naming: Naming | None) -> Handed | None:
        """Return a value as a secret, if its name makes it one."""
        is_token = bool(_TOKENS.fullmatch(name)) or (self._is_login and name.lower() in ("token", "jwt"))
        if is_token and self._asks_for_token and value and " " not in value:
            return Handed(name, value, is_token=True)
        is_key, is_password = is_token or bool(KEY_FIELD.fullmatch(name)), "passw" in name.lower()
        if self._is_error and (" " in value or CODE_NAME.fullmatch(value)):
            return None  # it says what is wrong with that field
        if CODE_NAME.fullmatch(value) and not is_key and (is_password or naming != "password"):
            return None  # as in {"password": "too_short"}
        if is_plain_word(value) and not (is_key or is_password):
            return None  # as in {"secret": "confidential"}
        if naming == "value" and HEX.fullmatch(value) and self._was_sent(value):
            return None  # an id that the app asked about
        if is_token:
            naming = "password"
        if is_secret_under(naming, value):
            return Handed(name, value)
        return None

    def _was_sent(self, value: str) -> bool:
        request = self._request
        return request is not None and (value in request.url or value.encode() in request.body)

    def _in_text(self, text: str, name: str) -> Iterator[Handed]:
        """Yield the secrets in a text's links, markup and prose, and those with a key's shape."""
        if len(text) < 8:
            return
        for field, spelled in _IN_LINK.findall(text):
            naming = "password" if _SIGNATURE.fullmatch(field) else naming_of(field)
            yield from filter(None, [self._named(field, unquote(spelled), naming)])
        for tag, content, field, value in _IN_MARKUP.findall(text):
            value = html.unescape(content or value).strip()
            yield from filter(None, [self._named(tag or field, value, naming_of(tag or field))])
        for field, value in _IN_PROSE.findall(text):
            # Source code and manuals have these names too.
            value = value.partition("&")[0].rstrip(".)")
            if is_random(value) and is_secret_under(naming_of(field), unquote(value)):
                yield Handed(field, unquote(value))
        yield from (Handed(name, key) for key in keys_in(text))
        yield from (Handed(name, unquote(each)) for each in url_passwords_in(text) if not is_made_up(each))
