"""Making up a value that has a secret's shape."""

import base64
import contextlib
import hashlib
import re
import string
from itertools import count
from typing import Any

from pydantic import BaseModel, ConfigDict

from harness.providers.values import load, obj
from harness.rewrite.secrets.credentials import PLACEHOLDER
from harness.rewrite.secrets.shapes import JWT, KEY_PREFIX, LONG

_SEPARATORS = frozenset("-_.:/+=|~ \r\n")
_SHORT_PREFIX = re.compile(rf"(?:[a-z]{{2,5}}[-_.]){{1,2}}(?=\S{{{LONG}}})(?=.*[\dA-Z])")  # as in tok_live_
_PEM_FOOT = re.compile(r"-----END [A-Z ]+-----\s*$")
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
_UNSIGNED = "eyJhbGciOiJub25lIiwia2lkIjoic3RhbmQtaW4ifQ"  # {"alg":"none","kid":"stand-in"}
_OF_ONE_TOKEN = ("iat", "nbf", "exp", "jti")
_UUID_VERSION = (14, 19)  # the places that say which kind it is


class StandIn(BaseModel):
    """What a reply holds in place of a secret, as its take lists it."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    text: str
    name: str = ""  # of the field, header or cookie that handed the secret out
    marker: str | None = None  # what stands for it in requests and outputs, if not the text itself


def stand_in_for(value: str, seed: str) -> str:
    """Return another value with the same prefix, length, separators and alphabet. A JWT keeps its claims.

    All else of it comes from the seed.
    """
    token = JWT.fullmatch(value)
    if token:
        if not token[3]:  # with no signature to change, it gets another header
            return f"{_UNSIGNED}.{token[2]}."
        start, end = token.span(3)
    else:
        prefix = KEY_PREFIX.match(value) or _SHORT_PREFIX.match(value)
        foot = _PEM_FOOT.search(value)
        start = prefix.end() if prefix else 0
        end = foot.start() if foot else len(value)
    places = [place for place in range(start, end) if value[place] not in _SEPARATORS]
    if _UUID.fullmatch(value):
        places = [place for place in places if place not in _UUID_VERSION]
    if not places:
        return PLACEHOLDER
    alphabet, characters = _alphabet("".join(value[place] for place in places)), list(value)
    for attempt in count():
        noise = hashlib.shake_256(f"{attempt} {seed}".encode(errors="replace")).digest(len(places))
        for place, number in zip(places, noise, strict=True):
            characters[place] = alphabet[number % len(alphabet)]
        if characters != list(value):
            break
    return "".join(characters)


def lasting_claims(token: str) -> dict[str, Any]:
    """Return the claims of a JWT that would be the same if it were minted again. Other values have none."""
    parts = JWT.fullmatch(token)
    if parts:
        with contextlib.suppress(ValueError):
            claims = obj(load(base64.urlsafe_b64decode(parts[2] + "==")))
            return {name: value for name, value in claims.items() if name not in _OF_ONE_TOKEN}
    return {}


def _alphabet(text: str) -> str:
    """Return each whole kind of character that the text draws on."""
    letters = 6 if re.fullmatch(r"[\da-f]+|[\dA-F]+", text) else 26
    kinds = (string.digits, string.ascii_lowercase[:letters], string.ascii_uppercase[:letters])
    return "".join(kind for kind in kinds if not set(kind).isdisjoint(text)) or string.ascii_lowercase
