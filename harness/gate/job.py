"""What the command asks of a pytest run, and what that run's workers tell its controller."""

import secrets
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import Field

from harness.capture.clock import real_time
from harness.store.format import Stored
from harness.suites.scorecard import MetricOptions


class Job(Stored):
    id: str
    started: float
    command: str = "pytest"
    receipt: str | None = None  # where the controller leaves it; None under plain pytest
    only: str | None = None  # a suite, a variant, or a marked test's folder
    case: str | None = None
    keyword: str | None = None
    shard: tuple[int, int] | None = None
    base: tuple[str, str] | None = None  # the ref as given, and its merge base
    merge: list[str] = Field(default_factory=list)  # receipts whose rows stand in for running anything
    stages: dict[str, bool] = Field(
        default_factory=dict
    )  # suites to see through their stage, and whether it is fresh
    live: bool = False
    budget: float | None = None
    max_calls: int | None = None
    proof: bool = False  # in reverse order, on another day
    full: bool = False  # keep all the evidence of every case
    faults: int | None = None  # the seed

    @classmethod
    def new(cls, **fields: Any) -> Self:
        now = real_time()
        moment = datetime.fromtimestamp(now, UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3]
        return cls(id=f"{moment}-{secrets.token_hex(3)}", started=now, **fields)

    @property
    def driven(self) -> bool:
        return self.receipt is not None

    def covers(self, name: str) -> bool:
        return self.only in (None, name, name.partition(".")[0])


class Declared(Stored):
    """A suite's variant, as collected."""

    name: str
    source: str
    metrics: dict[str, MetricOptions]
    cases: list[str]
    checks_replies: bool = False
    selected: list[str] = Field(default_factory=list)


class Manifest(Stored):
    suites: list[Declared] = Field(default_factory=list)
    tests: dict[str, str] = Field(default_factory=dict)  # every marked test, with its folder
    selected_tests: list[str] = Field(default_factory=list)
    files: list[str] = Field(default_factory=list)  # the test files that were collected
    skipped_files: list[str] = Field(default_factory=list)
