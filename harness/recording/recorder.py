"""The `Recorder`, which every hook asks: whose request is this, and what is its answer?

A request is classified, rewritten and keyed, put to the sources, and entered in its owner's ledger.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from harness.host.clock import elapsed, real_time
from harness.host.in_tool import note_request
from harness.host.sending import is_sending
from harness.models import Request, Response
from harness.providers.routes import is_model_url
from harness.recording.control.refuser import Refuser
from harness.recording.control.threads import Threads
from harness.recording.ledger import Entry, Ledger
from harness.recording.live import MOST_BODY_BYTES, TOO_LARGE, LiveCall
from harness.recording.problem import Problem, Refusal
from harness.recording.restarts import Restarts
from harness.recording.scope import Scope, current, opened
from harness.recording.serving import NoRecording, deliver, refuse_overrun
from harness.recording.source import ProjectSource, Source, Wait
from harness.recording.traffic.classify import Classifier
from harness.recording.traffic.own_servers import steadied
from harness.recording.traffic.telemetry import may_be_telemetry
from harness.recording.unrecorded.model_servers import note_unnamed_server
from harness.recording.unrecorded.startup_probes import REFUSED, StartupProbes
from harness.recording.unrecorded.websocket import decline
from harness.recording.waits import runner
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
        traffic: Classifier,
        source: Source,
        project_source: ProjectSource,
        refuser: Refuser,
        probes: StartupProbes,
        restarts: Restarts,
        *,
        live: bool,
    ) -> None:
        self.cassettes, self.traffic, self.restarts = cassettes, traffic, restarts
        self._source, self._project_source, self._probes = source, project_source, probes
        self._own_sources: dict[Scope, Source] = {}
        self.live = live  # for the hooks: whether the source may send, so that the network must work
        self._skips_sleeps = cassettes.project.settings.skip_sleeps and not live
        self.refuse, self._attempt = refuser.refuse, refuser.attempt
        self.threads, self.forks, self.stopper = Threads(), refuser.forks, refuser.stopper
        self.shared = cassettes.store(SHARED)
        self.unhooked: dict[str, str] = {}  # by package: why a client is left to the socket guard
        # Each is entered for as long as a scope is open.
        self.watchers: list[Callable[[Scope], contextlib.AbstractContextManager[None]]] = []
        self.warnings: list[str] = []  # of the whole run; they take no verdict away
        self.run_is_over = False
        self.unowned_sends = 0  # requests that were left alone, since no scope was open
        self.unowned_model_calls = 0  # those of them on a model's route
        self.owner_of_model_calls: Scope | None = None  # while all other requests are left alone
        # Takes the refusals of requests that are sent while no case is running.
        self.strays = Scope("no case", self.shared, Ledger(most_kept=0), halts=False)

    @contextlib.contextmanager
    def owning(self, scope: Scope) -> Iterator[None]:
        """Give `scope` every request that this process sends."""
        threads = set(threading.enumerate())
        with opened(scope), self._probes.watching(scope, threads), contextlib.ExitStack() as watching:
            for watcher in self.watchers:
                watching.enter_context(watcher(scope))
            try:
                yield
            finally:
                self._own_sources.pop(scope, None)
                self.threads.note_new(scope, threads)
                scope.end_open_calls()
                for message in self.forks.messages():
                    scope.ledger.note(Problem(kind="blocked", message=message))

    def wrap_source(self, scope: Scope, wrapper: Callable[[Source], S]) -> S:
        """Put a source round those that answer one scope until it is left, and return it."""
        source = self._own_sources[scope] = wrapper(self._own_sources.get(scope, self._source))
        return source

    def scope(self) -> Scope | None:
        """Return the owner of what the calling thread sends. None: an unmarked test, which is left alone."""
        scope = current()
        if scope and scope.store.cassettes is self.cassettes:  # or it is of a pytest run inside ours
            return scope
        if self.threads.left_by():
            return self.strays
        return None

    def scope_for(self, url: str) -> Scope | None:
        """Return the owner of a request. None also for our own sends, a passthrough and an own server."""
        note_request(url)
        if is_sending() or self.traffic.is_passed_through(url):
            return None
        if self.run_is_over and (is_model_url(url) or may_be_telemetry(url)):
            return self.strays  # an atexit handler's; other clean-up is none of our business
        scope = self.scope()
        if scope is None and is_model_url(url):
            scope = self.owner_of_model_calls
        if scope is None:
            self.unowned_sends += 1
            self.unowned_model_calls += is_model_url(url)
        elif self.traffic.is_plainly_the_app(url):
            return None
        return scope

    def answer(self, scope: Scope, request: Request) -> Response | LiveCall:
        """Return a response to serve, or a live call to send and report on. Raises to refuse."""
        answer = self._attempt(scope, self._begin, scope, request)
        since = elapsed()
        while isinstance(answer, Entry):
            time.sleep(_POLL_SECONDS)
            answer = self._attempt(scope, self._ask_again, scope, answer, since)
        return answer

    async def answer_async(self, scope: Scope, request: Request) -> Response | LiveCall:
        """Do as `answer` does, and let the event loop run while it waits."""
        answer = self._attempt(scope, self._begin, scope, request)
        since = elapsed()
        while isinstance(answer, Entry):
            import anyio

            await anyio.sleep(_POLL_SECONDS)
            answer = self._attempt(scope, self._ask_again, scope, answer, since)
        return answer

    def _begin(self, scope: Scope, request: Request) -> Response | LiveCall | Entry:
        """Return a request's answer or, if it has to wait for one, its entry."""
        kind = self.traffic.classify(request)
        if kind == "blocked":
            return Response(None, ending="connect", error=REFUSED)
        if kind == "telemetry":
            return Response(200, {"content-type": "application/json"}, [b"{}"])
        if kind == "own server":
            note_unnamed_server(scope, request)
            return LiveCall.unrecorded()
        if kind == "websocket":
            return decline(scope, request)
        if kind == "let out":
            return LiveCall.unrecorded()
        if kind == "own model server":
            request = steadied(request)
        return self._ask(scope, self._enter(scope, request))

    def _enter(self, scope: Scope, request: Request) -> Entry:
        """Rewrite and key a request, and give it its place in the ledger."""
        self.cassettes.scrubber.read_environment()  # a fixture or a `.env` file may have set a credential
        entry = self._project_source.entry_for(request)
        if entry:
            self._require_allowed(scope, entry.request)
            return entry
        asked = scope.mapping.identify(request, scope.owner)
        self._require_allowed(scope, asked.request)
        entry = Entry(scope.store, asked, scope.sample, scope.is_aside, scope.metric)
        entry.sender, entry.by_child = runner(), is_sending()
        scope.ledger.add(entry)
        return entry

    def _ask(self, scope: Scope, entry: Entry) -> Response | LiveCall | Entry:
        """Put an entry to the sources."""
        source = self._own_sources.get(scope, self._source)
        if entry.is_withdrawn:
            source = self._project_source
        try:
            answer = source.answer(scope, entry)
            if answer is None:
                raise NoRecording(entry)
        except Wait:
            return entry
        except NoRecording as miss:
            return self._probes.refused(scope, entry, miss)
        if isinstance(answer, LiveCall):
            scope.add_live_call(answer)
            return answer
        return self._serve(scope, entry, answer)

    def _ask_again(self, scope: Scope, entry: Entry, since: float) -> Response | LiveCall | Entry:
        if elapsed() - since > _MOST_WAIT_SECONDS:
            message = f"Waited {_MOST_WAIT_SECONDS} s for another case that is sending {entry.request.url}."
            raise Refusal(Problem(kind="limit", message=message))
        return self._ask(scope, entry)

    def _serve(self, scope: Scope, entry: Entry, response: Response) -> Response:
        """Enter a source's response in the ledger, and return it as the app gets it."""
        on_overrun = response.on_overrun
        if not entry.is_withdrawn:
            if entry.take is None:  # it comes from no recording, and is counted and diagnosed all the same
                entry.take, _ = make_take(entry.request, response, self.cassettes.scrubber, at=real_time())
                response = entry.take.response()
            response = deliver(scope, entry, response)
            if self._skips_sleeps:
                scope.waits.note_reply(entry)
        if response.ending in ("abandoned", "cancelled"):
            on_overrun = on_overrun or partial(refuse_overrun, entry, response)
            response.on_overrun = partial(self._attempt, scope, on_overrun)
        return response

    def _require_allowed(self, scope: Scope, request: Request) -> None:
        if reason := self._why_unowned(scope):
            raise Refusal(Problem(kind="blocked", message=f"{request.method} {request.url} {reason}"))
        if len(request.body) > MOST_BODY_BYTES:
            raise Refusal(Problem(kind="limit", message=f"The request to {request.url} {TOO_LARGE}."))

    def _why_unowned(self, scope: Scope) -> str | None:
        if self.forks.is_fork():
            return (
                "was sent from a forked process, whose calls cannot be counted. "
                "Send it from a thread, or start the process with the `spawn` method."
            )
        if self.run_is_over:
            return "was sent as the process was ending, where no case can own it, and was stopped."
        if scope is self.strays:
            owner = self.threads.left_by()
            return f"was sent by a thread that {owner} left running. Join the thread before the case returns."
        return None
