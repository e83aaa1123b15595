"""Taking a secret out of the files that were written before it was known to be one."""

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path
from urllib.parse import unquote

from harness.data import map_strings
from harness.errors import DamagedFile
from harness.files import write_whole
from harness.models import Request, header_lines
from harness.providers.values import obj
from harness.rewrite.secrets.altered import add_altered_forms
from harness.rewrite.secrets.credentials import NAMES_FOLDER, is_guessable
from harness.rewrite.secrets.known import Secret, Secrets, write_note
from harness.rewrite.secrets.private import DIGEST, digest
from harness.rewrite.secrets.scrub_reply import with_stand_ins
from harness.rewrite.secrets.shapes import HEX, is_random
from harness.rewrite.strings import Span, edit_strings
from harness.rewrite.substitution import edit_request, merged, replaced
from harness.settings import RUNS, SHARED, TRACES
from harness.store.bodies import Body, compact_fields, readable_fields
from harness.store.cassettes import Cassettes
from harness.store.folder import SHORT_NAME, Folder, RecordingFile, is_loose
from harness.store.format import Credential, Recording, Take
from harness.store.signers import PROMPT, TEXT, tag_of
from harness.wire.json_body import parse_json

# A stream may spell a secret out piece by piece, and a packed body shows nothing of what it holds.
_MAY_HIDE_ONE = re.compile(r'"(text": \[|base64":|deflated":)')


@dataclass
class Swept:
    """What a sweep did and saw."""

    renamed: dict[str, str] = field(default_factory=dict)  # files' names, and takes' as a row has them
    older: list[Path] = field(default_factory=list)  # files from before the run that held a secret
    left: set[Path] = field(default_factory=set)  # those of an earlier release, which still do
    doubtful: set[Path] = field(default_factory=set)  # older ones with a text that is now sent as a key
    notes: dict[Path, Secret] = field(default_factory=dict)  # those that it wrote
    handed: set[str] = field(default_factory=set)  # the stand-ins that it put in effects' replies
    words: set[Secret] = field(default_factory=set)  # those that a new recording holds as they are
    guessable: bool = False  # a new recording holds the digest of a short one


def strings_in(data: object) -> set[str]:
    """Return each string in JSON-like data, keys included."""
    found: set[str] = set()

    def note(text: str) -> str:
        found.add(text)
        return text

    map_strings(data, note)
    return found


def words_in(text: str, secrets: Secrets) -> set[Secret]:
    """Return the credentials that a text holds as plain words."""
    words = (each for each in secrets.words if each.origin != "reply" and each.value in text)
    return {each for each in words if re.search(rf"(\\[nt]|\b){re.escape(each.value)}\b", text)}


