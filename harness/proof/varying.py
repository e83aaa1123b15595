"""Says which requests the proof sent otherwise than the first run, and which settings make them the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from harness.baselines.files import baseline_names
from harness.errors import DamagedFile
from harness.explain.edits import word_edits
from harness.explain.fields import CONVERSATION
from harness.explain.masks import Field, are_equal, argument, masks_for, setting
from harness.explain.survey import Survey, survey
from harness.gate.receipt import Receipt
from harness.recording.problem import Problem
from harness.rewrite.ids.volatile import spots
from harness.rewrite.secrets.private import is_digest
from harness.store.cassettes import Cassettes
from harness.store.folder import RecordingFile
from harness.store.nearest import HEADER, Leaves
from harness.suites.results.sent import Sent, Varied

VARIES = "A request is not the same on a second run."
_MOST_EDITS = 10
_TOOL_RESULT = re.compile(r"\]\.(?:content\[\d+\]\.content|output)|toolResult|function_?[rR]esponse")


@dataclass
class _Pair:
    """A request of the proof, and what its case sent in that place on the first run."""

    suite: str | None
    varied: Varied
    found: RecordingFile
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
    others = survey(cassettes, without={pair.varied.sent.suite for pair in pairs})
    rules = _rules(pairs, _steady_requests(cassettes, second, pairs), others)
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
        lines = [*_advice(cassettes, pairs, rules, others), *_untried(second, pairs, others)]
        first.problems.append(Problem(kind="unstable", message="\n".join(lines)))


def _steady_requests(cassettes: Cassettes, second: Receipt, pairs: Sequence[_Pair]) -> list[Leaves]:
    """Return those suites' other requests, which no new rule may touch."""
    suites, varied = {pair.varied.sent.suite for pair in pairs}, {pair.found.name for pair in pairs}
    used = {(sent.suite, sent.name) for sent in _all_sent(second) if sent.suite in suites}
    found = ((suite, cassettes.store(suite).named(name)) for suite, name in used if name not in varied)
    return [cassettes.store(suite).leaves(each.request()) for suite, each in found if each]


def _all_sent(receipt: Receipt) -> Iterator[Sent]:
    return (sent for result in receipt.results for each in result.sent.values() for sent in each)


def _rules(pairs: Sequence[_Pair], steady: list[Leaves], others: Survey) -> dict[str, list[str]]:
    """Return what to add to each setting."""
    own = [*((pair.then, pair.now) for pair in pairs), *((each, each) for each in steady)]
    foreign = [(each.leaves, each.leaves) for each in others.requests]
    masks = masks_for(
        Field(text, now[path], _place(then, path))
        for then, now in (own if _are_suites(pairs) else own + foreign)
        for path, text in then.items()
        if path in now and not path.startswith(HEADER)
    )
    headers, fields = [], set()
    for pair in pairs:
        names = Counter(map(_field, pair.then))
        for path, old, new in pair.differences():
            if path.startswith(HEADER):
                headers.append(path.removeprefix(HEADER))
            # A bare number has no words to tie a mask to.
            elif old and new and names[_field(path)] == 1 and not are_equal(masks, (old, new)):
                is_whole = [spot.old for spot in spots(old, new)] == [old] and path not in ("URL", "body")
                fields |= {_field(path)} if (is_whole or is_digest(old)) and others.is_whole else set()
    same = {f"{_field(path)}." for then, now in own + foreign for path in then if then[path] == now.get(path)}
    ignored = [
        name
        for name in sorted(fields)
        if not (CONVERSATION.search(name) or any(each.startswith(f"{name}.") for each in same))
    ]
    return {"mask": masks, "ignore_fields": ignored, "ignore_headers": sorted(set(headers))}


def _are_suites(pairs: Sequence[_Pair]) -> bool:
    """An import, a wide fixture and a marked test have no masks but the project's."""
    return all(pair.suite for pair in pairs)


def _place(request: Leaves, path: str) -> str:
    """A tool's results are one place, in whichever turn."""
    is_result = _TOOL_RESULT.search(path) or request.get(f"{path.partition('.')[0]}.role") == "tool"
    return f"{_field(path)} of a tool" if is_result else path


def _field(path: str) -> str:
    return re.sub(r"\[\d+\]", "", path).removeprefix(".")


