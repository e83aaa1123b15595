"""Which variables hold credentials, and the placeholders that stand in for them."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from harness.files import write_whole

PLACEHOLDER = "harness-placeholder-credential"
NAMES_FOLDER = "_credentials"

_VARIABLE = re.compile(
    r"(?:^|_)(?:(?:API|ACCESS)_?KEYS?|KEY|KEY_ID|TOKEN|SECRET|PASSWORD|PASSWD|PAT)(?:_\d+)?$"
    r"|(?:^|_)(?:API_KEY|BEARER_TOKEN|SECRET)_",
    re.IGNORECASE,
)
_PASSWORD = re.compile(r"_(?:PASS|PWD|PASSPHRASE)$|[A-Z]PASSWORD$", re.IGNORECASE)
_NOT_SECRET = re.compile(
    r"(?:SORT|CACHE|PRIMARY|PARTITION|FOREIGN|PUBLIC|GPG|PROJECT|MODEL|PROMPT|TEMPLATE|FEATURE|FLAG|OBJECT|ROUTING)_KEY$"
    r"|(?:EOS|BOS|PAD|STOP|MAX)_TOKEN$"
    r"|_(?:FILE|PATH|DIR|NAME|URL|HEADER|ENV|FILE_DESCRIPTOR|TTL|TTL_MS)$",
    re.IGNORECASE,
)
# Words that people give to a server that wants no key. Scrubbing them would mangle ordinary prose.
_STAND_IN = re.compile(
    r"password|postgres|changeme|placeholder|anything|whatever|required|not.?(needed|required|used|set)"
    r"|lm.?studio|localhost|disabled|development|production|insecure|"
    r"true|false|redacted|filtered|scrubbed|censored",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 8
_URL_PASSWORD = re.compile(r"[\w+.-]+://[^/:@\s]*:([^/\s]+)@[^/@\s]*(?:/|$|\?)")
_WEBHOOK_PATH = re.compile(r"https?://[^/\s]+/([^?#\s]{20,}?)/?(?:[?#]|$)")


def is_secret(value: str) -> bool:
    """Return whether a value is long and odd enough to search text for."""
    return len(value) >= _SHORTEST_SECRET and value not in PLACEHOLDER and not _STAND_IN.fullmatch(value)


def holds_secret(variable: str, value: str) -> bool:
    """Return whether a variable's value is to be scrubbed.

    Many a plain `X_KEY` is only a name for something, so its value must be as long as a key is.
    """
    plain_key = variable.upper().endswith("_KEY") and not re.search(
        "API|ACCESS|SECRET|PRIVATE", variable.upper()
    )
    return is_secret(value) and (len(value) >= 2 * _SHORTEST_SECRET or not plain_key)


def is_credential_variable(name: str) -> bool:
    """Return whether a variable's name says that it holds a credential."""
    return bool(_VARIABLE.search(name)) and not _NOT_SECRET.search(name)


@functools.lru_cache(4096)
def credential_in(name: str, value: str) -> str | None:
    """Return the part of a variable's value that is a credential, if any is."""
    if password := _URL_PASSWORD.match(value):
        return unquote(password[1])
    if "WEBHOOK" in name.upper() and (path := _WEBHOOK_PATH.match(value)):
        return path[1]
    return value if value and (is_credential_variable(name) or _PASSWORD.search(name)) else None


def placeholder_for(value: str, credential: str) -> str:
    """Return what a variable holds in replay. An address stays one, since the app will parse it."""
    if password := _URL_PASSWORD.match(value):
        return value[: password.start(1)] + PLACEHOLDER + value[password.end(1) :].partition("?")[0]
    return value.replace(credential, PLACEHOLDER)


def note_variables(cassettes: Path, placeholders: Mapping[str, str]) -> None:
    """Note the variables whose credentials were sent.

    A file a name: replay learns them without opening a recording, and branches never conflict.
    """
    for name, value in placeholders.items():
        if re.fullmatch(r"\w+", name) and not (path := cassettes / NAMES_FOLDER / name).exists():
            write_whole(path, "" if value == PLACEHOLDER else value)


def noted_variables(cassettes: Path) -> dict[str, str]:
    """Return each noted variable with its placeholder."""
    paths = (path for path in (cassettes / NAMES_FOLDER).glob("*") if re.fullmatch(r"\w+", path.name))
    return {path.name: path.read_text(encoding="utf-8").strip() or PLACEHOLDER for path in paths}
