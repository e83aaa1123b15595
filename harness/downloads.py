"""The sources of a library's tokenizers and models. Only a cold cache asks, so no case owns a download."""

from functools import partial

from harness.host.clock import real_time
from harness.models import Request, Response
from harness.recording.control.refuser import Refuser
from harness.recording.ledger import Entry
from harness.recording.live import LiveCall
from harness.recording.scope import Scope
from harness.recording.serving import Miss
from harness.recording.source import Source
from harness.recording.sources.claims import Claim, Claims
from harness.recording.sources.record import mark_overrun
from harness.settings import SHARED
from harness.store import ask_again
from harness.store.folder import Found
from harness.store.lookup import unowned
from harness.store.takes import make_take
from harness.wire.cookies import without_cookies
from harness.wire.downloads import MOST_STORED_BYTES, is_download, names_model_file


def may_be_download(request: Request) -> bool:
    """Return whether `allow_downloads` lets a request go out unrecorded."""
    return names_model_file(request.method, request.url)


class ReplayDownloads:
    """A `Source` that serves downloads from the shared folder, and passes all else on."""

    def __init__(self, inner: Source) -> None:
        self._inner = inner

    def answer(self, scope: Scope, entry: Entry) -> Response | LiveCall | None:
        """Return a download's stored bytes, or the inner source's answer to another request."""
        download = _taken_out(scope, entry)
        if download is None:
            return self._inner.answer(scope, entry)
        found = next(unowned(download.store, download.asked), None)
        if found:
            return _served(scope, download, found)
        raise Miss(download, "has no recording", explain=True)


class RecordDownloads:
    """A `Source` that fetches each download once for the whole project, and passes all else on."""

    def __init__(self, inner: Source, claims: Claims, refuser: Refuser) -> None:
        self._inner, self._claims, self._refuser = inner, claims, refuser

    def answer(self, scope: Scope, entry: Entry) -> Response | LiveCall | None:
        """Return a download's stored bytes or its live call, or the inner source's answer."""
        download = _taken_out(scope, entry)
        if download is None:
            return self._inner.answer(scope, entry)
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
            signer = download.store.cassettes.signers.sent_in(download.asked.raw).signer
            found = download.store.change(download.key, download.request, lambda _: [take], signer=signer)
            scope.ledger.used.add((found.folder.path.name, found.name))


def _taken_out(scope: Scope, entry: Entry) -> Entry | None:
    """If a request is a download, take it out of the case's calls and return it as the shared folder's."""
    raw = entry.asked.raw
    if not may_be_download(raw):
        return None
    shared = entry.store.cassettes.store(SHARED)
    asked = shared.identify(raw)
    # A stored download serves as it did, whichever host it came from.
    if not (is_download(raw.method, raw.url) or any(unowned(shared, asked))):
        return None
    scope.ledger.withdraw(entry)
    return Entry(shared, asked)


def _served(scope: Scope, download: Entry, found: Found) -> Response:
    take = found.recording.takes[0]
    response = take.response()
    download.set_answer(found.name, found.key, take, response)
    scope.ledger.used.add((found.folder.path.name, found.name))
    return scope.mapping.for_the_app(download, take, response)
