"""The sources of a library's tokenizers and models. Only a cold cache asks, so no case owns a download."""

from functools import partial

from harness.capture.claims import Claim, Claims
from harness.capture.clock import real_time
from harness.capture.context import CaseContext
from harness.capture.ledger import Entry
from harness.capture.live import LiveCall
from harness.capture.record import mark_overrun
from harness.capture.refuser import Refuser
from harness.capture.serving import Miss
from harness.capture.source import Source
from harness.models import Request, Response
from harness.settings import SHARED
from harness.store import ask_again
from harness.store.cookies import without_cookies
from harness.store.downloads import MOST_STORED_BYTES, is_download, names_model_file
from harness.store.folder import Found
from harness.store.lookup import unowned
from harness.store.takes import make_take


def may_be_download(request: Request) -> bool:
    """Return whether `allow_downloads` lets a request go out unrecorded."""
    return names_model_file(request.method, request.url)


class ReplayDownloads:
    """A `Source` that serves downloads from the shared folder, and passes all else on."""

    def __init__(self, inner: Source) -> None:
        self._inner = inner

    def answer(self, context: CaseContext, entry: Entry) -> Response | LiveCall | None:
        """Return a download's stored bytes, or the inner source's answer to another request."""
        download = _taken_out(context, entry)
        if download is None:
            return self._inner.answer(context, entry)
        found = next(unowned(download.store, download.asked), None)
        if found:
            return _served(context, download, found)
        raise Miss(download, "has no recording", explain=True)


class RecordDownloads:
    """A `Source` that fetches each download once for the whole project, and passes all else on."""

    def __init__(self, inner: Source, claims: Claims, refuser: Refuser) -> None:
        self._inner, self._claims, self._refuser = inner, claims, refuser

    def answer(self, context: CaseContext, entry: Entry) -> Response | LiveCall | None:
        """Return a download's stored bytes or its live call, or the inner source's answer."""
        download = _taken_out(context, entry)
        if download is None:
            return self._inner.answer(context, entry)
        claims = self._claims
        claim = claims.hold(f"{download.key}-0-0")
        with claim.released_unless_permitted():
            found = next(unowned(download.store, download.asked), None)
            if found and not ask_again.is_due(take := found.recording.takes[0], claims.started):
                response = without_cookies(_served(context, download, found))
                response.on_overrun = partial(mark_overrun, download, take, response)
                return response
            claims.require_a_sound_run(context)
            claims.replayed.require_real_state(context, download, is_effect=False)
            claims.reserve(claim, download)
        finish = partial(self._refuser.attempt, context, self._finish, context, download, claim)
        return LiveCall(finish, request=download.asked.raw, most_bytes=MOST_STORED_BYTES)

    def _finish(self, context: CaseContext, download: Entry, claim: Claim, response: Response | None) -> None:
        """Keep the bytes as they came, since a tokenizer may hold any text and has a checksum."""
        with self._claims.settling(context, claim):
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
            context.ledger.used.add((found.folder.path.name, found.name))


def _taken_out(context: CaseContext, entry: Entry) -> Entry | None:
    """If a request is a download, take it out of the case's calls and return it as the shared folder's."""
    raw = entry.asked.raw
    if not may_be_download(raw):
        return None
    shared = entry.store.cassettes.store(SHARED)
    asked = shared.identify(raw)
    # A stored download serves as it did, whichever host it came from.
    if not (is_download(raw.method, raw.url) or any(unowned(shared, asked))):
        return None
    context.ledger.withdraw(entry)
    return Entry(shared, asked)


def _served(context: CaseContext, download: Entry, found: Found) -> Response:
    take = found.recording.takes[0]
    response = take.response()
    download.set_answer(found.name, found.key, take, response)
    context.ledger.used.add((found.folder.path.name, found.name))
    return context.mapping.for_the_app(download, take, response)
