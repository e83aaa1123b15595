"""What setting a request against a traced call or tool comes to, and the texts in which they are compared."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from harness.rewrite.secrets.credentials import OWN_PLACEHOLDER, PLACEHOLDER
from harness.rewrite.secrets.private import DIGEST
from harness.store.key import Keying
from harness.traces.model import TracedCall, TracedTool

Step = TracedCall | TracedTool

_WHOLE_NUMBER = re.compile(r'"(?:[^"\\]++|\\.)*+"|(?<=\d)\.0\b')


@dataclass
class Comparison:
    """A request beside one step of a trace."""

    step: Step
    # By place: the trace's text and the request's. None is absent.
    differences: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    lost: list[str] = field(default_factory=list)  # what the request has, and the trace says nothing of

    def compare(self, place: str, traced: str | None, sent: str | None, keying: Keying) -> None:
        """Note a difference, unless the texts are the same but for masks and for which secret is hidden."""
        if traced == sent:
            return
        if traced is None or sent is None or comparable(traced, keying) != comparable(sent, keying):
            self.differences[place] = traced, sent


def comparable(text: str, keying: Keying) -> str:
    """Return a text under a suite's masks, and with one marker for each secret.

    What an import knew only by its shape, a run may know as a variable's.
    """
    return keying.masked(DIGEST.sub(PLACEHOLDER, OWN_PLACEHOLDER.sub(PLACEHOLDER, text)))


def as_json(value: Any) -> str:
    """Return data as a text that no tracer's spelling changes: they sort keys, and write 1.0 as 1."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return _WHOLE_NUMBER.sub(lambda found: found[0].removeprefix(".0"), text)
