"""The `Rewrite`: a rule by which files hold one text where the app has another."""

from collections.abc import Callable
from typing import Protocol

from harness.rewrite.strings import Span


class Rewrite(Protocol):
    """Finds what to replace in a text, in both directions.

    Each method returns `(start, end, replacement)` spans, and not the new text, because a stream may split
    a value over several events. Any thread may call them.

        class Tenant:
            def to_stored(self, text):
                return [(*found.span(), "<tenant>") for found in re.finditer(re.escape(tenant()), text)]

            def to_present(self, text):
                return [(*found.span(), tenant()) for found in re.finditer("<tenant>", text)]
    """

    def to_stored(self, text: str) -> list[Span]:
        """Return where a request, a live reply or an output has a value of this run, and what files hold."""

    def to_present(self, text: str) -> list[Span]:
        """Return where a recorded reply has what files hold, and the value that it has in this run."""


# Called once for each scope, so that what a rewrite remembers of one case never reaches another.
RewriteFactory = Callable[[], Rewrite]
