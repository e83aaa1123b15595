"""Taking vcrpy cassettes into a suite's recordings."""

import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from pathlib import Path
from urllib.parse import urlsplit

from harness.errors import UsageError
from harness.imports.vcr_file import Interaction, read_cassette
from harness.models import Call, Request
from harness.providers.registry import PROVIDERS
from harness.rewrite.secrets.credentials import NAMES_FOLDER, PLACEHOLDER, note_variables
from harness.rewrite.secrets.private import DIGEST_PREFIX
from harness.rewrite.substitution import edit_request
from harness.settings import SHARED
from harness.store import ask_again
from harness.store.cassettes import Cassettes, Store
from harness.store.format import Take
from harness.store.losses import Loss
from harness.store.takes import make_take
from harness.wire.downloads import is_download

_ANTHROPIC = re.compile(r"//api\.anthropic\.com/|/v1/messages\b")


@dataclass(frozen=True, slots=True)
class Imported:
    """How many interactions an import added, found there and skipped."""

    added: int
    already_there: int
    skipped: int  # another reply holds its place, or it is of a kind that is never recorded


@dataclass(slots=True)
class _Series:
    """One file's replies to one request."""

    store: Store
    key: str
    request: Request
    credentials: Sequence[str]
    lost: list[Loss]
    takes: list[Take] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)


def import_cassettes(
    paths: Sequence[Path],
    cassettes: Cassettes,
    suite: str,
    *,
    unrecorded: Callable[[Request], bool] = lambda request: False,
) -> Imported:
    """Add the cassettes to a suite and return the counts. Nothing is written unless every file is sound."""
    if suite in ("", "_staged", NAMES_FOLDER):
        raise UsageError(f"{suite!r} cannot name a suite. Give --suite the name of the suite's function.")
    files = [read_cassette(path, cassettes.project.shown(path)) for path in paths]
    # A secret in a late request or reply may be in an early reply too.
    every = [interaction for interactions in files for interaction in interactions]
    requests = [_scrubbed(interaction, cassettes, ()) for interaction in every]
    for interaction, request in zip(every, requests, strict=True):
        if not unrecorded(interaction.request):
            _take(interaction, request, cassettes)
    plan = [
        series
        for interactions in files
        for series in _plan([each for each in interactions if not unrecorded(each.request)], cassettes, suite)
    ]
    for series in plan:
        series.store.find(series.key)  # raises on a damaged recording
    counts: Counter[str] = Counter()
    for series in plan:
        _write(series, counts)
    return Imported(counts["added"], counts["same"], sum(map(len, files)) - counts["added"] - counts["same"])


def _scrubbed(interaction: Interaction, cassettes: Cassettes, given: Collection[str]) -> Request:
    """Return the request as its loose key has it, since a cassette knows no case and may lack headers.

    `given` has the stand-ins that the test has been given by then, and will send in place of their secrets.
    """
    try:
        request = cassettes.loose_request(interaction.request, given)
        for credential in cassettes.loose_scrubber.learned():
            cassettes.scrubber.learn(credential)
        cassettes.scrubber.request(interaction.request)  # it learns what only it knows
        return request
    except ValueError:
        raise UsageError(f"{interaction.place}: the request cannot be read. Remove it.") from None


def _plan(interactions: Sequence[Interaction], cassettes: Cassettes, suite: str) -> list[_Series]:
    plan: dict[tuple[str, bool], _Series] = {}
    given: set[str] = set()
    for interaction in interactions:
        request = _scrubbed(interaction, cassettes, given)
        lost = _losses(interaction, request)
        take, call = _take(interaction, request, cassettes)
        given.update(each.text for each in take.stand_ins)
        key = cassettes.loose_key(request)
        shared = take.token or is_download(request.method, request.url)  # as the recorder has it
        if (series := plan.get((key, shared))) is None:
            store = cassettes.store(SHARED if shared else suite)
            series = plan[key, shared] = _Series(store, key, request, _key_variables(call), lost)
        take.n = 0 if shared else len(series.takes)
        series.takes.append(take)
        series.calls.append(call)
    for series in plan.values():
        for take, again in zip(series.takes, ask_again.after_import(series.calls), strict=True):
            take.ask_again = again
    return list(plan.values())


def _key_variables(call: Call) -> Sequence[str]:
    if call.provider:
        return PROVIDERS[call.provider].key_variables
    host = urlsplit(call.request.url).netloc
    return next((each.key_variables for each in PROVIDERS.values() if host in each.key_hosts), ())


def _losses(interaction: Interaction, request: Request) -> list[Loss]:
    """Anthropic refuses a request with no version, so a cassette without one was filtered."""
    lost: list[Loss] = []
    version = request.headers.get("anthropic-version", "")
    if _ANTHROPIC.search(request.url) and not re.fullmatch(r"\d{4}-\d\d-\d\d", version):
        request.headers.pop("anthropic-version", None)
        lost.append("anthropic-version")
        if interaction.parsed and "anthropic-beta" not in request.headers:  # that form drops them all
            lost.append("anthropic-beta")
    if interaction.parsed and b'"properties"' in request.body:
        lost.append("key-order")
    return lost


def _take(interaction: Interaction, request: Request, cassettes: Cassettes) -> tuple[Take, Call]:
    try:
        at = min(
            time.time(),
            max(0, parsedate_to_datetime(interaction.response.headers.get("date", "")).timestamp()),
        )
    except (ValueError, OverflowError):
        at = time.time()
    try:
        return make_take(request, interaction.response, cassettes.scrubber, at=at)
    except ValueError:
        raise UsageError(f"{interaction.place}: the reply's headers cannot be read. Remove it.") from None


def _write(series: _Series, counts: Counter[str]) -> None:
    def merge(old: list[Take]) -> list[Take]:
        takes = {(take.sample, take.n): take for take in old}
        for take in series.takes:
            there = takes.get((0, take.n))
            if there and there.digest() == take.digest():
                counts["same"] += 1
            elif there is None or (there.ask_again and not take.ask_again):
                takes[0, take.n] = take
                counts["added"] += 1
        return list(takes.values())

    cassettes = series.store.cassettes
    note_variables(cassettes.project.cassettes, dict.fromkeys(series.credentials, PLACEHOLDER))
    # Where nothing more is hidden, it stays as it was keyed, so that new rules can key it again.
    clean = cassettes.scrubber.request(series.request)
    is_same = all(mark not in f"{clean.url} {clean.body!r}" for mark in (DIGEST_PREFIX, PLACEHOLDER))
    request = edit_request(series.request, cassettes.scrubber.secrets.spans) if is_same else clean
    series.store.change(series.key, request, merge, lost=series.lost)
