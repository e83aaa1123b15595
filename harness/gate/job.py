"""What a command asks of a pytest run."""

import secrets
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import ConfigDict

from harness.decide.until_clear import Asking
from harness.host.clock import real_time
from harness.store.format import Stored


class Job(Stored):
    """One run's orders. Plain pytest has the defaults."""

    model_config = ConfigDict(ser_json_inf_nan="constants")  # --budget inf

    id: str
    started: float
    receipt: str | None = None  # where to leave it for the command; None under plain pytest
    command: int | None = None  # that command's process
    secrets_to: str | None = None  # where it listens for the run's secrets

    # Which cases run.
    only: str | None = None  # a suite, a variant, or a marked test's folder
    case: str | None = None
    keyword: str | None = None
    shard: tuple[int, int] | None = None

    # How they run.
    mode: Literal["replay", "live", "proof"] = "replay"  # a proof replays in reverse
    offline: bool = False  # a live run that sends nothing, and records only what traces answer
    moves_date: bool = False  # as a proof does at first
    stages: dict[str, bool] = {}  # suites to see through their stage, and whether it is fresh
    asking: dict[str, Asking] = {}  # of those stages
    settings: dict[str, Any] = {}  # in place of the project's
    full: bool = False  # keep all the evidence of every case
    is_proved: bool = False  # it is a proof or will have one, so each case notes what it sent
    first_run: str | None = None  # for a proof: the file with those notes
    faults: int | None = None  # the seed
    plan: Literal["missing", "fresh"] | None = None  # rehearse a rebuild that asks for these
    draft: str | None = None  # for `import`: the folder that names the tests to run as if they were marked
    fills_draft: bool = False  # vcrpy's cassettes answer, and their replies are stored in that folder

    # These two need the suites' own aggregates, which only the pytest process has.
    base: tuple[str, str] | None = None  # the ref as given, and its merge base
    merge: list[str] = []  # receipts whose results stand in for running anything
    fails_on_worse: bool = False  # than the base

    @classmethod
    def new(cls, **fields: Any) -> Self:
        """Return a job that starts now, with an id that sorts by time."""
        now = real_time()
        moment = datetime.fromtimestamp(now, UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3]
        return cls(id=f"{moment}-{secrets.token_hex(3)}", started=now, **fields)

    @property
    def live(self) -> bool:
        return self.mode == "live"

    @property
    def sends(self) -> bool:
        """Whether calls may really be sent. Only such a run can stand for a live one in a proof."""
        return self.live and not self.offline

    @property
    def driven(self) -> bool:
        """Whether a `harness` command started pytest."""
        return self.receipt is not None

    def covers(self, name: str) -> bool:
        """Return whether the job asks for this suite, variant or marked test's folder."""
        return self.only in (None, name, name.partition(".")[0])