def _edit_lines(pairs: Sequence[_Pair], rules: dict[str, list[str]]) -> Iterator[str]:
    """Yield each kind of difference once, those first that no setting covers."""
    kinds: dict[tuple[bool, object], list[str]] = {}
    for pair in pairs:
        for path, old, new in pair.differences():
            masks = tuple(mask for mask in rules["mask"] if old and re.search(mask, old))
            is_masked = bool(old and new and not path.startswith(HEADER) and are_equal(masks, (old, new)))
            is_ignored = _field(path) in rules["ignore_fields"] or path.startswith(HEADER)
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
                        "  No mask is safe here. Sort what comes from a set, seed chance, use now=, or put a "
                        "word of its own before the value."
                    )
    route = None
    for _, (head, *lines) in sorted(kinds.items(), key=lambda item: item[0][0])[:_MOST_EDITS]:
        yield from lines if head == route else [head, *lines]
        route = head
    if len(kinds) > _MOST_EDITS:
        yield f"and {len(kinds) - _MOST_EDITS:,} more"


def _advice(
    cassettes: Cassettes, pairs: Sequence[_Pair], rules: dict[str, list[str]], others: Survey
) -> list[str]:
    """Try the settings on the recordings themselves, and say what they do."""
    project, local = cassettes.project, _suites_masks(cassettes, pairs, rules["mask"], others)
    rules = rules | {"mask": []} if local else rules
    whole = {name: [*getattr(project.settings, name), *new] for name, new in rules.items() if new}
    tried = Cassettes(replace(project, settings=project.settings.model_copy(update=whole)), cassettes.stages)
    tried.use_masks({**cassettes.masks, **local})
    left, merged = 0, set()
    for pair in pairs:
        store = tried.store(pair.varied.sent.suite)
        left += store.identify(pair.found.request()).key != store.identify(pair.varied.request.request()).key
        try:
            store.find(tried.key_of(pair.found, store.suite))
        except DamagedFile:
            merged.add(store.suite)
    put, lines = "If that text changes by itself and leaves the question the same, put this in", []
    if whole:
        lines += [f"{put} [tool.harness] of pyproject.toml:"]
        lines += [f"  {setting(name, values)}" for name, values in whole.items()]
    for suite, masks in local.items():
        lines += [f"{put} the @harness.suite(...) of {suite}:", f"  {argument(masks)}"]
    if local:
        folder = next(filter(None, map(others.matched_by, chain(*local.values()))), None)
        lines.append(f"In [tool.harness], that mask could hide text in {folder or 'other suites'} too.")
    if left:
        lines.append(f"Even so, {left:,} of those {len(pairs):,} requests would differ.")
    for suite in sorted(merged):
        discard = f"harness rebuild {suite} --discard; " if suite in cassettes.stages else ""
        lines.append(
            f"It makes some recordings alike, so ask afresh:  {discard}harness rebuild {suite} --fresh"
        )
    return lines


def _suites_masks(
    cassettes: Cassettes, pairs: Sequence[_Pair], masks: Sequence[str], others: Survey
) -> dict[str, list[str]]:
    """Return each suite's masks with the new ones, if those are not safe for the whole project."""
    if not _are_suites(pairs):
        return {}
    # The project's mask would loosen the gate of every other suite, and so need a maintainer.
    gated = {name.partition(".")[0] for name in baseline_names(cassettes.project)}
    is_beside_others = bool(gated - {pair.varied.sent.suite for pair in pairs})
    if not is_beside_others and others.is_whole and not any(map(others.matched_by, masks)):
        return {}
    texts: dict[str, set[str]] = defaultdict(set)
    for pair in pairs:
        texts[pair.varied.sent.suite] |= {old for _, old, _ in pair.differences() if old}
    new = {suite: [m for m in masks if any(re.search(m, t) for t in each)] for suite, each in texts.items()}
    return {suite: [*cassettes.masks.get(suite, ()), *each] for suite, each in new.items() if each}


def _untried(second: Receipt, pairs: Sequence[_Pair], others: Survey) -> Iterator[str]:
    suites = {pair.varied.sent.suite for pair in pairs}
    for each in second.manifest.suites:
        if (name := each.name.partition(".")[0]) in suites and len(each.selected) < len(each.cases):
            suites.remove(name)
            yield f"It was not tried on the cases of {name} that did not run. Run them before you paste it."
    if not (others.is_whole or _are_suites(pairs)):
        yield "Not all recordings could be read. Before you paste it, see that it matches no others."
