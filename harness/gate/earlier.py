"""Adds the baseline's side of each case to a receipt: the calls that its row names, from their recordings."""

import contextlib
import tempfile
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.baselines.pending import judges_recordings
from harness.errors import DamagedFile
from harness.findings.trajectory import conversations
from harness.gate.git import files_at
from harness.gate.receipt import Receipt, SuiteResult
from harness.history import History
from harness.providers.jobs import join_jobs
from harness.recording.histories import Histories
from harness.recording.ledger import Entry
from harness.rewrite.paths import Paths
from harness.rewrite.secrets.scrub_reply import with_stand_ins
from harness.store import parts
from harness.store.cassettes import Cassettes, Store
from harness.store.folder import SHORT_NAME, Folder
from harness.suites.call_notes import cleaner, note_whole_calls
from harness.suites.results.evidence import Earlier, Piece
from harness.suites.results.scorecard import Row
from harness.suites.results.usage import recording_name


def add_earlier_calls(cassettes: Cassettes, receipt: Receipt) -> None:
    """Give each case whose recordings changed its earlier calls, scrubbed by today's rules."""
    cassettes.scrubber.read_environment()
    for suite in receipt.suites:
        if rows := _recorded_otherwise(suite):
            _add_to_suite(cassettes, suite, rows)


def _recorded_otherwise(suite: SuiteResult) -> list[Row]:
    baseline, _ = suite.shown
    now = {row.id: row for row in suite.card.rows if row.status != "no_verdict" and row.id in suite.evidence}
    rows = baseline.rows if baseline else []
    return [row for row in rows if row.id in now and row.recordings != now[row.id].recordings]


def _add_to_suite(cassettes: Cassettes, suite: SuiteResult, rows: Sequence[Row]) -> None:
    project, store = cassettes.project, cassettes.store(suite.card.suite)
    gate = project.folder(store.suite)  # never the stage, whose files may have the same names
    wanted = {name for row in rows for name in row.recordings}
    clean, paths = cleaner(cassettes.scrubber), Paths(cassettes.folders)
    history: History[Piece] = History(suite.pieces)
    now = {row.id: row for row in suite.card.rows}
    with tempfile.TemporaryDirectory(prefix="harness-") as copy:
        found = _locate(cassettes.folder(gate), wanted)
        if gone := wanted - found.keys():
            _copy_from_git(project.root, _commit_shown(suite), gate, gone, Path(copy))
            found |= _locate(cassettes.folder(Path(copy)), gone)
        for row in rows:
            read = partial(_entries, store, Histories())
            takes = [read(*found[name], name) if name in found else [] for name in row.recordings]
            judges = judges_recordings(row, now[row.id])
            entries = _in_order(_used(takes, row))
            _mark_judges(entries, judges, row)
            calls = note_whole_calls(entries, lambda text, limit: clean(paths.shown(text), limit), history)
            suite.evidence[row.id].earlier = Earlier(
                calls=calls, missing=takes.count([]), knows_judges=bool(row.judge or judges)
            )
    suite.pieces = history.held()


def _mark_judges(entries: Sequence[Entry], judges: Collection[str], row: Row) -> None:
    """Note which entries were a metric's. A row does not say whose, where several metrics made calls."""
    names = row.judge.metrics if row.judge else []
    for entry in entries:
        if recording_name(entry) in judges:
            entry.by_metric, entry.metric = True, names[0] if len(names) == 1 else ""


def _commit_shown(suite: SuiteResult) -> str:
    """Return the commit that has the recordings of the baseline which the suite is shown against."""
    if suite.base:
        return suite.base.commit
    return next((parent.commit for parent in suite.parents if parent.stands_in and parent.commit), "HEAD")


def _locate(folder: Folder, wanted: Collection[str]) -> dict[str, tuple[Folder, str]]:
    """Return the file of each take, by the name that a row has for it."""
    stems = {name.partition(":")[0] for name in wanted}
    found: dict[str, tuple[Folder, str]] = {}
    for file in folder.names():
        with contextlib.suppress(DamagedFile):
            if (stem := file[:SHORT_NAME]) in stems and (recording := folder.read(file)):
                found |= {f"{stem}:{take.digest()}": (folder, file) for take in recording.takes}
    return found


def _copy_from_git(root: Path, commit: str, folder: Path, wanted: Collection[str], to: Path) -> None:
    stems = {name.partition(":")[0] for name in wanted}

    def is_needed(path: str) -> bool:
        top, _, name = path.rpartition("/")
        return name.endswith(".json") and (top == parts.FOLDER if top else name[:SHORT_NAME] in stems)

    (to / parts.FOLDER).mkdir()
    with contextlib.suppress(DamagedFile):  # no git, or a shallow clone: the report says what is missing
        for path, content in files_at(root, commit, folder.relative_to(root).as_posix(), is_needed).items():
            (to / path).write_bytes(content)


def _entries(store: Store, histories: Histories, folder: Folder, file: str, name: str) -> list[Entry]:
    """Return an entry for each take with this name. Samples that got the same reply share one."""
    try:
        recording, asked = folder.read(file), store.identify(folder.request(file))
    except DamagedFile:
        return []
    entries, scrubber = [], store.cassettes.scrubber
    for take in recording.takes if recording else ():
        if name.endswith(take.digest()):
            response = take.response()
            if scrubber.has_secrets:
                clean = with_stand_ins(scrubber.secrets, response, scrubber)
                response = replace(response, chunks=clean.chunks)
            entry = Entry(store, asked, take.sample, n=take.n, histories=histories)
            entry.set_answer(file, "", take, response)
            entry.compact()
            entries.append(entry)
    return entries


def _used(takes: Sequence[Sequence[Entry]], row: Row) -> list[Entry]:
    """Return as many entries as the row has calls.

    A file may hold the same reply more often than this case asked for it.
    """
    firsts = [same[0] for same in takes if same]
    others = sorted((entry for same in takes for entry in same[1:]), key=lambda e: (e.n, e.sample))
    return firsts + others[: max(0, row.calls - row.repeats - len(takes))]


def _in_order(entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries in the order in which the case most likely sent them.

    A row keeps no order, and a take's date may be that of another case's run, or of a later one.
    So dates order only what no conversation does.
    """

    def date(entry: Entry) -> tuple[str, int]:
        return entry.take.recorded_at if entry.take else "", entry.n

    samples = defaultdict(list)
    for entry in sorted(entries, key=date):
        samples[entry.sample].append(entry)
    ordered = []
    for _, dated in sorted(samples.items()):
        join_jobs(entry.call for entry in dated)
        by_length = sorted(range(len(dated)), key=lambda place: len(dated[place].call.messages))
        placed = list(dated)
        for conversation in conversations([dated[place].call for place in by_length]):
            places = [by_length[turn.index] for turn in conversation.turns]
            for slot, place in zip(sorted(places), places, strict=True):
                placed[slot] = dated[place]
        ordered += placed
    return ordered
