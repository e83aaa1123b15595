"""The steps that all sources share: offering a take, entering the answer in the ledger, and refusing."""

from typing import NoReturn

from harness.models import Response
from harness.recording.ledger import Entry
from harness.recording.problem import Problem, Refusal
from harness.recording.scope import Scope
from harness.recording.traffic.own_servers import address_of
from harness.store.folder import RecordingFile
from harness.store.format import StoredRequest, Take


def offer(scope: Scope, entry: Entry, found: RecordingFile, take: Take) -> Response:
    """Return a take's response, with this run's paths and ids, and note on the entry where it came from.

    A source that wraps the caller may yet put another response in its place.
    """
    scope.mapping.bind(entry, found, take)
    response = scope.mapping.present(entry, take)
    scope.ledger.used.add((found.folder.path.name, found.name))
    entry.set_answer(found.name, found.key, take, response)
    following = found.recording.take(entry.sample, entry.n + 1)
    if following and not take.token:  # a token's further takes are for other credentials
        # That another case asks twice says nothing of this one's next sleep.
        asker = following.asked_again_by or found.recording.case
        entry.invites_retry = found.recording.private or asker in (None, scope.owner.case)
    return response


def deliver(scope: Scope, entry: Entry, response: Response) -> Response:
    """Enter the answer that the sources have settled on, and return it with what the app may know."""
    take = entry.take
    assert take is not None
    if take.token:
        scope.ledger.withdraw(entry)  # apps keep their tokens, so which case asks is an accident
        return scope.mapping.for_the_app(entry, take, response)
    if entry.is_effect(take) and not entry.repeat:
        effects, request = scope.effects, entry.request
        effects.replayed(entry.key, request.method, take)
        if effects.is_shared:
            effects.replayed_at.setdefault(address_of(request.url)[0], f"{request.method} {request.url}")
            if take.status is None or take.status >= 500:
                effects.replayed_failures[request.url] = None
    if response is not entry.response:
        entry.set_answer(entry.name, entry.found_by, take, response)
    entry.compact()
    return scope.mapping.for_the_app(entry, take, response)


class Miss(Refusal):
    """The refusal of a request that no take will do for. `words` follow its method and URL."""

    def __init__(self, entry: Entry, words: str, *, explain: bool = False) -> None:
        """With `explain`, the request is later set against the nearest recording."""
        request = entry.request
        message = f"{request.method} {request.url} {words}."
        if entry.metric is not None:
            message += f" The metric {entry.metric} sent it."
        problem = Problem(
            kind="miss",
            message=message,
            request=StoredRequest.of(request) if explain else None,
            folder=entry.store.suite,
            metric=entry.metric,
        )
        super().__init__(problem, identity=f"{entry.key} {entry.sample} {entry.metric}")


class NoRecording(Miss):
    """The refusal of a request that was never recorded at all."""

    def __init__(self, entry: Entry, words: str | None = None) -> None:
        super().__init__(entry, words or "has no recording", explain=words is None)


def refuse_overrun(entry: Entry, response: Response, remedy: str = "") -> NoReturn:
    """Refuse an app that reads on past the place where it stopped when the reply was recorded."""
    did = "closed this stream" if response.ending == "abandoned" else "gave up on this call"
    raise Miss(entry, f"is recorded only in part: the app {did} then, and wants more of it now{remedy}")
