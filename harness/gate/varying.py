"""Says which requests the proof sent otherwise than the first run, and which settings make them the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from harness.capture.ledger import Sent, Varied
from harness.capture.problem import Problem
from harness.errors import DamagedFile
from harness.gate.receipt import Receipt
from harness.store.cassettes import Cassettes
from harness.store.edits import word_edits
from harness.store.folder import Found
from harness.store.masks import are_equal, masks_for, setting
from harness.store.nearest import Leaves
from harness.store.volatile import spots

VARIES = "A request is not the same on a second run."
_HEADER = "header "
_MOST_EDITS = 10


@dataclass
class _Pair:
    """A request of the proof, and what its case sent in that place on the first run."""

    suite: str | None
    varied: Varied
    found: Found
    then: Leaves
    now: Leaves

    def differences(self) -> Iterator[tuple[str, str | None, str | None]]:
        for path in self.then | self.now:
            if self.then.get(path) != self.now.get(path):
                yield path, self.then.get(path), self.now.get(path)


def once_a_process(method: str, url: str) -> str:
    """Return the words for an effect that only the first case to need it makes."""
    return (
        f"{method} {url} is sent by whichever case runs first, as a library's lazy download is. Have it sent "
        "at import or in a session fixture, switch it off, or list its host under `block` in [tool.harness]."
    )


def tell_what_varies(cassettes: Cassettes, first: Receipt, second: Receipt) -> None:
    """Add to the first receipt each request that varied, and one line of settings for them all."""
    problems = {suite.name: suite.problems for suite in first.suites}
    pairs: list[_Pair] = []
    for result in reversed(second.results):
        told = problems.get(result.suite or "", first.problems)
        for varied in result.varied:
            store, request = cassettes.store(varied.sent.suite), varied.request.request()
            if not varied.is_anothers and (found := store.named(varied.sent.name)):
                pairs.append(
                    _Pair(result.suite, varied, found, store.leaves(found.request()), store.leaves(request))
                )
                continue
            message = once_a_process(request.method, request.url) if varied.is_anothers else VARIES
            if (problem := Problem(kind="unstable", message=message, case=varied.case)) not in told:
                told.append(problem)
    if not pairs:
        return
    rules = _rules(pairs, _steady_texts(cassettes, second, pairs))
    by_suite = defaultdict(list)
    for pair in pairs:
        by_suite[pair.suite].append(pair)
    for suite, own in by_suite.items():
        message, cases = (
            "\n".join([VARIES, *_edit_lines(own, rules)]),
            dict.fromkeys(p.varied.case for p in own),
        )
        problems.get(suite or "", first.problems)[:0] = [
            Problem(kind="unstable", message=message, case=case) for case in cases
        ]
    if any(rules.values()):
        first.problems.append(Problem(kind="unstable", message=_advice(cassettes, pairs, rules)))


def _steady_texts(cassettes: Cassettes, second: Receipt, pairs: Sequence[_Pair]) -> set[str]:
    """Return the texts of those suites' other requests, which no new mask may touch."""
    suites, varied = {pair.varied.sent.suite for pair in pairs}, {pair.found.name for pair in pairs}
    used = {(sent.suite, sent.name) for sent in _all_sent(second) if sent.suite in suites}
    found = ((suite, cassettes.store(suite).named(name)) for suite, name in used if name not in varied)
    return {
        text
        for suite, each in found
        if each
        for text in cassettes.store(suite).leaves(each.request()).values()
    }


def _all_sent(receipt: Receipt) -> Iterator[Sent]:
    return (sent for result in receipt.results for each in result.sent.values() for sent in each)


def _rules(pairs: Sequence[_Pair], steady: set[str]) -> dict[str, list[str]]:
    """Return what to add to each setting."""
    texts = [
        (text, pair.now[path])
        for pair in pairs
        for path, text in pair.then.items()
        if path in pair.now and not path.startswith(_HEADER)
    ]
    masks = masks_for([*texts, *((text, text) for text in steady)])
    headers, fields = [], []
    for pair in pairs:
        names = Counter(map(_field, pair.then))
        for path, old, new in pair.differences():
            if path.startswith(_HEADER):
                headers.append(path.removeprefix(_HEADER))
            # A bare number has no words to tie a mask to.
            elif old and new and names[_field(path)] == 1 and not are_equal(masks, (old, new)):
                is_whole = [spot.old for spot in spots(old, new)] == [old] and path not in ("URL", "body")
                fields += [_field(path)] if is_whole else []
    return {"mask": masks, "ignore_fields": sorted(set(fields)), "ignore_headers": sorted(set(headers))}


def _field(path: str) -> str:
    return re.sub(r"\[\d+\]", "", path).removeprefix(".")


def _edit_lines(pairs: Sequence[_Pair], rules: dict[str, list[str]]) -> Iterator[str]:
    """Yield each kind of difference once, those first that no setting covers."""
    kinds: dict[tuple[bool, object], list[str]] = {}
    for pair in pairs:
        for path, old, new in pair.differences():
            masks = tuple(mask for mask in rules["mask"] if old and re.search(mask, old))
            is_masked = bool(old and new and not path.startswith(_HEADER) and are_equal(masks, (old, new)))
            is_ignored = _field(path) in rules["ignore_fields"] or path.startswith(_HEADER)
            kind = is_masked or is_ignored, masks if is_masked else _field(path)
            if kind not in kinds:
                request = pair.varied.request
                kinds[kind] = lines = [f"{request.method} {request.url[:200]}", f"  {path}"]
                for edit in word_edits(path, old, new)[:_MOST_EDITS]:
                    sides = (("-", edit.before), ("+", edit.after))
                    lines += [
                        f"  {sign} {' '.join(text.split())}" for sign, text in sides if text is not None
                    ]
                if not kind[0]:
                    lines.append(
                        "  No mask is safe here. Sort what comes from a set, seed chance, or use now=."
                    )
    route = None
    for _, (head, *lines) in sorted(kinds.items(), key=lambda item: item[0][0])[:_MOST_EDITS]:
        yield from lines if head == route else [head, *lines]
        route = head
    if len(kinds) > _MOST_EDITS:
        yield f"and {len(kinds) - _MOST_EDITS:,} more"


def _advice(cassettes: Cassettes, pairs: Sequence[_Pair], rules: dict[str, list[str]]) -> str:
    """Try the settings on the recordings themselves, and say what they do."""
    project = cassettes.project
    whole = {name: [*getattr(project.settings, name), *new] for name, new in rules.items() if new}
    tried = Cassettes(replace(project, settings=project.settings.model_copy(update=whole)), cassettes.stages)
    tried.use_masks(cassettes.masks)
    left, merged = 0, set()
    for pair in pairs:
        store = tried.store(pair.varied.sent.suite)
        left += store.identify(pair.found.request()).key != store.identify(pair.varied.request.request()).key
        try:
            store.find(tried.key_of(pair.found, store.suite))
        except DamagedFile:
            merged.add(store.suite)
    lines = [
        "If that text changes by itself and leaves the question the same, put this in [tool.harness] of "
        "pyproject.toml:",
        *(f"  {setting(name, values)}" for name, values in whole.items()),
    ]
    if left:
        lines.append(f"Even so, {left:,} of those {len(pairs):,} requests would differ.")
    for suite in sorted(merged):
        discard = f"harness rebuild {suite} --discard; " if suite in cassettes.stages else ""
        lines.append(
            f"It makes some recordings alike, so ask afresh:  {discard}harness rebuild {suite} --fresh"
        )
    return "\n".join(lines)
