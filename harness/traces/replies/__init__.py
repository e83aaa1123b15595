"""Writing a traced answer as the reply that a request asks for: in its provider's dialect, streamed or not."""

from harness.models import Request, Response
from harness.traces.model import Answer


class CannotWrite(Exception):
    """Says why an answer cannot be given to a request, in words that follow "Its traced reply"."""


def reply_to(request: Request, answer: Answer, *, call_id: str, at: float) -> Response:
    """Return the response that the request's provider would have sent at this time, or raise `CannotWrite`.

    Ids that the answer lacks are made from `call_id`, so the same arguments give the same bytes.
    """
    raise NotImplementedError
