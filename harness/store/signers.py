"""Which credentials a request carries, and from which variables."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.models import Request
from harness.store.credentials import PLACEHOLDER, credential_in, placeholder_for, read_env_file
from harness.store.fields import DOUBTFUL_PARAMETERS, KEY_FIELD, tokens_in, unpacked
from harness.store.format import Take
from harness.store.headers import role_of
from harness.store.scrub import Scrubber

NO_VARIABLE = "-"
# AWS's SDKs take these, a profile or a role, whichever a machine has.
_AWS_CHAIN = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN")
_ANY_CREDENTIAL = re.compile(f"{PLACEHOLDER}(?!-for-)")  # as a recorded reply holds a variable's

Sources = frozenset[str]  # the variables that hold one credential


class Sent(NamedTuple):
    """The credentials that a request carried."""

    variables: dict[str, str]  # those that held them, each with its placeholder
    signer: str  # tells one set of credentials from another, and is too short to show them


class Signers:
    """Reads requests that have been through the scrubber, but are as the app made them."""

    def __init__(self, scrubber: Scrubber, root: Path) -> None:
        self._scrubber, self._root = scrubber, root
        # By a token's stand-in: the variables that it was given for.
        self._exchanged: dict[str, set[str]] = {}

    @cached_property
    def _env_file(self) -> dict[str, str]:
        """Some apps read it without setting a variable, and are given the variable in CI."""
        return read_env_file(self._root / ".env")

    def sent_in(self, request: Request) -> Sent:
        """Return the variables to note for a request, and its signer."""
        scrubber, variables = self._scrubber, {}
        headers = (value for name, value in request.headers.items() if role_of(name, value) == "credential")
        found = {token for header in headers for token in tokens_in(header)}
        found.update(value for _, value in parse_qsl(urlsplit(request.url).query) if scrubber.knows(value))
        carried = found | self._secrets_in(request)
        for name, (value, credential) in sorted(scrubber.variables.items()):
            if credential in carried:
                stand_in = placeholder_for(name, value, credential)
                is_address = stand_in.startswith("http") and "@" not in stand_in
                variables[name] = scrubber.url(stand_in) if is_address else stand_in
        found -= {scrubber.variables[name][1] for name in variables}
        if "AWS_ACCESS_KEY_ID" in variables:  # its partner signs, and is never sent
            variables["AWS_SECRET_ACCESS_KEY"] = PLACEHOLDER
        identity = repr([sorted(variables), sorted(found)]).encode()
        return Sent(variables, hashlib.sha256(identity).hexdigest()[:4] if variables or found else "")

    def credentials_of(self, request: Request) -> list[str]:
        """Return what an effect's take keeps: for each credential, the variables that hold it."""
        placed, elsewhere = self._sources(request, ())
        return sorted(" ".join(sorted(names)) for names in placed | elsewhere)

    def note_exchange(self, take: Take) -> None:
        """Take the tokens of an exchange to come from the variables that it was made with."""
        if take.token and take.credentials:
            for stand_in in take.stand_ins:
                self._exchanged.setdefault(stand_in.text, set()).update(" ".join(take.credentials).split())

    def difference(self, request: Request, take: Take) -> str | None:
        """Return how a request's credentials differ from those that a take was recorded with, if they do."""
        if take.credentials is None:
            return None
        self._scrubber.read_environment()
        recorded = [frozenset(names.split()) for names in take.credentials]
        then = frozenset().union(*recorded)
        placed, elsewhere = self._sources(request, sorted(then))
        now = frozenset().union(*placed, *elsewhere)
        if recorded and _ANY_CREDENTIAL.search(_text_of(request)):
            return None
        if all(names & now for names in recorded) and all(names & then for names in placed):
            return None
        return (
            f"was recorded with {_words(recorded)}, and is now sent with {_words([*placed, *elsewhere])}. "
            "The service may answer that otherwise"
        )

    def _sources(self, request: Request, expected: Sequence[str]) -> tuple[set[Sources], set[Sources]]:
        """Return those of what stands where credentials go, and those of any other known credential."""
        held = {name: credential for name, (_, credential) in self._scrubber.variables.copy().items()}
        for name in expected:  # its name may not say that it holds a credential
            if value := os.environ.get(name, "").strip():
                held[name] = credential_in(name, value) or value
        placed = set()
        for text, tokens in _places(request):
            values = {*tokens, *self._scrubber.secrets.finder.values_in(text)}
            names = self._names(values, held) or self._names(values, self._env_file)
            placed.add(names or frozenset([NO_VARIABLE]))
        elsewhere = {self._names({value}, held) for value in self._secrets_in(request)}
        return placed, elsewhere - {frozenset()}

    def _names(self, values: set[str], held: Mapping[str, str]) -> Sources:
        names = {name for name, credential in held.items() if credential in values}
        for secret in filter(None, map(self._scrubber.secrets.get, values)):
            names |= self._exchanged.get(secret.stand_in, set())
        return frozenset(names.difference(_AWS_CHAIN))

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


def _places(request: Request) -> Iterator[tuple[str, list[str]]]:
    """Yield the text and the tokens of each place that is made for a credential, and is in no key."""
    for name, value in request.headers.items():
        is_aws_token = name == "x-amz-security-token"  # only some of a machine's ways to sign have one
        if role_of(name, value) == "credential" and not is_aws_token:
            yield value, [value.strip(), *tokens_in(value)]
    url = urlsplit(request.url)
    if url.password:
        yield unquote(url.password), [unquote(url.password)]
    for name, value in parse_qsl(url.query):
        if KEY_FIELD.fullmatch(name) or name.lower() in DOUBTFUL_PARAMETERS:
            yield value, [value]


def _words(sources: Sequence[Sources]) -> str:
    names = sorted(frozenset().union(*sources) - {NO_VARIABLE})
    if names:
        return f"the credential from {' and '.join(names)}"
    return "a credential that is in no variable" if sources else "no credential"
