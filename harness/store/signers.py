"""Which credentials a request carries, and from which variables."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.models import Request
from harness.rewrite.secrets.credentials import PLACEHOLDER, credential_in, placeholder_for, read_env_file
from harness.rewrite.secrets.fields import DOUBTFUL_PARAMETERS, KEY_FIELD, basic_login, unpacked
from harness.rewrite.secrets.handed import is_login
from harness.rewrite.secrets.scrub import Scrubber, keys_in_header
from harness.store.format import Credential, Take
from harness.wire.cookies import cookie_of, cookies_in
from harness.wire.headers import role_of

TEXT, PROMPT, _COOKIE = "text", "prompt", "cookie "  # places
# AWS's SDKs take these, a profile or a role, whichever a machine has.
_AWS_CHAIN = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN")
_ANY_CREDENTIAL = re.compile(f"{PLACEHOLDER}(?!-for-)")  # as a recorded reply holds a variable's


class SentCredentials(NamedTuple):
    """The credentials that a request carried."""

    variables: dict[str, str]  # those that held them, each with its placeholder
    signer: str  # tells one set of credentials from another, and is too short to show them


def signer_of(variables: Collection[str], others: Collection[str] = ()) -> str:
    """Return what stands for the credentials in these variables, and those that no variable holds."""
    if not variables and not others:
        return ""
    return hashlib.sha256(repr([sorted(variables), sorted(others)]).encode()).hexdigest()[:4]


class Signers:
    """Reads requests that have been through the scrubber, but are as the app made them."""

    def __init__(self, scrubber: Scrubber, root: Path) -> None:
        self._scrubber, self._root = scrubber, root
        # By a token's stand-in: the variables that it was given for, and the exchange that gave it.
        self._exchanged: dict[str, tuple[set[str], str]] = {}
        self._offered: set[str] = set()  # the tags and the exchanges of what replies have given the app
        self._lasting: set[str] = set()  # those tags among which it is the app that chooses
        self._fresh: set[str] = set()  # those of them that came live
        self.warnings: set[str] = set()

    @cached_property
    def _env_file(self) -> dict[str, str]:
        """Some apps read it without setting a variable, and are given the variable in CI."""
        return read_env_file(self._root / ".env")

    def sent_in(self, request: Request) -> SentCredentials:
        """Return the variables to note for a request, and its signer."""
        scrubber, variables = self._scrubber, {}
        headers = (value for name, value in request.headers.items() if role_of(name, value) == "credential")
        found = {token for header in headers for token in keys_in_header(header)}
        found.update(value for _, value in parse_qsl(urlsplit(request.url).query) if scrubber.knows(value))
        carried = found | self._secrets_in(request)
        for name, (value, credential) in sorted(scrubber.variables.items()):
            if credential in carried:
                stand_in = placeholder_for(name, value, credential)
                is_address = stand_in.startswith("http") and "@" not in stand_in
                variables[name] = scrubber.url(stand_in) if is_address else stand_in
        found -= {scrubber.variables[name][1] for name in variables}
        # Two cases may put different ones into what is then the same prompt.
        found.update(each.tag for each in self.in_prompt(request) if each.tag)
        if "AWS_ACCESS_KEY_ID" in variables:  # its partner signs, and is never sent
            variables["AWS_SECRET_ACCESS_KEY"] = PLACEHOLDER
        return SentCredentials(variables, signer_of(variables, found))

    def credentials_of(self, request: Request, expected: Sequence[str] = ()) -> list[Credential]:
        """Return those that an effect carries. `expected` has more variables that may hold one."""
        held, credentials = self._held(expected), []
        for place, text, keys in _places(request):
            values = [*sorted(self._scrubber.secrets.finder.values_in(text)), *keys]
            credential = self._credential(place, values, held, self._env_file)
            login = basic_login(text)
            # A name from a variable may be each person's own, and unset in CI.
            if login and login[0] not in [*keys, *os.environ.values(), *self._env_file.values()]:
                credential.user = tag_of(self._stand_in(login[0]))[:4]
            credentials.append(credential)
        credentials += self._cookies(request, held)
        credentials += self._in_text(TEXT, _outside_places(request), held)
        return credentials

    def in_prompt(self, request: Request, expected: Sequence[str] = ()) -> list[Credential]:
        """Return those in a model call's body. The key that pays for it does not count."""
        return self._in_text(PROMPT, _body_of(request), self._held(expected))

    def in_output(self, text: str) -> list[str]:
        """Return what is known of each credential that the placeholder will stand for in a text, in order."""
        secrets, held, found = self._scrubber.secrets, self._held(()), []
        for start, end, _ in secrets.spans(text):
            values = sorted(filter(secrets.knows, secrets.finder.values_in(text[start:end])))
            credential = self._credential(TEXT, values, held)
            names = credential.variables
            if credential.exchange:
                names = [f"{name}/{credential.exchange}" for name in names or [""]]
            if credential.tag in self._offered:
                names = [*names, credential.tag]
            if names:
                found.append(" ".join(names))
        return found

    def note_given(self, request: Request, key: str, take: Take, *, is_live: bool) -> None:
        """Note the secrets and the cookies that an effect's reply gives the app."""
        cookies = {tag_of(value) for _, value in cookies_in(take.response())}
        tags = {tag_of(each.text) for each in take.stand_ins}
        # Any other reply's cookie may be renewed each time, and then threads decide which one a jar has.
        lasting = tags | cookies if is_login(request) else tags - cookies
        self._offered |= tags | cookies
        self._lasting |= lasting
        if is_live:
            self._fresh |= lasting
        if take.token:
            self._note_exchange(key, take)

    def _note_exchange(self, key: str, take: Take) -> None:
        """Its tokens count as what it was made with. A renewed one counts as the first."""
        made_with = [each for each in take.credentials or () if not each.place.startswith(_COOKIE)]
        first = next((each.exchange.partition("-")[0] for each in made_with if each.exchange), key[:8])
        variables, counts = {name for each in made_with for name in each.variables}, Counter[str]()
        for stand_in in take.stand_ins:
            counts[stand_in.name] += 1
            exchange = f"{first}-{tag_of(f'{stand_in.name} {counts[stand_in.name]}')[:4]}"
            known, _ = self._exchanged.get(stand_in.text, (set(), ""))
            self._exchanged[stand_in.text] = known | variables, exchange
            self._offered.add(exchange)

    def difference(self, request: Request, take: Take) -> str | None:
        """Return how a request's credentials differ from those that a take was recorded with, if they do."""
        if (recorded := take.credentials) is None:
            return None
        self._scrubber.read_environment()
        expected = [name for each in recorded for name in each.variables]
        if any(each.place == PROMPT for each in recorded):
            request = _body_of(request)
            present = self.in_prompt(request, expected)
        else:
            present = self.credentials_of(request, expected)
        if present == recorded or (recorded and _ANY_CREDENTIAL.search(_text_of(request))):
            return None
        gone = [then for then in recorded if not self._is_still_sent(then, present, recorded)]
        new = [now for now in present if not any(self._is_same(then, now) for then in recorded)]
        if any(self._is_missed(each) for each in gone) or any(map(_is_chosen, new)):
            return _change_in_words(gone, new)
        return None

    def _is_still_sent(self, then: Credential, present: list[Credential], recorded: list[Credential]) -> bool:
        for now in present:
            is_anothers = now != then and now in recorded
            if not is_anothers and self._is_same(then, now):
                if then.variables and set(now.variables) - set(then.variables):
                    self._warn_of_one_value(now.variables)
                return True
        return False

    def _warn_of_one_value(self, names: list[str]) -> None:
        self.warnings.add(
            f"{' and '.join(names)} hold the same value here, and did not when the recordings were made. "
            "So the gate cannot see the app change from one to another. Give each a value of its own, "
            "or leave them unset."
        )

    def _is_same(self, then: Credential, now: Credential) -> bool:
        if then.place != now.place or (then.user and now.user and then.user != now.user):
            return False
        if (then.variables or now.variables) and set(then.variables).isdisjoint(now.variables):
            return False
        if not then.tag or not now.tag or then.tag == now.tag:
            return True
        if then.exchange and now.exchange:
            return then.exchange == now.exchange
        # Values that the app makes or rotates do not count, but a choice among those that it was given does.
        return not (now.tag in self._fresh or {then.tag, now.tag} <= self._lasting)

    def _is_missed(self, gone: Credential) -> bool:
        """A jar may have kept a cookie from a case that has not run this time."""
        if _is_chosen(gone) or (gone.variables and not gone.tag):
            return True
        return gone.tag in self._offered or gone.exchange in self._offered

    def _held(self, expected: Sequence[str]) -> dict[str, str]:
        held = {name: credential for name, (_, credential) in self._scrubber.variables.copy().items()}
        for name in expected:  # its name may not say that it holds a credential
            if value := os.environ.get(name, "").strip():
                held[name] = credential_in(name, value) or value
        return held

    def _stand_in(self, value: str) -> str:
        secret = self._scrubber.secrets.get(value)
        return secret.stand_in if secret else value

    def _credential(self, place: str, values: Sequence[str], *holders: Mapping[str, str]) -> Credential:
        """`values` may each be it, and the last is the likeliest."""
        for held in holders:
            names = {name for name, credential in held.items() if credential in values}
            if names := names.difference(_AWS_CHAIN):
                return Credential(place=place, variables=sorted(names))
        for value in reversed(values):
            stand_in = self._stand_in(value)
            if stand_in != value or tag_of(stand_in) in self._offered:
                names, exchange = self._exchanged.get(stand_in, (set(), ""))
                return Credential(
                    place=place, variables=sorted(names), tag=tag_of(stand_in), exchange=exchange
                )
        return Credential(place=place)

    def _cookies(self, request: Request, held: Mapping[str, str]) -> Iterator[Credential]:
        """Yield those that are in no key."""
        for name, value in sorted(map(cookie_of, request.headers.get("cookie", "").split(";"))):
            is_issued = (name, value) in self._scrubber.issued_cookies
            if is_issued or self._scrubber.knows(value) or value in held.values():
                yield self._credential(f"{_COOKIE}{name}", [value], {} if is_issued else held)

    def _in_text(self, place: str, request: Request, held: Mapping[str, str]) -> list[Credential]:
        """Return those for which its key has the one placeholder."""
        values = (v for v in self._secrets_in(request) if self._scrubber.knows(v) or v in held.values())
        credentials = (self._credential(place, [value], held) for value in values)
        return sorted((each for each in credentials if each.variables or each.tag), key=repr)

    def _secrets_in(self, request: Request) -> set[str]:
        """A word could stand anywhere by chance, so it counts only where the scrubber took it out."""
        secrets, text = self._scrubber.secrets, _text_of(request)
        found = secrets.finder.values_in(text)
        for _, credential in list(self._scrubber.variables.values()):
            if credential not in found and credential in text:
                word = re.compile(rf"(?<![^\W_]){re.escape(credential)}(?![^\W_])")
                if len(word.findall(text)) > len(word.findall(_text_of(self._scrubber.request(request)))):
                    found.add(credential)
        return found


