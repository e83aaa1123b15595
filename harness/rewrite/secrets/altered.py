"""Still knowing a secret after a rewrite has changed a part of it."""

from collections.abc import Iterable, Iterator

from harness.rewrite.secrets.credentials import is_secret
from harness.rewrite.secrets.known import Change, Secrets
from harness.rewrite.secrets.stand_ins import stand_in_for


def add_altered_forms(secrets: Secrets) -> None:
    """Add to the secrets each form that the added rewrites may have given them.

    Those never see a known secret. But a text may prove to be one later, or in another process, as when a
    key that holds a tenant's name is first quoted and then sent. It is then stored with the marker inside.
    """
    changes = sorted(secrets.changes)
    for secret in secrets:
        if not secret.is_word and secret.origin != "recorded":
            for form in _forms_of(secret.value, changes):
                secrets.take_over(secret._replace(value=form, stand_in=stand_in_for(form, secret.stand_in)))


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
