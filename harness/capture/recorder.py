"""The one decision that every hook defers to: replay this request, send it, or refuse it."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn, TypeVar
from urllib.parse import urlsplit

from harness.capture import writer
from harness.capture.clock import elapsed
from harness.capture.context import CaseContext, current, opened
from harness.capture.destinations import Addresses
from harness.capture.effects import READS
from harness.capture.first_run import FirstRun
from harness.capture.forks import Forks
from harness.capture.in_tool import note_request
from harness.capture.knocks import REFUSED, Knocks
from harness.capture.ledger import Entry, Ledger
from harness.capture.live import MOST_BODY_BYTES, TOO_LARGE, LiveCall
from harness.capture.off_loop import off_loop
from harness.capture.own_servers import OwnServers, address_of, steadied
from harness.capture.problem import Problem, Refusal
from harness.capture.record import Claims
from harness.capture.replay import miss, recorded_take, replay
from harness.capture.sending import is_sending
from harness.capture.stopping import Stopper
from harness.capture.telemetry import is_telemetry, may_be_telemetry
from harness.capture.threads import Threads
from harness.capture.waits import runner
from harness.capture.websocket import decline, is_websocket
from harness.errors import DamagedFile, HarnessError
from harness.models import Request, Response
from harness.providers.routes import is_model_url
from harness.settings import SHARED
from harness.store import ask_again
from harness.store.cassettes import Cassettes
from harness.store.cookies import cookies_in
from harness.store.downloads import MOST_STORED_BYTES, is_download, names_model_file
from harness.store.lookup import recordings_for, unowned

T = TypeVar("T")

_POLL_SECONDS = 0.02
_MOST_WAIT_SECONDS = 900


class Recorder:
    """One process's recorder. With `live`, it sends what has no recording."""

    def __init__(
        self,
        cassettes: Cassettes,
        *,
        live: bool,
        run: str,
        started: float,
        budget: float,
        command: int | None = None,
        controller: int | None = None,
    ) -> None:
        """`command` and `controller` are the processes that asked for the run and started this worker."""
        self.cassettes = cassettes
        self.live = live
        self.shared = cassettes.store(SHARED)
        self.passthrough = Addresses(cassettes.project.settings.passthrough)
        self.blocked = Addresses(cassettes.project.settings.block)
        self._model_servers = Addresses(cassettes.project.settings.model_servers)
        self.own_servers = OwnServers(controller)
        self.knocks = Knocks(self.own_servers)
        self.claims = Claims(cassettes, run=run, started=started, limit=budget, command=command)
        self.download_hosts: set[str] = set()  # those that a replay has been let out to
        self.threads, self.forks, self.stopper = Threads(), Forks(), Stopper()
        self.unhooked: dict[str, str] = {}  # by package: why a client is left to the socket guard
        # Each is entered for as long as a context is open.
        self.watchers: list[Callable[[CaseContext], contextlib.AbstractContextManager[None]]] = []
        self.warnings: list[str] = []  # of the whole run; they take no verdict away
        self.first_run: FirstRun | None = None  # in a proof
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
        with opened(context), self.knocks.watching(context, threads), contextlib.ExitStack() as watching:
            for watcher in self.watchers:
                watching.enter_context(watcher(context))
            try:
                yield
            finally:
                self.threads.note_new(context, threads)
                context.end_open_calls()
                for message in self.forks.messages():
                    context.ledger.note(Problem(kind="blocked", message=message))

    def context(self) -> CaseContext | None:
        """Return the owner of what the calling thread sends. None: an unmarked test, which is left alone."""
        context = current()
        if context and context.store.cassettes is self.cassettes:  # or it is of a pytest run inside ours
            return context
        return self.strays if self.threads.left_by() else None

    def context_for(self, url: str) -> CaseContext | None:
        """Return the owner of a request. None also for our own sends, a passthrough and an own server."""
        note_request(url)
        if is_sending() or (self.passthrough and self.passthrough.covers_url(url)):
            return None
        if self.run_is_over and (is_model_url(url) or may_be_telemetry(url)):
            return self.strays  # an atexit handler's; other clean-up is none of our business
        context = self.context()
        if context is None and is_model_url(url):
            context = self.owner_of_model_calls
        if context is None:
            self.unowned_sends += 1
            self.unowned_model_calls += is_model_url(url)
        elif self.own_servers.has(*address_of(url)):
            may_be_model = is_model_url(url) or self._model_servers.covers_url(url)
            if not may_be_model:
                return None
        return context

    def is_for_model_server(self, request: Request) -> bool:
        """Return whether a request to one of the run's own servers is recorded, as `model_servers` asks."""
        if not self._model_servers.covers_url(request.url):
            return False
        if is_model_url(request.url):
            return True
        # Its reads are a fixture's wait for it to start. With no port, the setting may cover the app too.
        return request.method not in READS and self._model_servers.names_port(*address_of(request.url))

    def answer(self, context: CaseContext, request: Request) -> Response | LiveCall:
        """Return a recorded response to serve, or a live call to send and report on. Raises to refuse."""
        entry = self._or_refuse(context, self._enter, request)
        if not isinstance(entry, Entry):
            return entry
        if not self.live:
            return self._or_refuse(context, self._replay, entry)
        deadline = elapsed() + _MOST_WAIT_SECONDS
        while (answer := self._or_refuse(context, self._try_record, entry, deadline)) is None:
            time.sleep(_POLL_SECONDS)
        return answer

    async def answer_async(self, context: CaseContext, request: Request) -> Response | LiveCall:
        """Do as `answer` does, and let the event loop run while it waits."""
        if not self.live:
            return self.answer(context, request)
        import anyio

        entry = self._or_refuse(context, self._enter, request)
        if not isinstance(entry, Entry):
            return entry
        deadline = elapsed() + _MOST_WAIT_SECONDS
        while (answer := self._or_refuse(context, self._try_record, entry, deadline)) is None:
            await anyio.sleep(_POLL_SECONDS)
        return answer

    @off_loop
    def refuse(self, context: CaseContext, problem: Problem, identity: str | None = None) -> NoReturn:
        """Enter the problem in the ledger, and only then raise."""
        if self.forks.is_fork():
            self.forks.tell_parent(problem.message)
            context.halts = False  # a pool would lose its worker, and wait for ever
        self.stopper.stop(context, problem.message, tries=context.ledger.note(problem, identity))

    @off_loop
    def _or_refuse(self, context: CaseContext, step: Callable[..., T], *arguments: Any) -> T:
        """Run a step. Whatever stops it goes through `refuse`, so that the app cannot swallow it."""
        try:
            return step(context, *arguments)
        except Refusal as refusal:
            problem, identity = refusal.problem, refusal.identity
        except DamagedFile as error:
            problem, identity = Problem(kind="damaged", message=str(error)), None
        except (HarnessError, OSError) as error:
            problem, identity = Problem(kind="storage", message=str(error)), None
        except Exception as error:
            message = f"harness itself failed on a call ({type(error).__name__}: {error}). Please report it."
            problem, identity = Problem(kind="error", message=self.cassettes.scrubber.text(message)), None
        return self.refuse(context, problem, identity)

    def _enter(self, context: CaseContext, raw: Request) -> Entry | Response | LiveCall:
        """Scrub and key the request, and enter it in the ledger. What is never recorded is answered here."""
        if self.blocked and self.blocked.covers_url(raw.url):
            return Response(None, ending="connect", error=REFUSED)
        if is_telemetry(raw):
            return Response(200, {"content-type": "application/json"}, [b"{}"])
        cassettes, address = self.cassettes, address_of(raw.url)
        is_own = self.own_servers.has(*address)
        if is_own and not self.is_for_model_server(raw):
            self._note_unnamed_server(context, raw)
            return _unrecorded()
        if is_websocket(raw):
            return decline(context, raw)
        if cassettes.project.settings.allow_downloads and names_model_file(raw.method, raw.url):
            self.download_hosts.add(address[0])
            return _unrecorded()
        if self.live or context.rehearse:  # a fixture or a `.env` file may have set a credential by now
            cassettes.scrubber.read_environment()
        raw = steadied(raw) if is_own else raw
        download = self._is_download(raw)
        asked = self.shared.identify(raw) if download else context.mapping.identify(raw, context.names)
        self._check_allowed(context, asked.request)
        if download:
            return Entry(self.shared, asked, is_download=True)
        entry = Entry(context.store, asked, context.sample, context.is_aside)
        entry.sender, entry.by_child = runner(), is_sending()
        context.ledger.add(entry)
        return entry

    def _is_download(self, raw: Request) -> bool:
        if is_download(raw.method, raw.url):
            return True
        # A stored download serves as it did, whichever host it came from.
        return names_model_file(raw.method, raw.url) and any(unowned(self.shared, self.shared.identify(raw)))

    def _note_cookies(self, head: Response) -> None:
        """The client may send them back while the body is still coming."""
        self.cassettes.scrubber.issued_cookies.update(cookies_in(head))

    def _note_unnamed_server(self, context: CaseContext, raw: Request) -> None:
        """Note a model's request to a server that runs as the app, so that the run can name the setting."""
        if raw.method == "POST" and is_model_url(raw.url):
            asked = context.mapping.identify(steadied(raw), context.names)
            is_recorded = any(recordings_for(context.store, asked, context.names))
            servers, address = context.ledger.unnamed_servers, urlsplit(raw.url).netloc.rpartition("@")[2]
            servers[address] = is_recorded or servers.get(address, False)

    def _check_allowed(self, context: CaseContext, request: Request) -> None:
        most_calls = self.cassettes.project.settings.max_calls
        if reason := self._why_unowned(context):
            raise Refusal(Problem(kind="blocked", message=f"{request.method} {request.url} {reason}"))
        if len(request.body) > MOST_BODY_BYTES:
            raise Refusal(Problem(kind="limit", message=f"The request to {request.url} {TOO_LARGE}."))
        if self.live and context.ledger.calls >= most_calls:
            message = f"Stopped at {most_calls:,} calls in one case. If that is no loop, raise --max-calls."
            raise Refusal(Problem(kind="limit", message=message))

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

    def _replay(self, context: CaseContext, entry: Entry) -> Response | LiveCall:
        recorded = (context.rehearse or recorded_take)(context, entry, self.shared)
        if recorded is None and self.cassettes.scrubber.read_environment():
            context.ledger.withdraw(entry)  # it may hold a credential that has only now been learned
            return self.answer(context, entry.asked.raw)
        if self.first_run and recorded:
            self.first_run.note(context, *recorded)
        elif self.first_run:
            recorded = self.first_run.stand_in(context, entry)
        if recorded is None and self.first_run and self.first_run.knows(context, entry):
            return self.knocks.refused(
                context, entry, miss(entry, "is sent on a second run, and was not on the first")
            )
        if recorded is None:
            return self.knocks.refused(context, entry, miss(entry, "has no recording", explain=True))
        response = replay(context, entry, *recorded)
        if self.cassettes.project.settings.skip_sleeps:
            context.waits.note_reply(entry)
        return self._watch_overrun(context, entry, response)

    def _try_record(self, context: CaseContext, entry: Entry, deadline: float) -> Response | LiveCall | None:
        """Return a good recorded response, or else a call for the hook to send.

        None means wait: for another case that is sending the same request, or for the budget.
        """
        url = entry.request.url
        if elapsed() > deadline:
            message = f"Waited {_MOST_WAIT_SECONDS} s for another case that is sending {url}."
            raise Refusal(Problem(kind="limit", message=message))
        entry.is_knock = self.knocks.is_one(context, entry)
        claim = self.claims.try_claim(context, entry)
        if claim is None:
            return None
        if isinstance(claim, Response):  # recorded already, so there is nothing to pay for
            return self._watch_overrun(context, entry, claim)

        def finish(response: Response | None) -> None:
            self._or_refuse(context, writer.finish, self.claims, entry, claim, response)

        def unkept(words: str) -> None:
            is_avoidable = words == TOO_LARGE and entry.asked.traffic == "effect"
            fix = " Fetch it beforehand, or use `passthrough`." if is_avoidable else ""
            self.refuse(context, Problem(kind="limit", message=f"The reply to {url} {words}.{fix}"))

        if entry.is_download:
            call = LiveCall(finish, request=entry.asked.raw, most_bytes=MOST_STORED_BYTES)
        else:
            call = LiveCall(
                finish,
                unkept,
                request=entry.asked.raw,
                drain=claim.old is not None and claim.old.ending == "abandoned",
                on_head=self._note_cookies,
            )
        self.knocks.sent(context, entry)
        context.add_live_call(call)
        return call

    def _watch_overrun(self, context: CaseContext, entry: Entry, response: Response) -> Response:
        if response.ending in ("abandoned", "cancelled"):
            response.on_overrun = partial(self._or_refuse, context, self._overrun, entry)
        return response

    def _overrun(self, _: CaseContext, entry: Entry) -> NoReturn:
        assert entry.take is not None
        did = "closed this stream" if entry.take.ending == "abandoned" else "gave up on this call"
        words = f"is recorded only in part: the app {did} then, and wants more of it now"
        if self.live:
            ask_again.mark(entry.store, entry.found_by, entry.request, entry.take, True)
            words += ". It is marked, so recording once more fetches it whole"
        raise miss(entry, words)


def _unrecorded() -> LiveCall:
    """Return a call that the hook sends, and of which nothing is kept."""
    return LiveCall(most_bytes=0)
