"""A call that goes out for real, and is on disk before the app sees its end."""

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

from harness.capture.clock import real_time
from harness.capture.ledger import Entry, Ledger
from harness.capture.problem import Problem
from harness.errors import HarnessError
from harness.models import Call, Ending, Response
from harness.store.format import Take
from harness.store.takes import failed, make_take

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from harness.capture.recorder import Recorder

MOST_BODY_BYTES = 100 * 2**20
TOO_LARGE = f"is larger than {MOST_BODY_BYTES // 2**20} MB, the most that a recording holds"
_MOST_WAIT_FOR_REPLY = 600.0  # seconds: the SDKs' own default timeout
_MOST_PAUSE = 10.0  # between two chunks

_sending = ContextVar("sending", default=False)
is_sending = _sending.get


@contextlib.contextmanager
def sending() -> Iterator[None]:
    """Marks our own use of the network, which the hooks and the socket guard then let by."""
    token = _sending.set(True)
    try:
        yield
    finally:
        _sending.reset(token)


class LiveCall:
    """A hook sends the request itself, and reports here: `begin`, each `chunk`, then `end` without fail."""

    def __init__(
        self,
        recorder: "Recorder",
        ledger: Ledger,
        entry: Entry,
        n: int,
        claim: "BaseFileLock",
        old: Take | None,
    ) -> None:
        self._recorder, self._ledger, self._entry, self._n, self._claim = recorder, ledger, entry, n, claim
        # An earlier case closed this stream early and another needs it whole: read on when the app closes it.
        self.drain = old is not None and old.ending == "abandoned"
        self._chunks: list[bytes] = []
        self._size = 0
        self._response = Response(None, {}, self._chunks)
        self._started = self._last_heard = time.monotonic()
        self._ending = threading.RLock()
        self._ended = False
        ledger.in_flight.add(self)

    @property
    def begun(self) -> bool:
        return self._response.status is not None

    def is_alive(self) -> bool:
        """It is still worth waiting for, once its case has returned."""
        return time.monotonic() - self._last_heard < (_MOST_PAUSE if self.begun else _MOST_WAIT_FOR_REPLY)

    def begin(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self._response.status, self._last_heard = status, time.monotonic()
        joined: dict[str, str] = {}
        for name, value in headers:
            name = name.lower()
            joined[name] = f"{joined[name]}, {value}" if name in joined else value
        self._response.headers = joined

    def chunk(self, data: bytes) -> None:
        """A piece of the body, decompressed."""
        self._last_heard = time.monotonic()
        self._size += len(data)
        if self._size > MOST_BODY_BYTES:
            self.discard()
            message = f"The reply to {self._entry.request.url} {TOO_LARGE}. Fetch it beforehand, or use `passthrough`."
            self._recorder.refuse(self._ledger, Problem(kind="limit", message=message))
        self._chunks.append(data)

    def end(self, ending: Ending = "complete", error: BaseException | None = None) -> None:
        """Write the take. Only the first `end` or `discard` counts."""
        with self._ending:
            if self._ended:
                return
            self._ended = True
            whole = self._response.headers.get("content-length") == str(self._size)
            self._response.ending = "complete" if ending == "abandoned" and whole else ending
            call = None
            try:
                self._recorder.cassettes.scrubber.read_environment()
                seconds = time.monotonic() - self._started
                take, call = make_take(
                    self._entry.request,
                    self._response,
                    self._recorder.cassettes.scrubber,
                    at=real_time(),
                    seconds=seconds,
                    error=error,
                )
                self._save(take, call)
            except (HarnessError, OSError) as failure:
                self._recorder.refuse(self._ledger, Problem(kind="storage", message=str(failure)))
            finally:
                self._release(call)

    def discard(self) -> None:
        """Write nothing: the call was stopped by us or by Ctrl-C, which says nothing of the provider."""
        with self._ending:
            if not self._ended:
                self._ended = True
                self._release(None)

    def _save(self, take: Take, call: Call) -> None:
        entry, ledger = self._entry, self._ledger
        if take.token:
            # Apps cache tokens, so which case asks is an accident: the exchange belongs to no row.
            store = self._recorder.shared
            name = store.change(entry.key, entry.request, lambda old: [t for t in old if t.token] or [take])
        else:
            store, take.sample, take.n = entry.store, entry.sample, self._n
            # Until the case ends we cannot know that a failure was made good, so a killed run asks again.
            take.ask_again = call.failure is not None
            name = store.change(entry.key, entry.request, lambda old: self._among(old, take, failed(call)))
            entry.name, entry.take, entry.response, entry.live = (
                name,
                take,
                take.response(),
                True,
            )
        ledger.used.add((store.suite, name))

    def _among(self, old: list[Take], take: Take, take_failed: bool) -> list[Take]:
        takes = [take]
        # Another case's mark stands: that case may not retry as this one did.
        own = {
            e.take.n
            for e in self._ledger.answered(take.sample)
            if e.live and e.take and e.key == self._entry.key
        }
        for other in old:
            if other.sample != take.sample:
                takes.append(other)
            elif other.n < take.n:
                mended = other.n in own and not take_failed
                takes.append(other.model_copy(update={"ask_again": False}) if mended else other)
            elif other.n > take.n and not self._recorder.is_stale(other):
                takes.append(other)
        return takes

    def _release(self, call: Call | None) -> None:
        try:
            self._recorder.budget.settle(self._claim.lock_file, call)
        except HarnessError as failure:
            self._ledger.note(Problem(kind="storage", message=str(failure)))
        finally:
            self._claim.release()
            self._ledger.in_flight.discard(self)
