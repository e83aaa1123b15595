"""The right to send a request: one worker has it at a time, within the budget, so a call is paid once."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.errors import HarnessError
from harness.models import Call
from harness.providers.prices import estimate
from harness.recording.ledger import Entry
from harness.recording.problem import Problem, Refusal
from harness.recording.restarts import Restarts
from harness.recording.scope import Scope
from harness.recording.source import Wait
from harness.recording.sources.budget import Budget
from harness.recording.sources.replayed_state import ReplayedState
from harness.settings import Settings
from harness.store.cassettes import Cassettes
from harness.store.format import Step, Take
from harness.store.key import Keying, private_key
from harness.store.locks import HeldLock
from harness.store.takes import timestamp

_UNMASKED = Keying(Settings())


@dataclass
class Claim:
    """The right to send a request. Whoever holds it pays; the others wait, and then find the take."""

    name: str
    lock: HeldLock
    signer: str
    private: bool = False  # a model call that may not go into the recording which other cases share
    is_variants: bool = False  # nor into the one which its case's variants share
    is_token: bool = False  # the request is known for a token exchange
    is_permitted: bool = False  # the budget has made room for it
    by_judge: bool = False  # a metric sends it
    old: Take | None = None  # the take that it replaces
    step: Step | None = None  # its place, if it proves to be an effect
    call: Call | None = None  # what was sent and came back, and so must be paid for

    @contextlib.contextmanager
    def released_unless_permitted(self) -> Iterator[None]:
        """Give the claim up at the end of the block, unless its request is to be sent."""
        try:
            yield
        finally:
            if not self.is_permitted:
                self.lock.close()


class Claims:
    """Hands out the claims of one run, and settles each with the budget."""

    def __init__(self, cassettes: Cassettes, *, run: str, started: float, command: int | None = None) -> None:
        """`command` is the process that asked for this run. Nothing is sent once it is gone."""
        self.cassettes, self._run, self._command = cassettes, run, command
        self.started = timestamp(started)
        self.restarts = Restarts(cassettes.project, run)
        self.replayed = ReplayedState(cassettes, self.restarts, self.started)

    @cached_property
    def budget(self) -> Budget:
        settings = self.cassettes.project.settings
        return Budget(self.cassettes.locks, self._run, settings.budget, settings.max_unpriced)

    def paid_note(self, claim: Claim) -> Path:
        """Return the file that tells a case with the very same request where the reply is."""
        return self.cassettes.locks.file(f"{claim.name}.paid")

    def is_abandoned(self) -> bool:
        """Return whether the command was killed."""
        if self._command is None or self._command == os.getppid():
            return False
        import psutil

        try:
            return bool(psutil.Process(self._command).status() == psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return True

    def hold_for(self, scope: Scope, entry: Entry, signer: str) -> Claim:
        """Return the claim to an entry's take. Requests that would share the take have the same one."""
        asked, key = entry.asked, entry.key
        if asked.traffic == "effect":
            key = private_key(asked.key, scope.effects.name)
        elif asked.masked:
            key = private_key(_UNMASKED.key(entry.as_sent), f"{entry.store.suite} {signer}")
        return self.hold(f"{key}-{entry.sample}-{entry.n}", signer)

    def hold(self, name: str, signer: str = "") -> Claim:
        """Return the claim of this name. Raises `Wait` while another thread or worker has it."""
        lock = self.cassettes.locks.try_hold(name)
        if lock is None:
            raise Wait
        return Claim(name, lock, signer)

    def require_a_sound_run(self, scope: Scope) -> None:
        """Raise `Refusal` if nobody would gain from a call that was sent now."""
        if scope.ledger.problems:
            # The app now runs on a false premise, and what it asks next is not worth paying for.
            raise Refusal(scope.ledger.problems[0])
        if self.is_abandoned():
            raise Refusal(Problem(kind="crash", message="The harness command was stopped."))

    def reserve(self, claim: Claim, entry: Entry) -> None:
        """Make room in the budget. Raises `Wait` while calls in flight fill it, or `Refusal`."""
        request = entry.request
        guess = estimate(request.method, request.url, request.body)
        if not self.budget.try_reserve(claim.name, guess, may_cost=request.method == "POST"):
            raise Wait
        claim.is_permitted = True
        claim.by_judge = entry.metric is not None

    @contextlib.contextmanager
    def settling(self, scope: Scope, claim: Claim) -> Iterator[None]:
        """Pay for `claim.call` and give the claim up, however the block that writes its reply ends."""
        unkept = None
        try:
            yield
        except (HarnessError, OSError) as error:
            unkept = str(error)
            raise
        finally:
            try:
                self.budget.settle(claim.name, claim.call, unkept=unkept, by_judge=claim.by_judge)
            except HarnessError as failure:
                scope.ledger.note(Problem(kind="storage", message=str(failure)))
            finally:
                claim.lock.close()
