"""Which variables hold credentials, and the placeholders that stand in for them."""

import functools
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from harness.errors import DamagedFile
from harness.files import write_whole

PLACEHOLDER = "harness-placeholder-credential"
OWN_PLACEHOLDER = re.compile(f"{PLACEHOLDER}-for-[0-9a-f]{{8}}")  # one variable's, in replay
NAMES_FOLDER = "_credentials"

_VARIABLE = re.compile(
    r"(?:^|_)(?:(?:API|ACCESS)_?KEYS?|KEY|KEY_ID|TOKEN|SECRET|PASSWORD|PASSWD|PAT)(?:_\d+)?$"
    r"|(?:^|_)(?:API_KEY|BEARER_TOKEN|SECRET)_",
    re.IGNORECASE,
)
_NOT_A_PASSWORD = re.compile(r"(?:FIRST|SECOND|THIRD|LAST|FINAL|SINGLE|MULTI|MUST)_PASS$", re.IGNORECASE)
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
_SHORTEST_KEY = 16
_WORD = re.compile(r"[^\W\d_]{1,24}")
# Letters that nobody could say, or a value that calls itself a key.
_NO_PROSE = re.compile(r"(?i:[b-df-hj-np-tv-xz]{6}|^sk-|(?<![a-z])(key|token|secret|pass\w*)(?![a-z]))")
_ASSIGNMENT = re.compile(r"""(?m)^[ \t]*(?:export )?(\w+)[ \t]*=[ \t]*["']?([^\s"'#$]+)""")
_URL_PASSWORD = re.compile(r"[\w+.-]+://[^/:@\s]*:([^/\s]+)@[^/@\s]*(?:/|$|\?)")
_WEBHOOK_PATH = re.compile(r"https?://[^/\s]+/(?=\S{20}|\S*\d)([^#\s]{8,}?)/?(?:#|$)")


def is_secret(value: str) -> bool:
    """Return whether a value is long and odd enough to search text for."""
    return len(value) >= _SHORTEST_SECRET and value not in PLACEHOLDER and not _STAND_IN.fullmatch(value)


def is_made_up(value: str) -> bool:
    """Return whether a value is what people give to a server that wants no key."""
    return len(value) < 5 or value.lower() in ("ollama", "dummy", "empty") or bool(_STAND_IN.fullmatch(value))


def is_plain_word(value: str) -> bool:
    """Return whether a value could be a word of any prompt."""
    is_one_case = value.islower() or value.isupper() or value.istitle()
    return value.isalpha() and is_one_case and len(value) < _SHORTEST_KEY


def is_phrase(value: str, most_words: int) -> bool:
    """Return whether a value could be a label, a name or a number: a few words, or a few digits."""
    if value.isdecimal():
        return len(value) < _SHORTEST_KEY
    words = re.split("[-_. ]", value)
    if len(words) > most_words or _NO_PROSE.search(value):
        return False
    return all(
        _WORD.fullmatch(word) and (word.islower() or word.isupper() or word.istitle()) for word in words
    )


def is_guessable(value: str) -> bool:
    """Return whether a value might be found from its digest, by trying."""
    return len(value) < _SHORTEST_KEY or " " in value


def is_only_a_name(variable: str, value: str) -> bool:
    """Many a plain `X_KEY` is only a name for something, so its value must be as long as a key is."""
    variable = variable.upper()
    is_plain_key = variable.endswith("_KEY") and not re.search("API|ACCESS|SECRET|PRIVATE", variable)
    return is_plain_key and len(value) < _SHORTEST_KEY


def is_credential_variable(name: str) -> bool:
    """Return whether a variable's name says that it holds a credential."""
    return bool(_VARIABLE.search(name)) and not _NOT_SECRET.search(name)


@functools.lru_cache(4096)
def credential_in(name: str, value: str) -> str | None:
    """Return the part of a variable's value that is a credential, if any is."""
    if placeholder := OWN_PLACEHOLDER.search(value):
        return placeholder[0]
    if password := _URL_PASSWORD.match(value):
        # One that is also the user's or the database's name is a plain word, and no secret.
        return unquote(password[1]) if value.count(password[1]) == 1 or not password[1].isalpha() else None
    if path := _webhook_path(name, value):
        return path
    is_password = _PASSWORD.search(name) and not _NOT_A_PASSWORD.search(name)
    return value if value and (is_credential_variable(name) or is_password) else None


def _webhook_path(name: str, value: str) -> str | None:
    return path[1] if "WEBHOOK" in name.upper() and (path := _WEBHOOK_PATH.match(value)) else None


def marker_for(name: str, value: str) -> str:
    """Return what stands for a variable's credential. A webhook's also says where a message went."""
    return f"{PLACEHOLDER}-{name.upper()}" if _webhook_path(name, value) else PLACEHOLDER


def placeholder_for(name: str, value: str, credential: str) -> str:
    """Return what a variable holds in replay. An address stays one, since the app will parse it."""
    if password := _URL_PASSWORD.match(value):
        return value[: password.start(1)] + PLACEHOLDER + value[password.end(1) :].partition("?")[0]
    return value.replace(credential, marker_for(name, value))


def note_variables(cassettes: Path, placeholders: Mapping[str, str]) -> None:
    """Note the variables whose credentials were sent.

    A file a name: replay learns them without opening a recording, and branches never conflict.
    """
    for name, value in placeholders.items():
        if re.fullmatch(r"\w+", name) and not (path := cassettes / NAMES_FOLDER / name).exists():
            write_whole(path, "" if value == PLACEHOLDER else value)


def noted_variables(cassettes: Path) -> dict[str, str]:
    """Return each noted variable with its placeholder. Raises `DamagedFile`.

    No two have the same one, so that replay sees which of them a request carries.
    """
    paths = (path for path in (cassettes / NAMES_FOLDER).glob("*") if re.fullmatch(r"\w+", path.name))
    noted = {path.name: path.read_text("utf-8-sig", "replace").strip() or PLACEHOLDER for path in paths}
    for name, value in noted.items():
        if PLACEHOLDER not in value or not value.isprintable():
            path = cassettes / NAMES_FOLDER / name
            raise DamagedFile(
                f"{path} is damaged. Restore it from git, or delete it and run `harness record`."
            )
        noted[name] = re.sub(f"{PLACEHOLDER}(?!-)", own_placeholder(name), value)
    return noted


def own_placeholder(variable: str) -> str:
    """Return the placeholder that no other variable has."""
    return f"{PLACEHOLDER}-for-{hashlib.sha256(variable.encode()).hexdigest()[:8]}"


def read_env_file(path: Path) -> dict[str, str]:
    """Return the variables in a `.env` file, if it is there.

    python-dotenv is no dependency, since Flask and others behave otherwise once it is installed.
    """
    try:
        text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    except OSError:
        return {}
    return dict(_ASSIGNMENT.findall(text))
