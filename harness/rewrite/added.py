"""Running the rewrites that come from outside the package, so that none can uncover a secret."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Literal
from urllib.parse import quote

from harness.errors import HarnessError
from harness.models import Headers, Request, Response
from harness.providers.decode import decode
from harness.rewrite.paths import PATH_MARKER
from harness.rewrite.protocol import Rewrite, RewriteFactory
from harness.rewrite.secrets.finder import unquoted
from harness.rewrite.secrets.known import Change
from harness.rewrite.secrets.private import MARKER
from harness.rewrite.secrets.scrub import Scrubber
from harness.rewrite.secrets.scrub_reply import scrub_reply
from harness.rewrite.strings import Span, edit_strings
from harness.rewrite.substitution import edit_bytes, edit_response, edit_text, longest


class AddedRewrites:
    """The `Rewrite` that all of one scope's added ones make together.

    The scrubber knows a secret by its text, by its field's name or by its URL, and a rewrite may change
    any of those. So each `stored_` method gives them only what has been scrubbed. Its caller scrubs the
    result as well, since a rewrite may put anything in.

    They get texts as the app does, without the escapes of JSON or of a URL.
    """

    def __init__(self, scrubber: Scrubber, factories: Iterable[RewriteFactory]) -> None:
        self._scrubber = scrubber
        self._rewrites = [make() for make in factories]

    def stored_request(self, scrubbed: Request, content_type: str) -> Request:
        """Return a scrubbed request rewritten, or the same object if nothing is found."""
        address, mark, query = scrubbed.url.partition("?")
        in_form = partial(self._in_url, is_form=True)
        url = edit_text(address, self._in_url) + mark + edit_text(query, in_form)
        headers = {name: edit_text(value, self.to_stored) for name, value in scrubbed.headers.items()}
        if "x-www-form-urlencoded" in content_type and not scrubbed.body.startswith((b"{", b"[")):
            body = edit_bytes(scrubbed.body, in_form)
        else:
            body = b"".join(edit_strings(content_type, [scrubbed.body], self.to_stored))
        rewritten = Request(scrubbed.method, url, headers, body)
        if rewritten == scrubbed:
            return scrubbed
        return rewritten

    def _in_url(self, text: str, *, is_form: bool = False) -> list[Span]:
        plain, starts = unquoted(text.replace("+", " ") if is_form else text)
        return [(starts[start], starts[end], quote(new)) for start, end, new in self.to_stored(plain)]

    def stored_reply(self, request: Request, response: Response, key: str) -> tuple[Response, dict[str, Any]]:
        """Return a live response scrubbed and rewritten, and the fields of its take that tell of secrets."""
        scrubber, call = self._scrubber, decode(request, response)
        clean = scrub_reply(scrubber, call, key, may_hand_out=not call.provider)
        scrubber.secrets.add_recorded(clean.stand_ins)  # or they would be taken for secrets in their turn
        error = response.error and replace(response.error, message=scrubber.text(response.error.message))
        response = replace(response, headers=Headers(clean.headers), chunks=clean.chunks, error=error)
        fields = {"stand_ins": clean.stand_ins, "token": clean.token, "issued": clean.issued}
        return edit_response(response, self.to_stored), fields

    def stored_text(self, text: str) -> str:
        """Return an output's text scrubbed and rewritten, or as it is if nothing is found."""
        scrubbed = self._scrubber.text(text)
        rewritten = edit_text(scrubbed, self.to_stored)
        if rewritten == scrubbed:
            return text
        return rewritten

    def to_stored(self, text: str) -> list[Span]:
        spans = self._spans("to_stored", text)
        if not spans:
            return []
        ours = self._markers_in(text)
        spans = [span for span in spans if not any(span[0] < end and start < span[1] for start, end in ours)]
        spans = longest(spans)
        for start, end, new in spans:
            self._scrubber.secrets.note_change(Change(text[start:end], new))
        return spans

    def to_present(self, text: str) -> list[Span]:
        return longest(self._spans("to_present", text))

    def _markers_in(self, text: str) -> list[tuple[int, int]]:
        """Return where a text has our own markers and stand-ins, which replay must find whole."""
        places = [found.span() for pattern in (MARKER, PATH_MARKER) for found in pattern.finditer(text)]
        return places + self._scrubber.secrets.stand_ins_in(text)

    def _spans(self, method: Literal["to_stored", "to_present"], text: str) -> list[Span]:
        """Return what each rewrite finds. Raises `HarnessError` if one fails, or gives no spans."""
        spans = []
        for rewrite in self._rewrites:
            try:
                found = list(getattr(rewrite, method)(text))
            except Exception as error:
                raise self._failure(rewrite, method, f"raised {type(error).__name__}: {error}") from error
            if not all(_is_span(each, text) for each in found):
                words = "must return a list of (start, end, replacement), each for a part of its text"
                raise self._failure(rewrite, method, words)
            spans += found
        return spans

    def _failure(self, rewrite: Rewrite, method: str, words: str) -> HarnessError:
        return HarnessError(self._scrubber.text(f"The rewrite {type(rewrite).__name__}.{method} {words}."))


def _is_span(value: object, text: str) -> bool:
    match value:
        case (int(start), int(end), str()):
            return 0 <= start < end <= len(text)
    return False
