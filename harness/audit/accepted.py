"""The requests that `harness accept --vcr` has accepted: a file for each cassette, with no prompt in it."""

import json
import re
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

from harness.audit.forms import Form, Mask, digest_of, masked
from harness.audit.observed import Difference
from harness.errors import DamagedFile
from harness.files import portable_name
from replay_harness_roots import VCR_BASELINE

HEAD = "gate.json"  # keeps the folder in git when nothing is stale
VERSION_FIELD, VERSION = "harness_vcr", 1
_OURS = re.compile(r".*-[0-9a-f]{12}\.json")
_LONGEST_STEM = 40  # Windows limits a whole path to 260 characters


class NewerFile(DamagedFile):
    """A later release wrote it, so it must not be written anew."""


@dataclass(frozen=True, slots=True)
class AcceptedRequest:
    """A request that may differ from its cassette's, in just one way."""

    test: str
    reason: str
    edits: tuple[str, ...]  # see `mark_of`
    recorded: str | None  # the digest of the request whose reply it gets. None: it gets none
    sent: str  # the digest of its own form, under the masks
    masks: tuple[Mask, ...] = ()

    def covers(self, sent: Form, recorded: str | None) -> bool:
        """Return whether a request is this one, and gets the same recording."""
        return recorded == self.recorded and digest_of(masked(sent, self.masks)) == self.sent

    def as_data(self) -> dict[str, Any]:
        """Return it as its file holds it."""
        data = asdict(self) | {"masks": [mask._asdict() for mask in self.masks]}
        return {name: value for name, value in data.items() if value or name == "recorded"}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        """Return the request that a file holds. Raises what any wrong type would."""
        masks = (
            Mask(tuple(each["place"]), int(each["at"]), re.compile(each["pattern"]).pattern)
            for each in data.get("masks", ())
        )
        edits = tuple(map(str, data.get("edits", ())))
        return cls(
            str(data["test"]),
            str(data["reason"]),
            edits,
            data["recorded"] and str(data["recorded"]),
            str(data["sent"]),
            tuple(masks),
        )


class Accepted:
    """One project's accepted requests."""

    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, root / VCR_BASELINE
        self._read: dict[str, dict[str | None, list[AcceptedRequest]]] = {}

    def path_for(self, cassette: str) -> Path:
        """Return the file for a cassette. The digest parts names that a cut or a file system would join."""
        stem = portable_name(PurePosixPath(cassette).stem)[:_LONGEST_STEM]
        return self.folder / f"{stem}-{digest_of(cassette)[:12]}.json"

    def _by_recording(self, cassette: str) -> dict[str | None, list[AcceptedRequest]]:
        if cassette not in self._read:
            path, requests = self.path_for(cassette), defaultdict(list)
            for request in self.read(path)[1] if path.exists() else ():
                requests[request.recorded].append(request)
            self._read[cassette] = dict(requests)
        return self._read[cassette]

    def has(self, cassette: str, sent: Form, recorded: str | None) -> bool:
        """Return whether a request is accepted. Raises `DamagedFile`."""
        return any(each.covers(sent, recorded) for each in self._by_recording(cassette).get(recorded, ()))

    def like(self, cassette: str, recorded: str | None) -> list[AcceptedRequest]:
        """Return the accepted requests that get one recording. A damaged file has none."""
        try:
            return self._by_recording(cassette).get(recorded, [])
        except DamagedFile:  # the gate names it, and `accept --vcr` writes it anew
            return []

    def covers(self, difference: Difference) -> bool:
        """Return whether a request that an audit has seen is accepted. A damaged file accepts none."""
        earlier = self.like(difference.cassette, difference.recorded_digest)
        return any(each.covers(difference.sent, difference.recorded_digest) for each in earlier)

    def files(self) -> list[Path]:
        """Return the files of all cassettes."""
        return sorted(path for path in self.folder.glob("*.json") if is_of_a_cassette(path.name))

    def read(self, path: Path) -> tuple[str, list[AcceptedRequest]]:
        """Return a file's cassette and its requests. Raises `DamagedFile`."""
        shown = path.relative_to(self.root).as_posix()
        try:
            return self.parse(path.read_bytes(), shown)
        except OSError as error:
            raise DamagedFile(f"{shown} cannot be read: {error.strerror}.") from None

    @staticmethod
    def parse(content: bytes, shown: str) -> tuple[str, list[AcceptedRequest]]:
        """Return the same of a file's bytes. `shown` is its name in a message."""
        try:
            data = json.loads(content)
            if data[VERSION_FIELD] > VERSION:
                raise NewerFile(f"{shown} is from a newer harness. Upgrade replay-harness.")
            return str(data["cassette"]), [AcceptedRequest.from_data(each) for each in data["requests"]]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, re.error):
            raise DamagedFile(
                f"{shown} is damaged, or has a merge conflict. Restore it from git, or write it anew:  "
                'harness accept --vcr --reason "..."'
            ) from None


def is_of_a_cassette(name: str) -> bool:
    """Return whether a file of this name in the folder holds a cassette's accepted requests."""
    return _OURS.fullmatch(name) is not None


def text_of(cassette: str, requests: list[AcceptedRequest]) -> str:
    """Return the file for a cassette's accepted requests."""
    data = {VERSION_FIELD: VERSION, "cassette": cassette, "requests": [each.as_data() for each in requests]}
    return json.dumps(data, indent=1) + "\n"
