"""The `Recorder`, which every hook asks: whose request is this, and what is its answer?

A request is classified, rewritten and keyed, put to the sources, and entered in its owner's ledger.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from harness.capture.classify import Traffic
from harness.capture.clock import elapsed, real_time
from harness.capture.context import CaseContext, current, opened
from harness.capture.in_tool import note_request
from harness.capture.knocks import REFUSED, StartupProbes
from harness.capture.ledger import Entry, Ledger
from harness.capture.live import MOST_BODY_BYTES, TOO_LARGE, LiveCall
from harness.capture.model_servers import note_unnamed_server
from harness.capture.own_servers import steadied
from harness.capture.problem import Problem, Refusal
from harness.capture.refuser import Refuser
from harness.capture.restarts import Restarts
from harness.capture.sending import is_sending
from harness.capture.serving import NoRecording, deliver, refuse_overrun
from harness.capture.source import Source, Wait
from harness.capture.telemetry import may_be_telemetry
from harness.capture.threads import Threads
from harness.capture.waits import runner
from harness.capture.websocket import decline
from harness.models import Request, Response
from harness.providers.routes import is_model_url
from harness.settings import SHARED
from harness.store.cassettes import Cassettes
from harness.store.takes import make_take

S = TypeVar("S", bound=Source)

_POLL_SECONDS = 0.02
_MOST_WAIT_SECONDS = 900


class Recorder:
    """What the hooks of one process share. A `Session` builds it."""

    def __init__(
        self,
        cassettes: Cassettes,
        traffic: Traffic,
        source: Source,
        refuser: Refuser,
        probes: StartupProbes,
        restarts: Restarts,
        *,
        live: bool,
    ) -> None:
        self.cassettes, self.traffic, self.restarts = cassettes, traffic, restarts
        self._source, self._probes = source, probes
        self._own_sources: dict[CaseContext, Source] = {}
        self.live = live  # for the hooks: whether the source may send, so that the network must work
        self._skips_sleeps = cassettes.project.settings.skip_sleeps and not live
        self.refuse, self._attempt = refuser.refuse, refuser.attempt
        self.threads, self.forks, self.stopper = Threads(), refuser.forks, refuser.stopper
        self.shared = cassettes.store(SHARED)
        self.unhooked: dict[str, str] = {}  # by package: why a client is left to the socket guard
        # Each is entered for as long as a context is open.
        self.watchers: list[Callable[[CaseContext], contextlib.AbstractContextManager[None]]] = []
        self.warnings: list[str] = []  # of the whole run; they take no verdict away
        self.run_is_over = False
        self.unowned_sends = 0  # requests that were left alone, since no context was open
        self.unowned_model_calls = 0  # those of them on a model's route
        self.owner_of_model_calls: CaseContext | None = None  # while all other requests are left alone
        # Takes the refusals of requests that are sent while no case is running.
        self.strays = CaseContext("no case", self.shared, Ledger(most_kept=0), halts=False)

    @contextlib.contextmanager
    def owning(self, context: CaseContext) -> Iterator[None]:
        """Give `context` every request that this process sends."""
        threads = set(threading.enumerate())
        with opened(context), self._probes.watching(context, threads), contextlib.ExitStack() as watching:
            for watcher in self.watchers:
                watching.enter_context(watcher(context))
            try:
                yield
            finally:
                self._own_sources.pop(context, None)
                self.threads.note_new(context, threads)
                context.end_open_calls()
                for message in self.forks.messages():
                    context.ledger.note(Problem(kind="blocked", message=message))

    def wrap_source(self, context: CaseContext, wrapper: Callable[[Source], S]) -> S:
        """Put a source round those that answer one context until it is left, and return it."""
        source = self._own_sources[context] = wrapper(self._own_sources.get(context, self._source))
        return source

    def context(self) -> CaseContext | None:
        """Return the owner of what the calling thread sends. None: an unmarked test, which is left alone."""
        context = current()
        if context and context.store.cassettes is self.cassettes:  # or it is of a pytest run inside ours
            return context
        if self.threads.left_by():
            return self.strays
        return None

    def context_for(self, url: str) -> CaseContext | None:
        """Return the owner of a request. None also for our own sends, a passthrough and an own server."""
        note_request(url)
        if is_sending() or self.traffic.is_passed_through(url):
            return None
        if self.run_is_over and (is_model_url(url) or may_be_telemetry(url)):
            return self.strays  # an atexit handler's; other clean-up is none of our business
        context = self.context()
        if context is None and is_model_url(url):
            context = self.owner_of_model_calls
        if context is None:
            self.unowned_sends += 1
            self.unowned_model_calls += is_model_url(url)
        elif self.traffic.is_plainly_the_app(url):
            return None
        return context

    def answer(self, context: CaseContext, request: Request) -> Response | LiveCall:
        """Return a response to serve, or a live call to send and report on. Raises to refuse."""
        answer = self._attempt(context, self._begin, context, request)
        since = elapsed()
        while isinstance(answer, Entry):
            time.sleep(_POLL_SECONDS)
            answer = self._attempt(context, self._ask_again, context, answer, since)
        return answer

    async def answer_async(self, context: CaseContext, request: Request) -> Response | LiveCall:
        """Do as `answer` does, and let the event loop run while it waits."""
        answer = self._attempt(context, self._begin, context, request)
        since = elapsed()
        while isinstance(answer, Entry):
            import anyio

            await anyio.sleep(_POLL_SECONDS)
            answer = self._attempt(context, self._ask_again, context, answer, since)
        return answer

    def _begin(self, context: CaseContext, request: Request) -> Response | LiveCall | Entry:
        """Return a request's answer or, if it has to wait for one, its entry."""
        kind = self.traffic.classify(request)
        if kind == "blocked":
            return Response(None, ending="connect", error=REFUSED)
        if kind == "telemetry":
            return Response(200, {"content-type": "application/json"}, [b"{}"])
        if kind == "own server":
            note_unnamed_server(context, request)
            return LiveCall.unrecorded()
        if kind == "websocket":
            return decline(context, request)
        if kind == "let out":
            return LiveCall.unrecorded()
        if kind == "own model server":
            request = steadied(request)
        return self._ask(context, self._enter(context, request))

    def _enter(self, context: CaseContext, request: Request) -> Entry:
        """Rewrite and key a request, and give it its place in the ledger."""
        self.cassettes.scrubber.read_environment()  # a fixture or a `.env` file may have set a credential
        asked = context.mapping.identify(request, context.names)
        clean = asked.request
        if reason := self._why_unowned(context):
            raise Refusal(Problem(kind="blocked", message=f"{clean.method} {clean.url} {reason}"))
        if len(clean.body) > MOST_BODY_BYTES:
            raise Refusal(Problem(kind="limit", message=f"The request to {clean.url} {TOO_LARGE}."))
        entry = Entry(context.store, asked, context.sample, context.is_aside)
        entry.sender, entry.by_child = runner(), is_sending()
        context.ledger.add(entry)
        return entry

    def _ask(self, context: CaseContext, entry: Entry) -> Response | LiveCall | Entry:
        """Put an entry to the sources."""
        try:
            answer = self._own_sources.get(context, self._source).answer(context, entry)
            if answer is None:
                raise NoRecording(entry)
        except Wait:
            return entry
        except NoRecording as miss:
            return self._probes.refused(context, entry, miss)
        if isinstance(answer, LiveCall):
            context.add_live_call(answer)
            return answer
        return self._serve(context, entry, answer)

    def _ask_again(self, context: CaseContext, entry: Entry, since: float) -> Response | LiveCall | Entry:
        if elapsed() - since > _MOST_WAIT_SECONDS:
            message = f"Waited {_MOST_WAIT_SECONDS} s for another case that is sending {entry.request.url}."
            raise Refusal(Problem(kind="limit", message=message))
        return self._ask(context, entry)

    def _serve(self, context: CaseContext, entry: Entry, response: Response) -> Response:
        """Enter a source's response in the ledger, and return it as the app gets it."""
        on_overrun = response.on_overrun
        if not entry.is_withdrawn:
            if entry.take is None:  # it comes from no recording, and is counted and diagnosed all the same
                entry.take, _ = make_take(entry.request, response, self.cassettes.scrubber, at=real_time())
                response = entry.take.response()
            response = deliver(context, entry, response)
            if self._skips_sleeps:
                context.waits.note_reply(entry)
        if response.ending in ("abandoned", "cancelled"):
            on_overrun = on_overrun or partial(refuse_overrun, entry, response)
            response.on_overrun = partial(self._attempt, context, on_overrun)
        return response

    def _why_unowned(self, context: CaseContext) -> str | None:
        if self.forks.is_fork():
            return (
                "was sent from a forked process, whose calls cannot be counted. "
                "Send it from a thread, or start the process with the `spawn` method."
            )
        if self.run_is_over:
            return "was sent as the process was ending, where no case can own it, and was stopped."
        if context is self.strays:
            owner = self.threads.left_by()
            return f"was sent by a thread that {owner} left running. Join the thread before the case returns."
        return None
