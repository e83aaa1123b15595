"""One of vcrpy's open cassettes, asked in our terms. The project's own filters and matchers decide."""

import threading
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.audit.compare import Comparison
from harness.audit.vcrpy.files import name_of
from harness.audit.vcrpy.plays import Play
from harness.audit.vcrpy.requests import Forms
from harness.data import writable
from harness.imports.vcr_file import BadCassette, Interaction, read_interaction
from harness.models import Headers, Packing, Request, Response
from harness.moving.draft import Orders
from harness.wire import packing
from harness.wire.headers import KEPT_HEADERS, role_of
from harness.wire.on_wire import usual_reason

# Projects filter these as noise, and we look after cookies ourselves.
_PUBLIC = (*KEPT_HEADERS, "accept", "content-type", "cookie", "host")


@dataclass(frozen=True)
class Played:
    """The interaction that a cassette gives for a request."""

    index: int
    is_stale: bool  # the request is not the stored one, and does not only vary
    is_filtered: bool  # the project's filters keep a part of its URL or its body out of cassettes
    hidden_headers: set[str]  # those that they keep out, and that a recording would hold as they are


class OpenCassette:
    """Wraps a `vcr.cassette.Cassette`."""

    def __init__(self, cassette: Any, root: Path, orders: Orders) -> None:
        self._cassette, self._comparison = cassette, Comparison(cassette, root)
        self.name = name_of(cassette._path, root)
        self._played_by_vcrpy = orders.played_in(self.name)
        self._last_sent: dict[str, tuple[Request, Play]] = {}  # by host
        self._lock = threading.Lock()
        self.interactions: list[Interaction] = []
        self.error: str | None = None  # why it answers nothing
        for number, (request, response) in enumerate(cassette.data, 1):
            place = f"{self.name}, interaction {number}"
            try:
                interaction = read_interaction(place, {"request": request._to_dict(), "response": response})
            except BadCassette as error:
                self.error = f"{place}: {error}"
                break
            self.interactions.append(replace(interaction, response=_with_its_head(interaction, response)))

    def played(self) -> set[int]:
        """Return the index of each interaction that has answered a request."""
        return {index for index, count in self._cassette.play_counts.items() if count}

    def play(self, request: Request) -> Played | None:
        """Return the interaction that answers a request, if vcrpy has one, and count it as played."""
        from vcr.request import Request as VcrRequest  # type: ignore[import-untyped]

        raw = VcrRequest(request.method, request.url, request.body, dict(request.headers))
        filtered = self._cassette.filter_request(raw)
        if self.error or not filtered:
            return None
        play = Play(self._cassette, raw, filtered, index=None)
        with self._lock:
            self._last_sent[urlsplit(request.url).netloc] = request, play
            index = self._choose(play)
            if index is None:
                return None
            self._cassette.play_counts[index] += 1
            is_stale = self._is_stale(replace(play, index=index))
        return Played(index, is_stale, _is_filtered(play), _hidden_headers(play))

    def _choose(self, play: Play) -> int | None:
        """Return the interaction that vcrpy would play, or one that it might which holds the very request.

        Threads and tasks send in any order.
        """
        left = set(range(len(self.interactions)))
        if not self._cassette.allow_playback_repeats:
            left -= self.played()
        matching = [int(index) for index, _ in self._cassette._responses(play.raw) if index in left]
        if len(matching) == 1:
            return matching[0]
        # A matcher may go by how one of vcrpy's stubs spells a request, such as an empty body as None.
        candidates = matching or sorted(left.intersection(self._played_by_vcrpy))
        index = self._comparison.first_to_hold(play, candidates, self._played_by_vcrpy)
        if index is None and matching:
            return matching[0]
        return index

    def _is_stale(self, play: Play) -> bool:
        """Judge a request as the audit does, by the masks that it has found."""
        assert play.index is not None
        masks = self._played_by_vcrpy.get(play.index, [])
        differences = self._comparison.differences([play])
        return any(not replace(difference, masks=masks).only_varies for difference in differences)

    def stored_request(self, index: int) -> Request:
        """Return an interaction's request, with today's headers in place of those that were filtered out.

        So a miss shows only the edit, and there is none once the edit is undone.
        """
        request = self.interactions[index].request
        last = self._last_sent.get(urlsplit(request.url).netloc)
        if last is None:
            return request
        today, play = last
        headers = {name: value for name, value in today.headers.items() if name != "content-encoding"}
        for name in self._edited_headers(play, index):
            headers.pop(name, None)
            if name in request.headers:
                headers[name] = request.headers[name]
        return replace(request, headers=headers)

    def _edited_headers(self, play: Play, index: int) -> Collection[str]:
        """Return the headers that an interaction shows to have been otherwise than they are in a request."""
        # Of these few the audit sees whether a cassette would have kept them, so a new one counts too.
        edited: set[str] = set()
        with self._lock:
            differences = list(self._comparison.differences([replace(play, index=index)]))
        for difference in differences:
            assert difference.recorded is not None
            now, then = difference.as_stored["headers"], difference.recorded["headers"]
            edited.update(name for name in KEPT_HEADERS if now.get(name) != then.get(name))
        for name, value in self.interactions[index].request.headers.items():
            is_plain = role_of(name, value) == "plain" and name not in (*KEPT_HEADERS, "cookie")
            if is_plain and play.filtered.headers.get(name) != value:
                edited.add(name)
        return edited


def _hidden_headers(play: Play) -> set[str]:
    return {
        name
        for name, value in play.raw.headers.items()
        if role_of(name, value) == "plain"
        and name not in _PUBLIC
        and play.filtered.headers.get(name) != value
    }


def _is_filtered(play: Play) -> bool:
    """Return whether the project's filters take more out of a URL or a body than its credentials."""
    if (play.raw.uri, play.raw.body) == (play.filtered.uri, play.filtered.body):
        return False
    forms = Forms([play.raw])
    raw, filtered = forms.of(play.raw), forms.of(play.filtered)
    return bool((raw["url"], raw["body"]) != (filtered["url"], filtered["body"]))


def _with_its_head(interaction: Interaction, stored: dict[str, Any]) -> Response:
    """Return a reply as vcrpy gave it to the app: with its phrase, its repeated headers and its packing."""
    reply, status, body = interaction.response, stored.get("status"), stored.get("body")
    if not isinstance(status, dict) or not isinstance(body, dict):  # an older form, which has no phrase
        return reply
    was_packed = isinstance(body.get("string"), bytes) and body["string"] != reply.body
    lines = []
    for name, values in (stored.get("headers") or {}).items():
        if str(name).lower() in reply.headers or (was_packed and str(name).lower() == "content-encoding"):
            listed = values if isinstance(values, list | tuple) else [values]
            lines += [(str(name), _one_line(value)) for value in listed if value is not None]
    reason = _one_line(status.get("message") or usual_reason(status["code"]))
    reply = replace(reply, headers=Headers(lines), reason=reason)
    codings = packing.codings_in(reply.headers.get("content-encoding", ""))
    if codings:
        accepted = interaction.request.headers.get("accept-encoding", "")
        reply.packing = Packing(codings, packing.are_accepted(codings, accepted))
    return reply


def _one_line(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    return writable(" ".join(str(value).split()))
