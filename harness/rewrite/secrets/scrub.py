"""Taking secrets and private text out of requests and outputs."""

import functools
import re
from collections.abc import Collection, Sequence
from typing import Any

from harness.models import Request
from harness.rewrite.secrets.credentials import OWN_PLACEHOLDER, PLACEHOLDER, is_made_up
from harness.rewrite.secrets.exact import ExactSecrets
from harness.rewrite.secrets.fields import FieldScrubber, basic_login, split_scheme, tokens_in
from harness.rewrite.secrets.known import Secrets
from harness.rewrite.secrets.private import DIGEST, DIGEST_PREFIX, EXCHANGED_PREFIX, digest
from harness.rewrite.secrets.shapes import CODE_NAME, is_random, is_secret_under, naming_of
from harness.rewrite.strings import Span
from harness.rewrite.substitution import edit_request, merged
from harness.wire.headers import Role, role_of

_ONCE_KEYED = frozenset(["x-openrouter-title", "x-openrouter-categories"])
_PIECE = re.compile(r"[\w+/.~-]{16,}=*+(?!\w)")
_NO_PASSWORDS = ("x", "x-oauth-basic", "api_token")  # they go with a key that is sent as the user
_OPENS_A_DOOR = re.compile("session|auth|^code$", re.IGNORECASE)


def keys_in_header(value: str) -> list[str]:
    """Return the credentials in an authorization header's value, the innermost last."""
    tokens = tokens_in(value)
    login = basic_login(value)
    if login:
        user, password = login
        if password.lower() in _NO_PASSWORDS and is_random(user):
            return [*tokens, user]
        return tokens
    if "signature" in value.lower():  # the rest of it is new in each request
        return tokens
    # As in `Token token="KEY"` and `Bot id:KEY`.
    return [*tokens, *(each for each in _PIECE.findall(value) if each not in tokens and is_random(each))]


class EarlierScrubber(FieldScrubber):
    """Gives a request, or an output, the form that it has in the files of earlier releases."""

    def __init__(self, redact: Sequence[str]) -> None:
        self.exact = ExactSecrets()
        super().__init__(self.exact, redact)

    @staticmethod
    def _role_of(name: str, value: str) -> Role:  # type: ignore[override]
        if name in _ONCE_KEYED:
            return "plain"
        return role_of(name, value)

    def _url(self, url: str) -> str:
        for secret, marker in self.exact.standing.items():
            if "?" in secret:  # a webhook's, which runs from the path into the query
                url = url.replace(secret, marker)
        return super()._url(url)


