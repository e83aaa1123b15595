"""A recorded reply on its way back to the app."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from harness.tape.format import ClientError
from harness.wire.call import Exchange

_PATIENCE_MARGIN = 2.0


@dataclass(slots=True)
class Playback:
    """A hook gives the app the status, headers and chunks, if a reply began, and then the ending.

    complete: the end of the body. cut, timeout, connect: the client's own exception, `error` where it can.
    cancelled: wait `patience` seconds for the app to give up again, then `overrun`. abandoned: `overrun`.
    """

    exchange: Exchange
    error: ClientError | None
    seconds: float
    overrun: Callable[[], NoReturn]  # the app wants more than was recorded: a miss

    @property
    def patience(self) -> float:
        return self.seconds + _PATIENCE_MARGIN
