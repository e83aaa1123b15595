"""What a run has spent, in one file that all of its workers share."""

import contextlib
import math
import os
from collections.abc import Iterator

from pydantic import Field

from harness.errors import HarnessError
from harness.host.clock import real_time
from harness.models import Call
from harness.providers.prices import estimate
from harness.recording.problem import Problem, Refusal
from harness.store.format import Stored
from harness.store.locks import Locks

MOST_LOCKOUTS = 5
_HOLD_SECONDS = 60  # a crashed worker, or a stream left open, must not hold money for ever


class Account(Stored):
    """A run's spending so far."""

    calls: int = 0
    cost: float = 0.0
    unpriced: int = 0
    judge_calls: int = 0  # the parts of those three that metrics sent
    judge_cost: float = 0.0
    judge_unpriced: int = 0
    guessed: float = 0.0  # estimates for replies that gave no token counts; they count against the limit
    unbounded: int = 0  # calls with neither a price nor an estimate
    unkept: str | None = None  # why a reply could not be written
    dearest: float | None = None  # the most that one call has cost
    lockouts: int = 0  # auth or credits failures in a row
    # By call under way: its likely cost, and until when.
    holds: dict[str, tuple[float, float]] = Field(default_factory=dict)


class Budget:
    """A limit in USD, on an account that is changed under a lock."""

    def __init__(self, locks: Locks, run: str, limit: float, most_unpriced: float = math.inf) -> None:
        self._locks, self._limit, self._most_unpriced = locks, limit, most_unpriced
        self._path = locks.file(f"{run}.account")

    def read(self) -> Account:
        """Return the account as it stands."""
        with self._account() as account:
            return account

    @contextlib.contextmanager
    def _account(self) -> Iterator[Account]:
        """It dies with the run, so it is written in place: replacing a file waits for the disk."""
        try:
            with self._locks.hold(self._path.name), open(self._path, "r+b", 0, opener=_creating) as file:
                account = Account.model_validate_json((old := file.read()) or "{}")
                yield account
                file.seek(0)
                file.write(account.model_dump_json().encode().ljust(len(old)))
        except OSError as error:
            raise HarnessError(f"Cannot write {self._path}: {error.strerror}.") from None

    def try_reserve(self, call: str, guess: float | None, *, may_cost: bool = True) -> bool:
        """Hold money for a call. Return False while calls under way may use up the rest.

        Raises `Refusal` when it may never be sent.
        """
        with self._account() as account:
            if account.lockouts >= MOST_LOCKOUTS:
                message = (
                    f"Stopped after {MOST_LOCKOUTS} auth or credits failures in a row. "
                    "Check the API key and the account's balance, then record again."
                )
                raise Refusal(Problem(kind="outage", message=message))
            if account.unkept:
                raise Refusal(Problem(kind="storage", message=account.unkept))
            if may_cost and guess is None and account.unbounded >= self._most_unpriced:
                message = (
                    f"Stopped at {account.unbounded:,} calls of unknown price, which no budget can bound. "
                    "What came back is kept: run again to go on, or raise --max-unpriced."
                )
                raise Refusal(Problem(kind="budget", message=message))
            spent = account.cost + account.guessed
            if spent >= self._limit:
                message = (
                    f"The budget of ${self._limit:g} is spent. What came back is kept: "
                    "run again to go on, or raise --budget."
                )
                raise Refusal(Problem(kind="budget", message=message))
            now = real_time()
            account.holds = {name: hold for name, hold in account.holds.items() if hold[1] > now}
            # A hold may be older than the first price that came back.
            held = sum(max(cost, account.dearest or 0.0) for cost, _ in account.holds.values())
            if spent + held >= self._limit:
                return False
            if guess is not None:
                # Until one priced call is back, the estimate is all we have, and it may be far too low.
                likely = 20 * guess if account.dearest is None else max(guess, account.dearest)
                account.holds[call] = (likely, now + _HOLD_SECONDS)
            return True

    def settle(
        self, name: str, call: Call | None, *, unkept: str | None = None, by_judge: bool = False
    ) -> None:
        """Release a call's hold, and add what it cost if it was sent. `unkept` stops the run."""
        with self._account() as account:
            account.holds.pop(name, None)
            account.unkept = account.unkept or unkept
            if call is None:
                return
            account.calls += 1
            account.cost += call.cost or 0.0
            account.unpriced += call.cost is None
            if by_judge:
                account.judge_calls += 1
                account.judge_cost += call.cost or 0.0
                account.judge_unpriced += call.cost is None
            if call.cost is None:
                guess = estimate(call.request.method, call.request.url, call.request.body)
                account.guessed += (guess or 0) if call.status == 200 else 0
                account.unbounded += guess is None
            if call.cost:
                account.dearest = max(call.cost, account.dearest or 0.0)
            if call.provider is not None and account.lockouts < MOST_LOCKOUTS:
                account.lockouts = account.lockouts + 1 if call.failure in ("auth", "credits") else 0


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o666)
