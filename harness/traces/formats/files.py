"""Reading exports as traces."""

import pickle
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.models import Request
from harness.providers.values import Json, obj
from harness.traces.formats import langfuse, langsmith, log, otel, sentry
from harness.traces.formats.assemble import assemble
from harness.traces.formats.content.values import BadValue, decoded
from harness.traces.formats.documents import TOO_DEEP, read_documents, refusal
from harness.traces.formats.span import Span
from harness.traces.formats.tool_loops import ToolLoops
from harness.traces.model import Trace

# How a format's records are known, and what reads one.
Format = tuple[Callable[[Json], bool], Callable[[Json], Iterator[Span]]]

_LISTS = ("spans", "data", "runs", "traces", "items")  # the fields in which records are listed
_KNOWN = (
    "harness reads OTLP JSON, lists of spans, exports of Sentry, Langfuse and LangSmith, and lines of "
    '{"request": ..., "response": ...}.'
)
_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE traces (id TEXT UNIQUE, file INTEGER, line INTEGER);
CREATE TABLE spans (trace TEXT, id TEXT, span BLOB, UNIQUE (trace, id));
"""
# Of a span that is exported twice, one copy may be from before it ended, or lack its content.
_ADD_SPAN = """
INSERT INTO spans VALUES (?, ?, ?)
ON CONFLICT (trace, id) DO UPDATE SET span = excluded.span WHERE length(excluded.span) > length(span)
"""


def read_traces(paths: Sequence[Path], on_request: Callable[[Request], object]) -> Iterator[Trace]:
    """Read all the files, and only then yield their traces, in the order in which they first appear.

    Raises `UsageError`, which names the file and the line, before it yields any. `on_request` is given each
    logged request that has headers or a URL, which may hold credentials.
    """
    # A trace's spans may be anywhere in the files. SQLite keeps what outgrows its cache in a file that has
    # no name, so nothing is left behind however the process ends.
    try:
        with closing(sqlite3.connect("")) as database:
            database.executescript(_TABLES)
            formats = _formats(ToolLoops(database), on_request)
            for number, path in enumerate(paths):
                for span, line in _read_file(path, formats):
                    database.execute(
                        "INSERT OR IGNORE INTO traces VALUES (?, ?, ?)", (span.trace_id, number, line)
                    )
                    database.execute(_ADD_SPAN, (span.trace_id, span.id, pickle.dumps(span)))
            for trace_id, number, line in database.execute("SELECT * FROM traces ORDER BY rowid"):
                rows = database.execute("SELECT rowid, span FROM spans WHERE trace = ?", (trace_id,))
                spans = [pickle.loads(span) for _, span in sorted(rows)]
                yield assemble(Trace(id=trace_id, file=str(paths[number]), line=line), spans)
    except sqlite3.OperationalError as error:
        raise UsageError(
            f"The traces could not be sorted in the temporary folder: {error}. "
            "Set TMPDIR to a folder that has room for them."
        ) from None


def _formats(loops: ToolLoops, on_request: Callable[[Request], object]) -> list[Format]:
    """Of two formats that fit a record, the first is taken."""

    def joining_loops(read: Callable[[Json], Iterator[Span]]) -> Callable[[Json], Iterator[Span]]:
        """Where only the provider's SDK is instrumented, each call is the root of a trace of its own."""

        def read_and_join(record: Json) -> Iterator[Span]:
            for span in read(record):
                if span.call and not span.parent_id:
                    span.trace_id = loops.trace_for(span.call, span.id, span.trace_id)
                yield span

        return read_and_join

    return [
        (otel.is_otlp, joining_loops(otel.read_otlp)),
        (sentry.is_transaction, sentry.read_transaction),
        (sentry.is_span, joining_loops(sentry.read_span)),
        (langsmith.is_run, joining_loops(langsmith.read_run)),
        (log.is_line, log.LogReader(loops, on_request).read_line),
        (otel.is_span, joining_loops(otel.read_span)),
        (langfuse.is_trace, langfuse.read_trace),
        (langfuse.is_observation, langfuse.read_observation),
    ]


def _read_file(path: Path, formats: list[Format]) -> Iterator[tuple[Span, int | None]]:
    """Yield each span, and its line if it is in a file of lines."""
    is_empty, envelopes = True, sentry.Envelopes()
    for value, line, is_one_line in read_documents(path):
        if envelopes.skips(obj(value)):
            continue
        try:
            for span in _read_value(value, formats):
                is_empty = False
                yield span, (line if is_one_line and type(value) is dict else None)
        except BadValue as error:
            raise refusal(path, line, str(error)) from None
        except RecursionError:
            raise refusal(path, line, TOO_DEEP) from None
    if is_empty:
        raise UsageError(f"{path} holds no traces. {_KNOWN}")


def _read_value(value: Any, formats: list[Format], trace_id: Any = None) -> Iterator[Span]:
    if type(value) is list:
        for number, item in enumerate(value, 1):
            try:
                yield from _read_value(item, formats, trace_id)
            except BadValue as error:
                raise BadValue(f"item {number}: {error}") from None
        return
    record = obj(decoded(value))
    if trace_id is not None:
        record = {"trace_id": trace_id} | record
    if otel.is_otlp(obj(record.get("trace"))):  # as Tempo's API answers
        record = record["trace"]
    for fits, read in formats:
        if fits(record):
            yield from read(record)
            return
    for name in _LISTS:
        if type(record.get(name)) is list:
            yield from _read_value(record[name], formats, record.get("trace_id"))
            return
    if record.get("object") in ("trace", "trace.span"):
        raise BadValue(
            "this is the OpenAI Agents SDK's own export, which holds no prompts or replies. "
            "Trace the app with openinference-instrumentation-openai-agents."
        )
    raise BadValue(f"this is in no format of traces that harness knows. Take it out. {_KNOWN}")
