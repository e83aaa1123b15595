"""A call that a rebuild is expected to send."""

from typing import Literal

from harness.store.format import Stored

# seen: the app made the request, and an earlier call like it gives its size.
# follows: it has a recording, and comes after a reply that will be new.
# unseen: the case made it before, and the rehearsal did not get that far.
# totals: it is an average call of a baseline's row, whose recordings are gone.
# guess: no earlier call is like it.
Basis = Literal["seen", "follows", "unseen", "totals", "guess"]


class PlannedCall(Stored):
    """One call of a plan."""

    identity: str  # calls that have the same are paid for once
    basis: Basis
    is_borrowed: bool = False  # its case has no past, and another's stood in
    is_effect: bool = False
    by_judge: bool | None = False  # a metric makes it. None is unknown: its baseline has only totals
    model: str | None = None
    input_tokens: int = 0
    cached_tokens: int = 0  # part of `input_tokens`
    output_tokens: int = 0
    cost: float | None = None  # None is unknown
