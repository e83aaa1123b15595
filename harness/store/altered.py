"""Still knowing a secret after a rewrite has changed a part of it."""

from collections.abc import Iterable, Iterator

from harness.store.credentials import is_secret
from harness.store.known import Secret, Secrets
from harness.store.stand_ins import stand_in_for

Change = tuple[str, str]  # a text, and what a rewrite put in its place


class AlteredSecrets:
    """Adds to each new secret the forms that the added rewrites may have given it.

    Those never see a known secret. But a text may prove to be one later, as when a key that holds a
    tenant's name is first quoted and then sent. The sweep must then find it with the tenant's marker inside.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.changes: set[Change] = set()  # those that have been made in this process
        self._forms: set[str] = set()  # they are known as secrets too, and have no further forms
        secrets.listeners.append(self._add_forms)

    def _add_forms(self, secret: Secret) -> None:
        if not self.changes or secret.is_word or secret.origin == "recorded" or secret.value in self._forms:
            return
        for form in _forms_of(secret.value, sorted(self.changes.copy())):
            self._forms.add(form)
            self._secrets.take_over(secret._replace(value=form, stand_in=stand_in_for(form, secret.stand_in)))


def _forms_of(value: str, changes: Iterable[Change]) -> set[str]:
    """Return what is left of a value after each change, and after all of them."""
    forms, after_all = set(), value
    for old, new in changes:
        # With no secret part left, the form would be found wherever the rewrite has been.
        if is_secret(value.replace(old, "")):
            after_all = after_all.replace(old, new)
            forms |= {value.replace(old, new), after_all, *_cut_at_an_end(value, old, new)}
    return forms - {value}


def _cut_at_an_end(value: str, old: str, new: str) -> Iterator[str]:
    """Yield what is left where the replaced text began before the value, or went on after it."""
    for length in range(1, min(len(old), len(value))):
        if value.startswith(old[-length:]) and is_secret(value[length:]):
            yield new + value[length:]
        if value.endswith(old[:length]) and is_secret(value[:-length]):
            yield value[:-length] + new
