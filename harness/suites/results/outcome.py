"""How a case or a marked test ended, in the few words by which a live run is held against its replay."""

from harness.recording.scope import Scope
from harness.store.format import Stored
from harness.suites.outputs.plain import digest
from harness.suites.results.scorecard import Row


class Outcome(Stored):
    """Digests of what a case came to, and which parts of it were live."""

    suite: str  # its folder of recordings
    effects: str  # the name of its effects, which tells it from every other case and variant
    siblings: list[str]  # the same of its other variants, which see the same replies
    code: str  # with the case itself
    calls: int
    recordings: str
    scores: str  # with its status
    whole: str  # those, with its output
    has_effects: bool
    has_redacted: bool  # a live reply held text that a replayed one does not, which a metric may notice
    sent_effects: bool
    asked_model: bool
    live_set_up: list[str]  # the imports and wide fixtures beneath it that sent effects

    @property
    def sent_any(self) -> bool:
        """Whether any part of it was live."""
        return self.sent_effects or self.asked_model


def outcome_of(scope: Scope, ended: Row | str, live_set_up: list[str], code: str) -> Outcome:
    """Return the outcome of a case with this row, or of a marked test that passed, failed or was skipped."""
    store, entries = scope.store, scope.ledger.answered()
    takes = [(entry, entry.take) for entry in entries if entry.take]
    has_redacted = store.cassettes.scrubber.redacts and any(b"[redacted" in take.content for _, take in takes)
    scores: list[object] = [ended]
    output: list[object] = []
    if isinstance(ended, Row):
        code += ended.case
        scores = [ended.status, ended.cause, None if has_redacted else ended.scores]
        output = [ended.output, ended.output_digest, ended.key_order, ended.output_extras]
    return Outcome(
        suite=store.suite,
        effects=scope.effects.name,
        siblings=[f"{store.suite} {sibling}" for sibling in scope.owner.siblings],
        code=code,
        calls=len(entries),
        recordings=digest(sorted(f"{entry.name} {entry.digest}" for entry in entries)),
        scores=digest(scores),
        whole=digest([scores, output]),
        has_effects=bool(live_set_up) or any(entry.is_effect(take) for entry, take in takes),
        has_redacted=has_redacted,
        sent_effects=bool(live_set_up) or any(entry.live and entry.is_effect(take) for entry, take in takes),
        asked_model=any(entry.live and not entry.is_effect(take) for entry, take in takes),
        live_set_up=live_set_up,
    )
