"""The sources of a library's tokenizers and models. Only a cold cache asks, so no case owns a download."""

from functools import partial

from harness.host.clock import real_time
from harness.models import Request, Response
from harness.recording.control.refuser import Refuser
from harness.recording.ledger import Entry
from harness.recording.live import LiveCall
from harness.recording.scope import Scope
from harness.recording.serving import Miss
from harness.recording.sources.claims import Claim, Claims
from harness.recording.sources.record import mark_overrun
from harness.settings import SHARED
from harness.store import ask_again
from harness.store.cassettes import Cassettes
from harness.store.folder import RecordingFile
from harness.store.lookup import unowned
from harness.store.takes import make_take
from harness.wire.cookies import without_cookies
from harness.wire.downloads import MOST_STORED_BYTES, is_download, names_model_file


def may_be_download(request: Request) -> bool:
    """Return whether `allow_downloads` lets a request go out unrecorded."""
    return names_model_file(request.method, request.url)


class ReplayDownloads:
    """A `ProjectSource` that serves downloads from the shared folder."""

    def __init__(self, cassettes: Cassettes) -> None:
        self._shared = cassettes.store(SHARED)

    def entry_for(self, request: Request) -> Entry | None:
        """Return a download's entry, or None for any other request."""
        if not may_be_download(request):
            return None
        asked = self._shared.identify(request)
        # A stored download serves as it did, whichever host it came from.
        if is_download(request.method, request.url) or any(unowned(self._shared, asked)):
            return Entry(self._shared, asked, is_withdrawn=True)
        return None

    def answer(self, scope: Scope, download: Entry) -> Response | LiveCall:
        """Return a download's stored bytes."""
        found = next(unowned(download.store, download.asked), None)
        if found:
            return _served(scope, download, found)
        raise Miss(download, "has no recording", explain=True)


class RecordDownloads(ReplayDownloads):
    """A `ProjectSource` that fetches each download once for the whole project."""

    def __init__(self, claims: Claims, refuser: Refuser) -> None:
        super().__init__(claims.cassettes)
        self._claims, self._refuser = claims, refuser

    def answer(self, scope: Scope, download: Entry) -> Response | LiveCall:
        """Return a download's stored bytes, or its live call."""
        claims = self._claims
        claim = claims.hold(f"{download.key}-0-0")
        with claim.released_unless_permitted():
            found = next(unowned(download.store, download.asked), None)
            if found and not ask_again.is_due(take := found.recording.takes[0], claims.started):
                response = without_cookies(_served(scope, download, found))
                response.on_overrun = partial(mark_overrun, download, take, response)
                return response
            claims.require_a_sound_run(scope)
            claims.replayed.require_real_state(scope, download, is_effect=False)
            claims.reserve(claim, download)
        finish = partial(self._refuser.attempt, scope, self._finish, scope, download, claim)
        return LiveCall(finish, request=download.asked.raw, most_bytes=MOST_STORED_BYTES)

    def _finish(self, scope: Scope, download: Entry, claim: Claim, response: Response | None) -> None:
        """Keep the bytes as they came, since a tokenizer may hold any text and has a checksum."""
        with self._claims.settling(scope, claim):
            if response is None:
                return
            scrubber = download.store.cassettes.scrubber
            scrubber.read_environment()
            take, claim.call = make_take(
                download.request, response, scrubber, at=real_time(), key=download.key
            )
            take.ask_again = claim.call.failure is not None
            found = download.store.change(download.key, download.request, lambda _: [take])
            scope.ledger.used.add((found.folder.path.name, found.name))


def _served(scope: Scope, download: Entry, found: RecordingFile) -> Response:
    take = found.recording.takes[0]
    response = take.response()
    download.set_answer(found.name, found.key, take, response)
    scope.ledger.used.add((found.folder.path.name, found.name))
    return scope.mapping.for_the_app(download, take, response)
