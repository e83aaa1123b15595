"""Which traces become cases."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.errors import UsageError
from harness.report import display


@dataclass(frozen=True)
class Choice:
    """What the user has asked for."""

    problems_only: bool = False
    ids: Sequence[str] = ()
    sample: int | None = None
    seed: int = 0


@dataclass(slots=True)
class Candidate:
    """As much of a trace as choosing needs. The rest waits on disk."""

    case: str
    input: str  # a digest
    findings: tuple[str, ...]
    answers: int  # its calls that have one
    offset: int  # in the spool


@dataclass
class Chosen:
    """The traces to take, in the order of their files, and how many were left out for a repeated input."""

    candidates: list[Candidate] = field(default_factory=list)
    repeats: int = 0


def case_id(trace_id: str) -> str:
    """Return the id of a trace's case. It has no digits, which a rule for private numbers might match."""
    noise = hashlib.sha256(trace_id.encode(errors="replace")).digest()[:12]
    return "trace-" + "".join(chr(ord("a") + byte % 26) for byte in noise)


def choose(candidates: Sequence[Candidate], choice: Choice) -> Chosen:
    """Return those that the user asks for. The project plays no part, so a second import chooses the same."""
    if choice.problems_only:
        candidates = [each for each in candidates if each.findings]
    chosen = Chosen(list(candidates))
    if not choice.ids:
        by_input: dict[str, Candidate] = {}
        for each in candidates:
            if _worth(each) > _worth(by_input.setdefault(each.input, each)):
                by_input[each.input] = each
        chosen = Chosen(list(by_input.values()), len(candidates) - len(by_input))
    if choice.sample is not None:
        chosen.candidates.sort(
            key=lambda each: hashlib.sha256(f"{choice.seed} {each.case}".encode()).digest()
        )
        del chosen.candidates[choice.sample :]
    chosen.candidates.sort(key=lambda each: each.offset)
    return chosen


def require_found(choice: Choice, found: set[str]) -> None:
    """Raise `UsageError` if an id that was asked for is of no trace."""
    missing = [each for each in choice.ids if each not in found]
    if missing:
        raise UsageError(
            f"No trace in these files has the id {display.listed(missing)}. Give a trace's whole id, as its "
            "export has it. Nothing was written."
        )


def _worth(candidate: Candidate) -> tuple[bool, bool]:
    """Of the traces with one input, the one that went wrong is the test that is wanted."""
    return bool(candidate.findings), bool(candidate.answers)