class Sweep:
    """One pass over a project's files, while nothing else writes them.

    `since` is when the run began, in nanoseconds by the file system's clock. `started` is the same by ours,
    which may differ, as a take has it.
    """

    def __init__(self, cassettes: Cassettes, since: int, started: str = "") -> None:
        self._cassettes, self._project = cassettes, cassettes.project
        self._since, self._started = since, started
        self._secrets = cassettes.scrubber.secrets
        add_altered_forms(self._secrets)
        # A request holds the digest of what only might have been a secret then.
        self._by_digest = {digest(secret.value): secret for secret in self._secrets}
        self._outdated = self._secrets.outdated_digests()
        self._for_older = Secrets()  # those that are taken out of files from before the run
        self._doubtful = Secrets()  # those for which such a file is only named
        self._in_requests: set[str] = set()
        self._swept = Swept()

    def run(self) -> Swept:
        """Sweep them all, unless the run has recorded nothing."""
        project, swept = self._project, self._swept
        if not any(map(self._is_new, project.cassettes.rglob("*.json"))):
            return swept
        suspects = [(folder, suite, *self._suspects(folder)) for folder, suite in self._folders()]
        kept = {
            value for folder, _, names, _ in suspects for value in self._kept_by_old_effects(folder, names)
        }
        for secret in self._secrets:
            # An older file is changed only for what cannot stand in it by chance.
            may_be_id = secret.origin == "reply" and HEX.fullmatch(secret.value)
            if is_random(secret.value) and not may_be_id and secret.value not in kept:
                self._for_older.take_over(secret)
            elif secret.origin == "request" and secret.value not in kept:
                self._doubtful.take_over(secret)
        for folder, suite, names, parts in suspects:
            for name in names:
                with contextlib.suppress(DamagedFile):  # it is named when a request needs it
                    self._sweep_recording(folder, suite, name)
            unused = folder.parts.unused(list(map(folder.file, folder.names()))) if parts else []
            for path in set(parts).intersection(unused):
                path.unlink()
        for path in project.cassettes.glob(f"*/{TRACES}/*.json"):
            _sweep_text(path, self._for_older)
        for path in project.baselines.rglob("*.json"):
            self._sweep_baseline(path)
        for pattern in ("*.json", "*.html"):
            for path in (project.root / ".harness").rglob(pattern):
                _sweep_text(path, self._for_older)
                if self._is_new(path):
                    _sweep_text(path, self._doubtful)
        for secret in filter(None, map(self._secrets.get, self._in_requests)):
            # Replay must know it when the app first uses it, unless that is after a reply has told of it.
            if secret.stand_in not in swept.handed and (note := write_note(project.cassettes, secret)):
                swept.notes[note] = secret
        return swept

    def _sweep_baseline(self, path: Path) -> None:
        """Only its outputs and labels, since its files are named and ordered by the rest."""
        text = _read(path)
        if not self._secrets.finder.anchors_in(text):
            return
        data = parse_json(text.encode())
        if not isinstance(data, dict):
            return
        for row in map(obj, data.get("rows") or [data]):
            row.pop("output", None)
            row.pop("expected", None)
            row.pop("stages", None)
        if _sweep_text(path, self._for_older, strings_in(data)):
            self._swept.older.append(path)

    def _folders(self) -> Iterator[tuple[Folder, str]]:
        top = self._project.cassettes
        for path in [*top.glob("*"), *top.glob("_staged/*"), *top.glob(f"_staged/*/{SHARED}")]:
            if path.is_dir() and path not in (top / NAMES_FOLDER, top / "_staged"):
                suite = unquote(path.name)
                yield self._cassettes.folder(path, suite), suite
                if (path / RUNS).is_dir() and path.parent == top:
                    yield self._cassettes.folder(path / RUNS, suite), suite

    def _is_new(self, path: Path) -> bool:
        return path.stat().st_mtime_ns >= self._since

    def _may_hold_one(self, text: str) -> bool:
        return bool(self._secrets.finder.anchors_in(text) or self._digested_in(text))

    def _digested_in(self, text: str) -> list[Secret]:
        return list(filter(None, map(self._by_digest.get, DIGEST.findall(text))))

    def _suspects(self, folder: Folder) -> tuple[list[str], list[Path]]:
        """Return the recordings and the parts that may hold a secret."""
        parts = [path for path in folder.parts.path.glob("*.json") if self._may_hold_one(_read(path))]
        names = []
        for name in folder.names():
            text = _read(folder.file(name))
            may_hide_one = self._is_new(folder.file(name)) and _MAY_HIDE_ONE.search(text)
            if may_hide_one or (parts and "@part:" in text) or self._may_hold_one(text):
                names.append(name)
        return names, parts

    def _kept_by_old_effects(self, folder: Folder, names: list[str]) -> Iterator[str]:
        """Yield the secrets in replies that an earlier release stored.

        It hid them in some later requests and not in others, and no stand-in would find both kinds.
        """
        for name in names:
            with contextlib.suppress(DamagedFile):
                recording = folder.read(name)
                for take in recording.takes if recording else ():
                    if take.credentials is None and (take.step or take.token or is_loose(name)):
                        text = f"{take.headers} {take.content.decode(errors='replace')}"
                        if values := self._secrets.finder.values_in(text):
                            self._swept.left.add(folder.file(name))
                            yield from values

    def _new_request_spans(self, text: str) -> list[Span]:
        spans = self._secrets.spans(text)
        for found in DIGEST.finditer(text):
            secret = self._by_digest.get(found[0])
            if secret and not secret.is_word:
                spans.append((*found.span(), digest(secret.marker)))
        return merged(spans)

    def _sweep_recording(self, folder: Folder, suite: str, name: str) -> None:
        swept, is_new = self._swept, self._is_new(folder.file(name))
        secrets = self._secrets if is_new else self._for_older
        recording, request = folder.read(name), folder.request(name)
        assert recording
        clean = edit_request(request, self._new_request_spans if is_new else secrets.spans)
        old_key = None if clean is request else self._cassettes.keying_for(suite).key(request)
        takes = [self._sweep_take(take, secrets, old_key) for take in recording.takes]
        if is_new:
            replies = [take.content.decode(errors="replace") for take in takes]
            text = "\n".join([_text_of(clean), *replies, *(" ".join(take.says or ()) for take in takes)])
            swept.words |= words_in(text, secrets)
            swept.guessable |= any(is_guessable(each.value) for each in self._digested_in(text))
        elif self._doubtful.finder.values_in(_read(folder.file(name)) + _text_of(request)):
            swept.doubtful.add(folder.file(name))
        if is_new:
            takes = [self._with_markers(take) for take in takes]
        if is_new and clean is not request:
            takes = [self._with_credentials(take, request) for take in takes]
        if clean is request and takes == recording.takes:
            return
        if not is_new:
            swept.older.append(folder.file(name))
        found = RecordingFile(name, recording.model_copy(update={"takes": takes}), folder)
        folder.write(name, found.recording, clean)
        new_name = name
        if clean is not request:
            text = _text_of(request)
            self._in_requests |= secrets.finder.values_in(text)
            self._in_requests |= {secret.value for secret in self._digested_in(text)}
            new_name = name if is_loose(name) else self._rekey(found, suite, is_new=is_new)
        swept.renamed[name] = new_name
        for old, new in zip(recording.takes, takes, strict=True):
            swept.renamed[f"{name[:SHORT_NAME]}:{old.digest()}"] = f"{new_name[:SHORT_NAME]}:{new.digest()}"

    def _with_markers(self, take: Take) -> Take:
        """Have replay give each stand-in the marker that the swept requests have for it."""
        stand_ins = [
            each.model_copy(update={"marker": self._outdated.get(each.marker or "", each.marker)})
            for each in take.stand_ins
        ]
        return take.model_copy(update={"stand_ins": stand_ins})

    def _with_credentials(self, take: Take, request: Request) -> Take:
        """Keep apart the secrets in a request's body, which the placeholder is about to make alike."""
        is_effect = bool(take.step or take.token)
        values = self._secrets.finder.values_in(request.body.decode(errors="replace"))
        tags = sorted(tag_of(self._secrets[value].stand_in) for value in values if self._secrets.knows(value))
        if not tags or (is_effect and take.credentials is None):
            return take
        late = [Credential(place=TEXT if is_effect else PROMPT, tag=tag) for tag in tags]
        return take.model_copy(update={"credentials": [*(take.credentials or ()), *late]})

    def _sweep_take(self, take: Take, secrets: Secrets, old_key: str | None) -> Take:
        """`old_key` is that of its request, if the sweep changes that."""
        response, old = take.response(), take.model_dump()
        clean = with_stand_ins(secrets, response)
        content = b"".join(clean.chunks)
        new = old | map_strings(
            {name: old[name] for name in ("says", "error", "masked", "reason")}, secrets.text
        )
        if clean.headers != header_lines(response.headers):
            new["headers"] = [f"{name}: {value}" for name, value in clean.headers]
        if content != take.content:
            sizes = [len(chunk) for chunk in clean.chunks if chunk]
            new |= dict.fromkeys(Body.model_fields) | {"chunks": sizes if len(sizes) > 1 else None}
            new |= compact_fields(content) if take.deflated else readable_fields(content)
        if new != old:
            # The stand-in of a JWT has its claims, and they may hold another secret.
            earlier = [
                s.model_copy(
                    update={"text": replaced(s.text, secrets.finder.spans(s.text, secrets.in_reply))}
                )
                for s in take.stand_ins
            ]
            new["stand_ins"] = [*earlier, *(s for s in clean.stand_ins if s not in earlier)]
            if take.step or take.token:
                new["issued"] = True
                self._swept.handed.update(each.text for each in clean.stand_ins)
        if take.step and (old_key or content != take.content):
            step = take.step
            kept = {
                "swept_key": step.swept_key or old_key,
                "swept_digest": step.swept_digest or take.digest(),
            }
            new["step"] = step.model_copy(update=kept)
        return take if new == old else Take(**new)

    def _rekey(self, found: RecordingFile, suite: str, *, is_new: bool) -> str:
        """Move a recording to where its changed request is looked for, and return its name there."""
        folder, recording, request = found.folder, found.recording, found.request()
        key = self._cassettes.key_of(found, suite)
        name, twin = folder.name_for(key), None
        for other in (name, *folder.older_names(key)):
            if other != found.name and (twin := folder.read(other)):
                name = other
                break
        if twin and twin.case != recording.case and recording.case is not None and not recording.private:
            # Another case has its own reply to what is now the same request.
            private = RecordingFile(found.name, recording.model_copy(update={"private": True}), folder)
            return self._rekey(private, suite, is_new=is_new)
        if twin is None:
            folder.write(name, recording, request)
        elif is_new:
            folder.write(name, _joined(twin, recording, self._started), request)
        if name != found.name:
            folder.file(found.name).unlink()
        return name


