"""An import of traces. All are read and made safe before any file of the project is written."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, Any

from harness.files import remove_with_empty_folders, write_each, write_whole
from harness.rewrite.secrets.credentials import read_env_file
from harness.rewrite.secrets.private import MARKER
from harness.store.cassettes import Cassettes
from harness.suites.outputs.plain import digest
from harness.traces.formats.files import read_traces
from harness.traces.hiding import Hider, hidden
from harness.traces.importing.case_file import CaseFile
from harness.traces.importing.choosing import Candidate, Choice, case_id, choose, require_found
from harness.traces.importing.findings import findings_in
from harness.traces.kept import read_trace, text_of, trace_file, traces_folder
from harness.traces.model import Trace
from harness.traces.serving.tool_runs import tool_runs

EMAIL = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
_HAS_EMAIL = re.compile(r"@(?<=\w@)[\w-]+\.[a-zA-Z]{2}")  # a literal start is found many times faster
_FILES_AT_ONCE = 64
_MOST_TOOLS = 20


@dataclass
class Imported:
    """What an import saw, and what it wrote."""

    traces: int = 0  # in the files, or with the ids that were asked for
    findings: Counter[str] = field(default_factory=Counter)  # the traces that have each
    gaps: Counter[str] = field(default_factory=Counter)  # likewise
    without_calls: int = 0
    without_input: int = 0
    usable: int = 0
    repeats: int = 0  # left out for their input, which another trace or a case has
    already_there: int = 0
    added: int = 0
    first_added: list[str] = field(default_factory=list)  # the ids of a few
    hidden_anew: int = 0  # files from an earlier import in which more is now hidden
    # Of the traces that were written:
    calls: int = 0
    tool_results: int = 0
    secrets: int = 0  # those in which one is hidden
    redacted: int = 0  # those in which `redact` has matched
    with_emails: int = 0
    tools: dict[str, None] = field(default_factory=dict)
    an_input: Any = None


class TraceImport:
    """Takes traces into one suite."""

    def __init__(self, cassettes: Cassettes, suite: str, cases: CaseFile) -> None:
        self._project, self._scrubber = cassettes.project, cassettes.scrubber
        self._suite, self._cases = suite, cases
        self._scrubber.learn_from(read_env_file(self._project.root / ".env"))
        self._result = Imported()

    def run(self, files: Sequence[Path], choice: Choice, *, dry_run: bool = False) -> Imported:
        """Add a case and a trace's file for each trace that is chosen and not there yet."""
        with tempfile.TemporaryFile() as spool, tempfile.TemporaryFile() as lines:
            chosen = choose(list(self._spooled(files, choice, spool)), choice)
            self._result.repeats = chosen.repeats
            new_files = self._sort_out(chosen.candidates, spool, lines, takes_repeats=bool(choice.ids))
            self._cases.require_room(self._result.added, lines.tell())
            if not dry_run:
                lines.seek(0)
                self._write(new_files, spool, lines)
        return self._result

    def _spooled(self, files: Sequence[Path], choice: Choice, spool: IO[bytes]) -> Iterator[Candidate]:
        """Yield each trace that can be a case, once it is in the spool with nothing left to hide."""
        result, wanted, found = self._result, set(choice.ids), set()
        for raw in read_traces(files, self._scrubber.request):
            if wanted and raw.id not in wanted:
                continue
            found |= wanted & {raw.id}
            raw.file = Path(raw.file).name  # its folder is one person's
            findings = findings_in(raw)
            result.traces += 1
            result.findings.update(findings)
            result.gaps.update({call.gap for call in raw.calls if call.gap})
            if not raw.calls:
                result.without_calls += 1
            elif raw.input is None:
                result.without_input += 1
            else:
                trace = hidden(raw, self._scrubber, teaches=True)
                result.usable += 1
                yield Candidate(
                    case_id(raw.id), digest(trace.input), tuple(findings), _answers_in(trace), spool.tell()
                )
                spool.write(trace.model_dump_json(exclude_defaults=True).encode() + b"\n")
        require_found(choice, found)

    def _sort_out(
        self, chosen: Sequence[Candidate], spool: IO[bytes], lines: IO[bytes], *, takes_repeats: bool
    ) -> list[Candidate]:
        """Make the lines of the new cases, and return the traces whose files are to be written."""
        result, new_files = self._result, []
        for each in chosen:
            is_there = each.case in self._cases.ids
            if not (is_there or takes_repeats) and each.input in self._cases.inputs:
                result.repeats += 1
                continue
            trace = self._trace_at(spool, each)
            if is_there:
                result.already_there += 1
            else:
                lines.write(self._cases.line_for(each.case, trace, each.findings))
                result.added += 1
                result.first_added += [each.case] if result.added <= 5 else []
            tools = [tool.name for tool in tool_runs(trace)]
            if not is_there or self._is_better_than_kept(each):
                new_files.append(each)
                self._count_contents(trace)
                result.tool_results += len(tools)
            self._note_shape(trace, tools)
        return new_files

    def _trace_at(self, spool: IO[bytes], candidate: Candidate) -> Trace:
        """Return a spooled trace, without the secrets that only a later one has shown to be such."""
        spool.seek(candidate.offset)
        text = spool.readline().decode()
        trace = Trace.model_validate_json(text)
        if self._scrubber.secrets.finder.anchors_in(text):
            return hidden(trace, self._scrubber)
        return trace

    def _is_better_than_kept(self, candidate: Candidate) -> bool:
        """Return whether a case's trace is gone, or came from an export that had less of it."""
        path = self._file_of(candidate)
        return not path.exists() or candidate.answers > _answers_in(read_trace(self._project, path))

    def _count_contents(self, trace: Trace) -> None:
        text = trace.model_dump_json(exclude_defaults=True)
        result, markers = self._result, MARKER.findall(text)
        result.calls += len(trace.calls)
        result.redacted += any(marker.startswith("[") for marker in markers)
        result.secrets += not all(marker.startswith("[") for marker in markers)
        result.with_emails += bool(_HAS_EMAIL.search(text))

    def _note_shape(self, trace: Trace, tools: list[str]) -> None:
        """Note what a suite for these traces would need."""
        result = self._result
        if result.an_input is None:
            result.an_input = trace.input
        if len(result.tools) < _MOST_TOOLS:
            result.tools |= dict.fromkeys(tools)

    def _write(self, new_files: list[Candidate], spool: IO[bytes], lines: IO[bytes]) -> None:
        """Write the case file last, so that no case is ever without its trace."""
        waiting = iter(new_files)
        were_there = {each.case for each in new_files if self._file_of(each).exists()}
        self._hide_more_in_kept_traces()
        try:
            while batch := list(islice(waiting, _FILES_AT_ONCE)):
                write_each({self._file_of(each): text_of(self._trace_at(spool, each)) for each in batch})
            has_more_to_hide = self._cases.is_changed_by(self._hide)
            if self._result.added or has_more_to_hide:
                self._cases.write(lines, self._hide)
                self._result.hidden_anew += has_more_to_hide
        except BaseException:
            for each in new_files:
                if each.case not in were_there:
                    remove_with_empty_folders(self._file_of(each), self._project.root)
            raise

    def _hide_more_in_kept_traces(self) -> None:
        """Apply to earlier imports a `redact` rule that was added since, as on this command's advice."""
        for path in traces_folder(self._project, self._suite).glob("*.json"):
            kept = read_trace(self._project, path)
            clean = hidden(kept, self._scrubber)
            if clean != kept:
                write_whole(path, text_of(clean))
                self._result.hidden_anew += 1

    def _hide(self, data: Any) -> Any:
        return Hider(self._scrubber, [data]).data(data)

    def _file_of(self, candidate: Candidate) -> Path:
        return trace_file(self._project, self._suite, candidate.case)


def _answers_in(trace: Trace) -> int:
    return sum(call.answer is not None for call in trace.calls)