def _text_of(request: Request) -> str:
    headers = request.headers.items()
    values = [value for name, value in headers if name != "host" and role_of(name, value) != "noise"]
    return "\n".join([request.url, *values, unpacked(request).decode(errors="replace")])


def tag_of(stand_in: str) -> str:
    """Return the short name by which a take knows a credential that is in no variable."""
    return hashlib.sha256(stand_in.encode(errors="replace")).hexdigest()[:8]


def _is_key_parameter(name: str) -> bool:
    return bool(KEY_FIELD.fullmatch(name)) or name.lower() in DOUBTFUL_PARAMETERS


def _places(request: Request) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the name, the text and the keys of each place that is made for a credential."""
    for name, value in sorted(request.headers.items()):
        is_aws_token = name == "x-amz-security-token"  # only some of a machine's ways to sign have one
        if role_of(name, value) == "credential" and not is_aws_token:
            yield f"header {name}", value, [value.strip(), *keys_in_header(value)]
    url = urlsplit(request.url)
    if url.password:
        yield "the URL", unquote(url.password), [unquote(url.password)]
    for name, value in parse_qsl(url.query):
        if _is_key_parameter(name):
            yield f"parameter {name}", value, [value]


def _outside_places(request: Request) -> Request:
    """Return a request without those places, and without its cookies."""
    headers = {
        name: value
        for name, value in request.headers.items()
        if name != "cookie" and role_of(name, value) != "credential"
    }
    return Request(request.method, _bare(request.url), headers, request.body)


@lru_cache(256)
def _bare(url: str) -> str:
    """Return a URL without the places that are made for a credential."""
    parts = urlsplit(url)
    query = "&".join(pair for pair in parts.query.split("&") if not _is_key_parameter(pair.partition("=")[0]))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query).geturl()


def _body_of(request: Request) -> Request:
    """Return a request with only its body, and what it takes to read that."""
    headers = {name: value for name, value in request.headers.items() if name.startswith("content-")}
    return Request(request.method, _bare(request.url), headers, request.body)


def _is_chosen(credential: Credential) -> bool:
    """Return whether the app itself put a credential where one goes."""
    if credential.place.startswith(_COOKIE):
        return bool(credential.variables) and not credential.tag
    return credential.place not in (TEXT, PROMPT)


def _change_in_words(gone: Sequence[Credential], new: Sequence[Credential]) -> str:
    then, now = _words(gone), _words(new)
    if then == now:
        places = [" and ".join(sorted({each.place for each in side})) for side in (gone, new)]
        if places[0] != places[1]:
            then, now = f"{then} in {places[0]}", f"it in {places[1]}"
        elif {each.user for each in gone} != {each.user for each in new}:
            now = "it for another user"
        else:
            now = "another that a reply handed out"
    return f"was recorded with {then}, and is now sent with {now}. The service may answer that otherwise"


def _words(credentials: Sequence[Credential]) -> str:
    names = sorted({name for each in credentials for name in each.variables})
    if names:
        return f"the credential from {' and '.join(names)}"
    cookies = [each.place for each in credentials if each.place.startswith(_COOKIE)]
    if cookies:
        return f"the {' and the '.join(cookies)}"
    return "a credential that is in no variable" if credentials else "no credential"
