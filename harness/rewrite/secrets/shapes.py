"""What a secret looks like: the names that it goes by, and the shapes of well-known keys."""

import functools
import re
from itertools import pairwise
from typing import Literal

from harness.rewrite.secrets.credentials import is_secret
from harness.rewrite.secrets.fields import KEY_FIELD
from harness.rewrite.secrets.private import is_marker

# password: any value is secret. token: a long one is. value: one that looks random is.
Naming = Literal["password", "token", "value"]

LONG = 16  # characters

# Each maker's prefix, and what follows it. No library of these suits the app's own process: detect-secrets
# knows no key of Anthropic, Google or Hugging Face, Kingfisher takes seconds to start, and CredSweeper needs
# pandas and onnxruntime.
_KEYS = {
    r"sk-(?:ant-[a-z]+\d\d-|proj-|svcacct-|admin-|or-v1-|lf-)?": r"[\w-]{32,}",  # OpenAI, Anthropic and more
    r"gsk_|xai-|pplx-|hf_|r8_|fw_|csk-|tvly-(?:dev-|prod-)?": r"[A-Za-z\d]{24,}",  # other model hosts
    r"nvapi-|pcsk_|lsv2_(?:pt|sk)_": r"[\w-]{32,}",  # NVIDIA, Pinecone, LangSmith
    r"AIza|GOCSPX-|ya29\.|1//0": r"[\w-]{28,}(?:\.[\w-]+)*",  # Google
    r"AKIA|ASIA|ABIA|ACCA": r"[A-Z\d]{16}\b",  # AWS
    r"gh[pousr]_|github_pat_": r"\w{36,}",
    r"gl(?:pat|dt|rt|ptt|oas|cbt)-": r"[\w-]{20,}",  # GitLab
    r"xox[abeoprs]-|xapp-": r"\d+-[A-Za-z\d-]{16,}",  # Slack
    r"(?:sk|rk)_(?:live|test)_|whsec_": r"[A-Za-z\d]{16,}",  # Stripe
    r"hv[sbr]\.": r"[\w-]{24,}",  # Vault
    r"SG\.": r"[\w-]{22}\.[\w-]{43}",  # SendGrid
    r"npm_|dop_v1_|shp(?:at|ca|pa|ss)_|lin_api_|ntn_|sbp_|dapi": r"[A-Za-z\d]{32,}",
    r"pypi-AgE|sntry[su]_|ATATT3|sq0(?:atp|csp)-": r"[\w+/=-]{22,}",
}
_PEM_HEAD = r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"
JWT = re.compile(r"(eyJ[\w-]{7,}+=*)\.(e[\w-]{2,}+=*)\.([\w-]*+)", re.ASCII)
KEY_PREFIX = re.compile("|".join([*_KEYS, _PEM_HEAD]))
_KEY = re.compile(
    r"(?<![A-Za-z\d-])(?:" + "|".join(f"(?:{prefix}){rest}" for prefix, rest in _KEYS.items()) + ")", re.ASCII
)
_PEM = re.compile(_PEM_HEAD + r"[\w\s+/=:,-]{16,}?-----END [A-Z ]+-----")
_URL_PASSWORD = re.compile(r"://[^/:@\s\"'<>]*+:(?!\d+[?#])([^/\s\"<>]+)@[\w\[]")
# Services hand out a database's address with a password that nobody escaped.
_UNESCAPED_PASSWORD = re.compile(
    r"://(?<!http://)(?<!https://)(?<!file://)[^/:@\s\"'<>\[]*+:(?!\d+[/?#,])([^/@\s\"<>]*+/[^@\s\"<>]*+)@\w"
)
_WEBHOOK = re.compile(r"(?:/services/T\w+/B\w+/|/api/webhooks/\d+/|/bot(?=\d+:))([\w:-]{20,})", re.ASCII)

