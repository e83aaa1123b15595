"""The source of a move: it answers from vcrpy's open cassette, and stores the reply as its asker's own."""

import copy
import threading
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from harness.baselines.call_counts import count_file
from harness.host.clock import real_time
from harness.imports.vcr_import import time_of
from harness.models import Request, Response
from harness.moving.cassette import OpenCassette
from harness.moving.open_cassettes import OpenCassettes
from harness.recording.ledger import Entry
from harness.recording.live import LiveCall
from harness.recording.scope import Scope
from harness.recording.serving import offer
from harness.recording.source import Source
from harness.recording.sources import writer
from harness.recording.traffic.destinations import is_loopback
from harness.recording.traffic.own_servers import address_of, is_closed
from harness.recording.unrecorded.startup_probes import REFUSED
from harness.rewrite.paths import names_temp
from harness.rewrite.secrets.credentials import note_variables
from harness.settings import SHARED
from harness.store.cassettes import Cassettes
from harness.store.folder import RecordingFile
from harness.store.format import Take
from harness.store.key import private_key
from harness.store.takes import make_take
from harness.wire.downloads import is_download


@dataclass
class Kept:
    """What has been stored for one test, import or wide fixture."""

    calls: int = 0
    is_filtered: bool = False  # with a part of a request that the project keeps out of its cassettes
    takes: Counter[str] = field(default_factory=Counter)  # by key
    unmatched: set[str] = field(default_factory=set)  # the keys of its requests that vcrpy would not answer
    closed_ports: list[RecordingFile] = field(default_factory=list)  # one for each refused connection


class FromCassettes:
    """A `Source` that asks the innermost open cassette, and then the recordings that were there."""

    def __init__(self, inner: Source, cassettes: OpenCassettes, sound: Collection[str]) -> None:
        """`sound` has the tests that the audit found not stale. It saw requests as vcrpy spells them."""
        self._inner, self._cassettes, self._sound = inner, cassettes, sound
        self._askers: dict[tuple[str, str], set[str]] = defaultdict(set)  # by folder and key
        self._model_calls: dict[tuple[str, str], Entry] = {}  # likewise: those that any test could share
        self.hidden_headers: set[str] = set()  # see `Played`
        self._kept: WeakKeyDictionary[Scope, Kept] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def kept_for(self, scope: Scope) -> Kept:
        """Return what is stored for a scope by now."""
        return self._kept.setdefault(scope, Kept())

    def answer(self, scope: Scope, entry: Entry) -> Response | LiveCall | None:
        """Return the cassette's reply, as a replay will give it."""
        sent, cassettes = entry.asked.raw, entry.store.cassettes
        self._askers[entry.store.suite, entry.key].add(scope.owner.case)
        cassette = self._cassettes.innermost()
        played = cassette.play(sent) if cassette else None
        note_variables(cassettes.project.cassettes, cassettes.signers.sent_in(sent).variables)
        if cassette and played:
            stored, reply = entry, cassette.interactions[played.index].response
            if played.is_stale and scope.label not in self._sound:
                # So that the test will miss, and the miss show the edit.
                stored = _entry_for(scope, cassette.stored_request(played.index))
            elif played.is_filtered:
                self.kept_for(scope).is_filtered = True
            self.hidden_headers |= played.hidden_headers
            return offer(scope, entry, *self._keep(scope, stored, reply, time_of(reply)))
        if not entry.asked.masked:
            self.kept_for(scope).unmatched.add(entry.key)
        if scope.ledger.case is None or not _meets_closed_port(sent, cassette):
            return self._inner.answer(scope, entry)
        # vcrpy keeps nothing of a call that got no reply, and lets it fail anew in each run.
        refusal = Response(None, ending="connect", error=REFUSED)
        found, take = self._keep(scope, entry, refusal, real_time())
        if take.ending == "connect":
            self.kept_for(scope).closed_ports.append(found)
        return offer(scope, entry, found, take)

    def forget(self, scope: Scope) -> None:
        """Take back what an earlier import gave a test, or it would get a mix of old and new replies."""
        own_count = count_file(scope.store.folders[0].path, scope.owner.case)
        is_alone = list(own_count.parent.iterdir()) == [own_count]
        for found in list(scope.store):
            if found.recording.case != scope.owner.case:
                continue
            if found.recording.private or is_alone:
                found.folder.file(found.name).unlink()
            else:  # another test may have come to use it. A test's own recording outranks one of no case
                disowned = found.recording.model_copy(update={"case": None})
                found.folder.write(found.name, disowned, found.request())

    def share_what_is_uncontested(self) -> None:
        """Keep a model call that only one test makes as `record` would, so that it outlives the test's id."""
        for place, entry in self._model_calls.items():
            case, *others = self._askers[place]
            found = entry.store.find(private_key(entry.key, case))
            if found and not others and not entry.store.find(entry.key):
                signer = entry.store.cassettes.signers.sent_in(entry.asked.raw).signer
                recording = found.recording.model_copy(update={"private": False, "signer": signer})
                found.folder.write(found.folder.name_for(entry.key), recording, found.request())
                found.folder.file(found.name).unlink()

    def drop_closed_ports(self, scope: Scope) -> None:
        """Take back the refused connections of a test that has failed, and so did not expect them."""
        kept = self.kept_for(scope)
        while kept.closed_ports:
            found = kept.closed_ports.pop()
            found.folder.file(found.name).unlink(missing_ok=True)
            kept.calls -= 1

    def keep_unplayed(self, scope: Scope, cassette: OpenCassette, index: int) -> None:
        """Store a call that the test made when its cassette was recorded, and has not made now."""
        entry, kept = _entry_for(scope, cassette.stored_request(index)), self.kept_for(scope)
        if entry.key in kept.unmatched:  # the project's matcher has seen an edit that the key would not
            kept.calls += 1
            return
        reply = cassette.interactions[index].response
        _, take = self._keep(scope, entry, reply, time_of(reply))
        if take.step:
            scope.effects.replayed(entry.key, entry.request.method, take)  # the next one comes after it

    def _keep(self, scope: Scope, entry: Entry, response: Response, at: float) -> tuple[RecordingFile, Take]:
        """Store a reply for its scope alone, unless one is there. Return the one that is stored."""
        take, call = writer.take_for(scope, entry, response, at=at)
        cassettes, kept = entry.store.cassettes, self.kept_for(scope)
        entry = _without_ignored_headers(entry)
        if take.token and writer.is_kept_for_all(scope, entry, take):
            shared = cassettes.store(SHARED).find(entry.key)
            assert shared is not None
            return shared, take
        with self._lock:
            take.n = kept.takes[entry.key]
            kept.takes[entry.key] += 1
            kept.calls += not take.token
        if entry.asked.traffic != "model" and call.provider is None and not take.token:
            step = scope.effects.begin(entry.request.method)
            take.step = step.model_copy(update={"ended": step.sent + 1})

        def with_this(old: list[Take]) -> list[Take]:
            if any(each.n == take.n for each in old):
                return old
            return [*old, take]

        case, asked = scope.owner.case, entry.asked
        self._askers[entry.store.suite, entry.key].add(case)
        if asked.traffic == "model" and not (asked.masked or asked.is_private or names_temp(asked.request)):
            self._model_calls[entry.store.suite, entry.key] = entry
        found = entry.store.change(
            private_key(entry.key, case), entry.request, with_this, case=case, private=True
        )
        return found, found.recording.take(0, take.n) or take


