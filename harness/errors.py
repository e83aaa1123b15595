"""The exceptions, and the vocabulary of layers and causes.

Exception
  HarnessError          carries a message fit to print, with no traceback
    UsageError          bad usage or input: exit 2
    DamagedFile         a recording or baseline that cannot be read: exit 3
    CallRefused         a miss, as seen by a worker thread or a task
    ReplayError         from leaving a `harness.replay` block in which anything was refused
  Unscored              ends a case, or one metric, with a layer and a cause
    ParseError          from harness.parse (also a ValueError)
    AlignError          from harness.align (also a ValueError)
BaseException
  Halt                  a miss, as seen by the main thread: no `except Exception` stops it
"""

from typing import Literal

Layer = Literal["provider", "transport", "model", "parser", "schema", "scorer", "app"]

CAUSES: dict[Layer, tuple[str, ...]] = {
    "provider": ("auth", "credits", "rate_limit", "model_not_found", "bad_request", "server_error"),
    "transport": ("connect", "timeout", "cut_stream", "control_bytes"),
    "model": ("truncated", "refusal", "empty", "not_json"),
    "parser": ("code_fence", "surrounding_text"),
    "schema": ("invalid_fields", "count_mismatch", "id_mismatch"),
    "scorer": ("metric_error",),
    "app": ("exception",),
}
LAYER_OF: dict[str, Layer] = {cause: layer for layer, causes in CAUSES.items() for cause in causes}


class HarnessError(Exception):
    exit_code = 3


class UsageError(HarnessError):
    exit_code = 2


class DamagedFile(HarnessError):
    pass


class CallRefused(HarnessError):
    pass


class ReplayError(HarnessError):
    pass


class Halt(BaseException):
    pass


class Unscored(Exception):
    """There is no usable evidence. `text` is the reply that shows it, where one does."""

    def __init__(self, cause: str, reason: str, text: str | None = None) -> None:
        super().__init__(cause, reason, text)
        self.cause = cause
        self.layer = LAYER_OF[cause]
        self.reason = reason
        self.text = text

    def __str__(self) -> str:
        return self.reason


class ParseError(Unscored, ValueError):
    pass


class AlignError(Unscored, ValueError):
    pass
