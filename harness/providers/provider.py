"""What a provider's module declares. These are named tuples, which cost less at start-up than dataclasses."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from harness.models import Call, Operation
from harness.providers.framing import Event
from harness.providers.reply import ParsedReply
from harness.providers.values import Json

NewFinish = Literal["stop", "length"]


class ApiReader(NamedTuple):
    """The functions that read one API."""

    # Sets the call's messages, tools and JSON mode.
    read_request: Callable[[Call, Json], None]
    # Notes where the answer stands, and sets the id, finish and tokens of `reply.call`.
    read_reply: Callable[[ParsedReply], None]
    # Rewrites the finish reason in the events, for a fault. Embeddings and rankings have none.
    set_finish: Callable[[Sequence[Event], NewFinish], None] = lambda events, finish: None
    operation: Operation = "chat"


class ErrorReply(NamedTuple):
    """An error as a provider sends it."""

    status: int
    body: Json
    headers: Mapping[str, str] = {}


Errors = Mapping[str, ErrorReply]  # by cause: rate_limit, server_error and credits


class Route(NamedTuple):
    """The requests that one reader reads, on any host."""

    path: str  # a pattern for the end of the path; its group `model` names the model
    reader: ApiReader
    fields: tuple[str, ...] = ()  # the body has one of these, if any are given
    generic: bool = False  # other services use such a path too: the request must name a model
    method: str = "POST"  # a GET fetches the answer of a background job
    any_shape: bool = False  # it passes on whatever a model's maker sends, so an unknown shape is no error
    told_by_reply: bool = False  # on any host, only its reply says that it is a model call
    errors: Errors = {}  # where they are not its provider's


class Provider(NamedTuple):
    """All that we know of one provider."""

    name: str  # as a call shows it
    host: str = ""  # a pattern for the end of its host names
    port: int | None = None  # names it on any other host
    routes: tuple[Route, ...] = ()  # none if it serves only other providers' APIs
    errors: Errors = {}  # what `harness faults` sends on its routes
    rewrites_errors: bool = False  # its hosts send these on other providers' routes too
    own_statuses: Mapping[int, str] = {}  # the cause of each status that means something else elsewhere
    price_list: str | None = None  # its id in genai-prices, where a model's name alone finds no price
    unpriced: bool = False  # no listed price applies to its calls
    key_variables: tuple[str, ...] = ()  # an imported call names these, so that its replay needs no key
    takes_any_key_variable: bool = False  # they are names for one key, so replay sets only one
    key_hosts: tuple[str, ...] = ()  # here that holds for every request, such as for a list of models
    url_variables: tuple[str, ...] = ()  # those that may hold its base URL
    # By variable, where its value is no plain URL: what gives the URL, or raises `ValueError`.
    url_readers: Mapping[str, Callable[[str], str]] = {}