def _sweep_text(path: Path, secrets: Secrets, names: Collection[str] = ()) -> bool:
    """Sweep a file that holds outputs, but for these texts of it, and return whether that changed it."""
    content = path.read_bytes()
    if not secrets.finder.anchors_in(content.decode(errors="replace")):
        return False

    def find(text: str) -> list[Span]:
        return [] if text in names else secrets.finder.spans(text, lambda value: secrets[value].marker)

    edited = b"".join(edit_strings("text/", [content], find))
    if edited != content:
        write_whole(path, edited)
    return edited != content


def _joined(there: Recording, swept: Recording, started: str) -> Recording:
    """Return a recording with the takes of the same request, as it was sent before its secret was known.

    The run's own takes come first, since only later requests can have been given an older one.
    """

    def is_replaced(take: Take) -> bool:
        return take.recorded_at < started and bool(take.step and take.step.swept_key)

    def place(take: Take) -> tuple[int, bool, str]:
        return take.sample, take.recorded_at < started, take.recorded_at

    takes, counts = [], Counter[int]()
    for take in sorted([*swept.takes, *filterfalse(is_replaced, there.takes)], key=place):
        takes.append(take.model_copy(update={"n": counts[take.sample]}))
        counts[take.sample] += 1
    return there.model_copy(update={"takes": takes})


def _read(path: Path) -> str:
    return path.read_text("utf-8", "replace")


def _text_of(request: Request) -> str:
    return "\n".join([request.url, *request.headers.values(), request.body.decode(errors="replace")])
