"""The `Scope`: a stretch of code that owns every request which the process sends while it is open.

A process runs one case at a time, so every thread and task belongs to the scope that is current.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from harness.data import writable
from harness.diagnose.parse_log import ParseLog
from harness.errors import CallRefused, Halt
from harness.findings.check import Check
from harness.host.sending import is_sending
from harness.models import Finding
from harness.recording.effects import Effects
from harness.recording.ledger import Ledger
from harness.recording.live import LiveCall
from harness.recording.mapping import ScopeRewrites
from harness.recording.problem import Problem
from harness.recording.waits import Waits
from harness.rewrite.protocol import RewriteFactory
from harness.store.cassettes import Store
from harness.store.lookup import Owner

_LONGEST_MESSAGE = 4000
_aside: ContextVar["Scope | None"] = ContextVar("aside", default=None)


@dataclass
class Notes:
    """What a suite tells of one sample, through `harness.stage` and `harness.align`."""

    kept: dict[str, list[str]] = field(default_factory=dict)  # by stage
    dropped: dict[str, dict[str, str]] = field(default_factory=dict)  # the reason, by stage and then item
    findings: list[Finding] = field(default_factory=list)


@dataclass
class ScopeResult:
    """What a scope came to."""

    raised: bool  # the code that ran in it ended with an exception, or may have
    intended: Collection[str]  # the causes of failure that it set out to meet
    problems: list[Problem] = field(default_factory=list)  # the ledger's, fit to be shown
    outages: list[Problem] = field(default_factory=list)  # calls that went unanswered while recording
    warnings: list[str] = field(default_factory=list)
    used: list[tuple[str, str]] = field(default_factory=list)  # the suite and file of each recording
    effects_ran_again: bool = False


ClosingStep = Callable[["Scope", ScopeResult], None]


@dataclass(eq=False)
class Scope:
    """A case, a marked test, a block or a command or, with no `ledger.case`, an import or a wide fixture."""

    label: str  # what messages call it
    store: Store
    ledger: Ledger = field(default_factory=Ledger)
    owner: Owner = field(default_factory=lambda: Owner.of(""))
    effects: Effects = field(default_factory=lambda: Effects(""))
    halts: bool = True  # False where pytest cannot carry a BaseException: imports and wide fixtures
    closing_steps: Sequence["ClosingStep"] = ()
    rewrites: Sequence[RewriteFactory] = ()  # besides those for paths, ids and secrets
    checks: Sequence[Check] = ()
    is_of_a_suite: bool = False  # so that advice can name an option of `harness.suite`
    sample: int = 0
    metric: str | None = None  # the name of the one that is running
    notes: Notes | None = None  # set while a sample or a marked test runs
    parses: ParseLog | None = None  # set while a suite's function or a metric runs
    in_user_code: bool = False
    waits: Waits = field(default_factory=Waits)
    at_close: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    at_rest: list[Callable[[], None]] = field(default_factory=list)  # run once, when the app has returned
    _live_calls: set[LiveCall] = field(default_factory=set)
    _asides: list[None] = field(default_factory=list)  # one for each that is open, on any thread
    mapping: ScopeRewrites = field(init=False)

    def __post_init__(self) -> None:
        self.mapping = ScopeRewrites(self.store, self.rewrites)

    @contextlib.contextmanager
    def setting_aside(self) -> Iterator[None]:
        """Take what this thread or task sends, and any child process meanwhile, for none of the app's."""
        token = _aside.set(self)
        self._asides.append(None)
        try:
            yield
        finally:
            self._asides.pop()
            _aside.reset(token)

    @property
    def is_aside(self) -> bool:
        """Whether the request that is being sent is a metric's, or one that the suite has set aside."""
        return self.metric is not None or _aside.get() is self or bool(self._asides and is_sending())

    @property
    def in_flight(self) -> list[LiveCall]:
        """The live calls that have not ended."""
        return [call for call in self._live_calls.copy() if not call.is_over]

    def add_live_call(self, call: LiveCall) -> None:
        """Track a call that is about to be sent, and let go of those that are over."""
        self._live_calls -= {over for over in self._live_calls.copy() if over.is_over}
        self._live_calls.add(call)

    def is_waiting_on_provider(self) -> bool:
        """Return whether a live call may yet be answered."""
        return any(call.is_alive() for call in self.in_flight)

    def discard_open_calls(self) -> None:
        """Drop the live calls that have not ended, as on Ctrl-C."""
        for call in self.in_flight:
            call.discard()

    def end_open_calls(self) -> None:
        """Record the live calls that the app left open, as far as they got."""
        for call in self.in_flight:
            with contextlib.suppress(CallRefused, Halt):  # a failed write is in the ledger already
                call.end("abandoned" if call.begun else "cancelled")
        while self.at_rest:
            self.at_rest.pop()()

    def close(self, *, raised: bool = True, intended: Collection[str] = ()) -> ScopeResult:
        """Return its result, once nothing runs in it any more. When recording, this also marks outages."""
        result = ScopeResult(raised, intended)
        for step in self.closing_steps:
            step(self, result)
        for problem in self.ledger.problems:
            result.problems.append(problem.model_copy(update={"message": self.shown(problem.message)}))
        result.used, result.effects_ran_again = sorted(self.ledger.used), self.effects.ran_again
        return result

    def shown(self, message: str) -> str:
        """Return a message without secrets, and short enough for a report."""
        return writable(self.store.cassettes.scrubber.printed(message))[:_LONGEST_MESSAGE]


_open: list[Scope] = []  # a wide fixture's lies over that of the case that first asks for it


@contextlib.contextmanager
def opened(scope: Scope) -> Iterator[None]:
    """Make `scope` the current one."""
    _open.append(scope)
    with scope.at_close:
        try:
            yield
        finally:
            _open.remove(scope)


def current() -> Scope | None:
    """Return the scope that is open now, if any."""
    innermost = _open[-1:]  # another thread may close it between a test and an index
    return innermost[0] if innermost else None


def current_case() -> Scope | None:
    """Return the scope of the running sample or marked test, also from inside a wide fixture."""
    return next((scope for scope in _open[::-1] if scope.notes), None)
