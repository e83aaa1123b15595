"""Which variables, headers and fields hold credentials, and the placeholders that stand in for them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from harness.files import write_whole

PLACEHOLDER = "harness-placeholder-credential"
NAMES_FOLDER = "_credentials"

_VARIABLE = re.compile(
    r"(?:^|_)(?:(?:API|ACCESS)_?KEYS?|KEY|KEY_ID|TOKEN|SECRET|PASSWORD|PASSWD|PAT)(?:_\d+)?$"
    r"|(?:^|_)(?:API_KEY|BEARER_TOKEN|SECRET)_",
    re.IGNORECASE,
)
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


def note_names(cassettes: Path, names: Iterable[str]) -> None:
    """Note which credential variables were set.

    An empty file a name: replay learns them without opening a recording, and branches never conflict.
    """
    for name in names:
        if re.fullmatch(r"\w+", name) and not (path := cassettes / NAMES_FOLDER / name).exists():
            write_whole(path, "")


def give_placeholders(cassettes: Path) -> None:
    """Let the app take the branch that it took when it had a key. CI sets an absent secret to ''."""
    for path in (cassettes / NAMES_FOLDER).glob("*"):
        if is_credential_variable(path.name) and not os.environ.get(path.name):
            os.environ[path.name] = PLACEHOLDER
