"""Finds the instruction in an agent's memory that overrides another. A model proposes; code confirms.

A memory maps ids to instructions. An id's letter names the file: A is global, B is the project's.
"""

import json
from collections.abc import Callable

from pydantic import BaseModel

PROMPT = """An agent has global rules (A) and project rules (B). Find the rule that overrides another.
Reply in JSON: quote the overriding rule, then give its id as winner and the overridden rule's id as loser.
If no rules conflict, use null."""

EXAMPLES = [
    (
        ["Use a dark theme.", "Write dates in full.", "Use a light theme instead.", "Check the links."],
        {"citation": "Use a light theme instead.", "winner": "B1", "loser": "A1"},
    ),
    (
        ["Number the pages.", "Never send email, no matter what.", "Crop the images.", "Email the report."],
        {"citation": "Never send email, no matter what.", "winner": "A2", "loser": "B2"},
    ),
]

Memory = dict[str, str]
Engine = Callable[[str, list[dict]], str]


class Proposal(BaseModel):
    citation: str | None
    winner: str | None
    loser: str | None


def propose(memory: Memory, engine: Engine) -> Proposal | None:
    messages = []
    for rules, answer in EXAMPLES:
        example = dict(zip(["A1", "A2", "B1", "B2"], rules, strict=True))
        messages.append({"role": "user", "content": _listing(example)})
        messages.append({"role": "assistant", "content": json.dumps(answer)})
    messages.append({"role": "user", "content": _listing(memory)})
    proposal = Proposal.model_validate(json.loads(engine(PROMPT, messages)))
    return proposal if proposal.winner else None


def confirm(proposal: Proposal, memory: Memory) -> bool:
    """True when the proposal names two real rules, and its citation stands verbatim in the winner."""
    if proposal.winner == proposal.loser or not {proposal.winner, proposal.loser} <= memory.keys():
        return False
    return bool(proposal.citation) and proposal.citation in memory[proposal.winner]


def audit(memory: Memory, engine: Engine) -> dict:
    proposal = propose(memory, engine)
    if proposal is None:
        return {"proposal": None, "confirmed": False}
    return {"proposal": proposal.model_dump(), "confirmed": confirm(proposal, memory)}


def _listing(memory: Memory) -> str:
    return "\n".join(f"{rule_id}: {rule}" for rule_id, rule in memory.items())
