"""Taking vcrpy cassettes into a suite's recordings."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from pathlib import Path
from urllib.parse import urlsplit

from harness.data import writable
from harness.errors import UsageError
from harness.host.clock import real_time
from harness.imports.vcr_file import Interaction, read_cassette
from harness.models import Call, Request, Response
from harness.providers.registry import PROVIDERS
from harness.rewrite.secrets.credentials import NAMES_FOLDER, PLACEHOLDER, note_variables
from harness.rewrite.secrets.private import DIGEST_PREFIX
from harness.rewrite.substitution import edit_request
from harness.settings import SHARED, Project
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
    rivals: tuple[str, ...] = ()  # the files that have another reply to a request than the first one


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
        for path, interactions in zip(paths, files, strict=True)
        for series in _plan(
            [each for each in interactions if not unrecorded(each.request)],
            _name_of(path, cassettes.project),
            cassettes,
            suite,
        )
    ]
    for series in plan:
        series.store.find(series.key)  # raises on a damaged recording
    counts: Counter[str] = Counter()
    rivals: set[str] = set()
    for series in plan:
        rivals |= _write(series, counts)
    skipped = len(every) - counts["added"] - counts["same"]
    return Imported(counts["added"], counts["same"], skipped, tuple(sorted(rivals)))


def _name_of(path: Path, project: Project) -> str:
    """Return a file's name for its takes. Of one outside the project, the end of its path must do."""
    path, root = path.resolve(), project.root.resolve()
    if path.is_relative_to(root):
        return writable(path.relative_to(root).as_posix())
    return writable("/".join(path.parts[1:][-3:]))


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


def _plan(interactions: Sequence[Interaction], file: str, cassettes: Cassettes, suite: str) -> list[_Series]:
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
    own = [take for (_, shared), series in plan.items() if not shared for take in series.takes]
    for take in own:
        take.files = {cassettes.scrubber.text(file): len(own)}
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


def time_of(reply: Response) -> float:
    """Return when a cassette's reply was recorded, by its `date` header, or else now."""
    try:
        dated = parsedate_to_datetime(reply.headers.get("date", "")).timestamp()
    except (ValueError, OverflowError):
        return real_time()
    return min(real_time(), max(0, dated))


def _take(interaction: Interaction, request: Request, cassettes: Cassettes) -> tuple[Take, Call]:
    at = time_of(interaction.response)
    try:
        return make_take(request, interaction.response, cassettes.scrubber, at=at)
    except ValueError:
        raise UsageError(f"{interaction.place}: the reply's headers cannot be read. Remove it.") from None


def _merge(takes: list[Take], new: Take) -> str:
    """Put a take among a recording's, and return whether it was `added`, the `same` or `skipped`."""
    there = [index for index, take in enumerate(takes) if (take.sample, take.n) == (0, new.n)]
    same = [index for index in there if takes[index].digest() == new.digest()]
    if same:
        if takes[same[0]].files:
            takes[same[0]] = takes[same[0]].model_copy(update={"files": takes[same[0]].files | new.files})
        return "same"
    for index in there:
        old = takes[index]
        # Another file's outage is what that file's test expects.
        is_anothers = bool(old.files) and old.files.keys().isdisjoint(new.files)
        if old.ask_again and not new.ask_again and not is_anothers:
            takes[index] = new
            return "added"
        if not new.files:
            return "skipped"
        if old.files and not is_anothers:  # the file has changed since it was imported
            takes[index] = old.model_copy(update={"files": old.files | new.files})
            return "skipped"
    # The first answers a suite, so a good one goes before any outage.
    outages = [index for index in there if takes[index].ask_again and not new.ask_again]
    takes.insert(min(outages, default=len(takes)), new)
    return "added"


def _write(series: _Series, counts: Counter[str]) -> set[str]:
    """Store one file's replies to a request. Return the files whose reply a suite does not get."""

    def merge(takes: list[Take]) -> list[Take]:
        counts.update(_merge(takes, take) for take in series.takes)
        return takes

    cassettes = series.store.cassettes
    note_variables(cassettes.project.cassettes, dict.fromkeys(series.credentials, PLACEHOLDER))
    # Where nothing more is hidden, it stays as it was keyed, so that new rules can key it again.
    clean = cassettes.scrubber.request(series.request)
    is_same = all(mark not in f"{clean.url} {clean.body!r}" for mark in (DIGEST_PREFIX, PLACEHOLDER))
    request = edit_request(series.request, cassettes.scrubber.secrets.spans) if is_same else clean
    recording = series.store.change(series.key, request, merge, lost=series.lost).recording
    rivals = (take for take in recording.takes if take is not recording.take(take.sample, take.n))
    return {file for take in rivals for file in take.files}