_PASSWORD_NAME = re.compile(
    r"(pass(word|wd|phrase)|^pass|(^|_)pwd|secret(_?(string|binary|value|text|key))?)s?$"
)
_TOKEN_NAME = re.compile(
    r"(token|jwt|credential|authorization|bearer|(^|_)(auth|pass|[cx]srf)|vault"
    r"|(api|access|private|account|signing|encryption|master|service|session|admin|license)_?key"
    r"|secret_id)s?$"
)
_VALUE_NAME = re.compile(r"value|plaintext|(?!.*(public|idempotency))(.*_)?key")
_WORD_BREAK = re.compile(r"(?<=[a-z\d])(?=[A-Z])|[\W_]+")
CODE_NAME = re.compile(r"[a-z]+([_.][a-z]+)+")  # such as too_short
# Such as YOUR_API_KEY, ********, <token> and ${TOKEN}.
_NO_VALUE = re.compile(r"[A-Z]+(_[A-Z]+)+|.*[*•]{3}.*|[$%]?[<{\[(].*[>}\])]")
_ADDRESS = re.compile(r"[a-z][\w+.-]*://|arn:|/[a-z]+/|[\w.+-]+@[a-z\d-]+(\.[a-z]+)+$")
_SENTENCE = re.compile(r"[A-Z][^A-Z\d]*|.*[a-z][.?:]|.*\b(must|should|invalid|required|too)\b.*", re.DOTALL)
_CHECKSUM_OR_PATH = re.compile(r"(sha\d+|md5)[:-].*|.*/.*\.[a-z\d]{2,4}")
# A mask, a template, the address at which the secret is, or a form's label.
_NO_PASSWORD = re.compile(
    r".*[*•]{3}.*|[$%]?[<{\[(]+([a-z_. -]+|[A-Z_]+)[>}\])]+|[a-z][\w+.-]*://.*|arn:.*"
    r"|[A-Z][a-z ]* (key|password)( [a-z ]*)?"
)
HEX = re.compile(r"(0x)?(?=.*[a-f])([\da-f]{32,}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})", re.IGNORECASE)
_UNSPEAKABLE = re.compile(r"(?=.*[b-df-hj-np-tv-xz]{5})[a-z]{24,}", re.IGNORECASE)
_LONGEST_VALUE = 256


@functools.lru_cache(4096)
def naming_of(name: str) -> Naming | None:
    """Return how far a field's, a header's or a cookie's name says that its value is secret."""
    words = _WORD_BREAK.sub("_", name).lower().strip("_")
    if _PASSWORD_NAME.search(words) or (KEY_FIELD.fullmatch(name) and not words.endswith("id")):
        return "password"
    if _TOKEN_NAME.search(words):
        return "token"
    if _VALUE_NAME.fullmatch(words):
        return "value"
    return None


def is_secret_under(naming: Naming | None, value: str) -> bool:
    """Return whether a value is a secret, under a name of that kind."""
    if naming is None or not is_secret(value) or is_marker(value):
        return False
    if _NO_VALUE.fullmatch(value) or _ADDRESS.match(value) or "\n" in value.strip():
        return False
    if naming == "value":
        return is_random(value) and len(value) <= _LONGEST_VALUE and not _CHECKSUM_OR_PATH.fullmatch(value)
    if " " in value:
        return LONG <= len(value) <= _LONGEST_VALUE and not _SENTENCE.fullmatch(value)
    return naming == "password" or len(value) >= LONG


def may_be_password(value: str) -> bool:
    """Return whether a value could be one at all. People choose any, so little rules it out."""
    return is_secret(value) and not is_marker(value) and not _NO_PASSWORD.fullmatch(value)


def is_random(value: str) -> bool:
    """Return whether a value is long, and mixes digits, capitals and small letters as no words do."""
    if len(value) < LONG or not re.fullmatch(r"[!-~]+", value):
        return False
    if HEX.fullmatch(value) or (_UNSPEAKABLE.fullmatch(value) and (value.islower() or value.isupper())):
        return True
    runs = re.findall(f"[A-Za-z0-9]{{{LONG},}}", value[:_LONGEST_VALUE])
    if any(3 <= sum(map(str.isdigit, run)) < len(run) for run in runs):
        return True
    kinds = [(each.isdigit(), each.isupper()) for each in value[:_LONGEST_VALUE] if each.isalnum()]
    return 3 * sum(one != other for one, other in pairwise(kinds)) > len(kinds)


def keys_in(text: str) -> list[str]:
    """Return what has a well-known key's shape in a text."""
    keys = [key for key in _KEY.findall(text) if re.search(r"\d|[a-z][A-Z]|^[A-Z]+$", key)]
    tokens = [found[0] for found in JWT.finditer(text)]
    return [*keys, *tokens, *_PEM.findall(text), *_WEBHOOK.findall(text)]


def url_passwords_in(text: str) -> list[str]:
    """Return the password of each URL in a text, as it is spelled there."""
    passwords = [*_URL_PASSWORD.findall(text), *_UNESCAPED_PASSWORD.findall(text)]
    return [each for each in passwords if not _NO_VALUE.fullmatch(each)]