def _without_ignored_headers(entry: Entry) -> Entry:
    """Return an entry as it is to be stored. They are in no key, and the project may keep them private."""
    ignored = {name.lower() for name in entry.store.cassettes.project.settings.ignore_headers}
    headers = {name: value for name, value in entry.request.headers.items() if name not in ignored}
    stored = copy.copy(entry)
    stored.asked = replace(entry.asked, request=replace(entry.request, headers=headers))
    return stored


def _entry_for(scope: Scope, request: Request) -> Entry:
    """Return an entry that no ledger holds, for a request that was not sent."""
    return Entry(scope.store, scope.mapping.identify(request, scope.owner))


def _meets_closed_port(request: Request, cassette: OpenCassette | None) -> bool:
    """Return whether a request goes to a closed port of this machine, which has never answered it."""
    host, port = address_of(request.url)
    recorded = cassette.interactions if cassette else []
    if not is_loopback(host) or any(address_of(each.request.url) == (host, port) for each in recorded):
        return False
    try:
        return is_closed(host, port)
    except RuntimeError:  # pytest-recording's --block-network, so the test never met a refusal
        return False


def take_in_on_opening(cassette: OpenCassette, cassettes: Cassettes) -> None:
    """Learn a cassette's credentials, which a reply may repeat. Store its downloads, which are no test's."""
    shared = cassettes.store(SHARED)
    for interaction in cassette.interactions:
        asked, reply = shared.identify(interaction.request), interaction.response
        if is_download(asked.raw.method, asked.raw.url) and not shared.find(asked.key):
            take, _ = make_take(asked.request, reply, cassettes.scrubber, at=time_of(reply), key=asked.key)
            shared.change(asked.key, asked.request, lambda _, take=take: [take])  # type: ignore[misc]
