"""Finds the key variables that are noted only because an import could not tell which one the app reads."""

import contextlib
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from harness.providers.registry import PROVIDERS
from harness.store.folder import is_loose
from harness.store.signers import signer_of

_SIGNER = re.compile(rb'"signer"\s*:\s*"(\w+)"')


def key_choices(noted: Collection[str], cassettes: Path) -> list[tuple[str, ...]]:
    """Return each group of noted variables of which the app needs one, whichever it is."""
    groups = [provider.key_variables for provider in PROVIDERS.values() if provider.takes_any_key_variable]
    return [names for names in groups if set(names) <= set(noted) and _are_one_key(names, cassettes)]


def _are_one_key(names: tuple[str, ...], cassettes: Path) -> bool:
    """Return whether something was imported, and no recording shows that the app tells them apart."""
    has_imports, signers = False, set()
    for name, content in _recordings(cassettes):
        has_imports |= is_loose(name)
        # An effect names the variable that it sent. So does all of format 1, where an import names each.
        if sum(f'"{variable}"'.encode() in content for variable in names) == 1:
            return False
        signers.update(_SIGNER.findall(content))
    sent_to_a_model = [variable for variable in names if signer_of([variable]).encode() in signers]
    return has_imports and len(sent_to_a_model) < 2


def _recordings(cassettes: Path) -> Iterator[tuple[str, bytes]]:
    for path in cassettes.glob("*/*.json"):
        with contextlib.suppress(OSError):  # it is named when a request needs it
            yield path.name, path.read_bytes()