class Scrubber(FieldScrubber):
    """Takes secrets out of requests and outputs, in every spelling, and learns those that requests carry.

    `not_secret` has names whose values are only data.
    """

    def __init__(
        self, redact: Sequence[str] = (), not_secret: Collection[str] = (), ignore_headers: Sequence[str] = ()
    ) -> None:
        self.secrets = Secrets()
        self.not_secret = {name.lower() for name in not_secret}
        # The app makes such an id anew in each run, and masks must still see it elsewhere.
        self.not_secret |= {name.lower() for name in ignore_headers if name.lower().endswith("id")}
        self.earlier = EarlierScrubber(redact)
        anchors_in = self.secrets.finder.anchors_in
        self._may_hold_secret = functools.lru_cache(1024)(lambda text, _version: bool(anchors_in(text)))
        super().__init__(self.secrets, redact)
        self.earlier.issued_cookies = self.issued_cookies

    def text(self, text: str) -> str:
        """Return text without its secrets and private parts."""
        # One after the other, so that a rule sees a stand-in live as it will in replay.
        text = self.secrets.text(text)
        if self.redacts:
            return super().text(text)
        return text

    def printed(self, text: str) -> str:
        """Return `text`, also without the pieces of secrets that pytest leaves when it shortens one."""
        return self.secrets.without_pieces(self.text(text))

    def as_replayed(
        self, request: Request, given: Collection[str] | None = None, digests: str = DIGEST_PREFIX
    ) -> Request:
        """Return a request as older keys need it: with no secret from a reply, and the one placeholder.

        `given` narrows that to the secrets behind these stand-ins. `digests` begins each digest.
        """

        def marker(value: str) -> str:
            secret = self.secrets.get(value)
            if secret is None or secret.origin not in ("reply", "recorded"):
                return value
            if given is not None and secret.stand_in not in given:
                return value
            if secret.marker.startswith(EXCHANGED_PREFIX):
                return PLACEHOLDER
            return secret.marker.replace(DIGEST_PREFIX, digests)

        def find(text: str) -> list[Span]:
            placeholders = [(*found.span(), PLACEHOLDER) for found in OWN_PLACEHOLDER.finditer(text)]
            return merged([*placeholders, *self.secrets.finder.spans(text, marker)])

        return edit_request(request, find)

    def earlier_form(self, request: Request, clean: Request) -> tuple[Request, Any] | None:
        """Return what `parsed` gave in earlier releases, or None if that is sure to be `clean`."""
        if clean.body is request.body and _ONCE_KEYED.isdisjoint(request.headers):
            headers = map(request.headers.get, ["cookie", *clean.headers])
            head = " ".join(filter(None, [request.url, *headers]))
            has_word = any(word.value.encode(errors="replace") in request.body for word in self.secrets.words)
            if not has_word and not self._may_hold_secret(head, self.secrets.version):
                return None
        self.earlier.read_environment()
        return self.earlier.parsed(self.as_replayed(request))

    def earlier_text(self, text: str) -> str:
        """Return an output's text with the one placeholder for each secret that earlier releases hid."""
        self.earlier.read_environment()
        return DIGEST.sub(PLACEHOLDER, self.earlier.text(OWN_PLACEHOLDER.sub(PLACEHOLDER, text)))

    def _learn(self, value: str, marker: str) -> None:
        super()._learn(value, marker)
        secret = self.secrets.get(value)
        if secret and secret.origin in ("request", "variable"):
            self.earlier.exact.add(value, marker)

    def _header(self, value: str) -> None:
        super()._header(value)
        for key in keys_in_header(value)[len(tokens_in(value)) :]:
            self.adopt_variable(key)
            self.secrets.add(key, PLACEHOLDER)
        scheme, token = split_scheme(value.strip())
        if " " in token and (scheme or not re.match(r"[\w-]+ (\S+$|\w+=)", token)):  # a key with spaces
            self.secrets.add(token, PLACEHOLDER)

    def _url(self, url: str) -> str:
        return super()._url(self.secrets.text(url))

    def _body(self, body: bytes, content_type: str, content: Sequence[str], data: Any) -> bytes:
        if data is None:  # first, or a form would be encoded anew only when it holds the real secret
            body = self.secrets.body(body)
        return super()._body(body, content_type, content, data)

    def _field(self, name: str, value: str, doubtful: Sequence[str]) -> str:
        if name.lower() in doubtful and self.knows(value):
            self.secrets.note_sent(value)
            return PLACEHOLDER
        return super()._field(name, value, doubtful)

    def _key(self, value: str) -> str:
        self.secrets.note_sent(value)
        return super()._key(value)

    def _hidden_field(self, name: str, value: str) -> str:
        secret = self.secrets.get(value)
        if secret:
            self.secrets.note_sent(value)
            return digest(secret.marker)
        hidden, naming = self._hidden(value), naming_of(name)
        if naming is None and _OPENS_A_DOOR.search(name):
            naming = "value"
        if CODE_NAME.fullmatch(value) or name.lower() in self.not_secret:
            return hidden  # a prompt may hold it for reasons of its own
        is_password = naming == "password" and not is_made_up(value)
        if (is_password or is_secret_under(naming, value)) and hidden == digest(value):
            self.secrets.add_sent(value, hidden, name)
        return hidden
