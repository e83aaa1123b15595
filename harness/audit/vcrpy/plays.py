"""Watches vcrpy answer requests from its cassettes, and refuse them."""

import contextlib
import functools
import sys
import threading
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, NamedTuple

from harness.audit.vcrpy.lazy_patches import Changes, LazyPatches


@dataclass(frozen=True, slots=True)
class Play:
    """A request that reached a cassette. The objects are vcrpy's."""

    cassette: Any
    raw: Any  # as it was sent
    filtered: Any  # as the project's filters left it
    index: int | None  # of the interaction that answered it. None: vcrpy refused it
    is_in_turn: bool = True  # no other thread or task was sending, so the test chose its place in the order


class _Sender(NamedTuple):
    """Who sent a request."""

    is_tests_thread: bool
    task: object  # None outside an event loop
    alive: Collection[object] | None  # the loop's tasks at that moment. None: it does not tell


class Plays:
    """The plays that have not been judged yet."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Play, _Sender]] = deque()
        self._tests_thread = threading.get_ident()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Note each play. What vcrpy does is not changed."""
        with LazyPatches() as patches:
            patches.on_import("vcr.cassette", self._watch_answers)
            patches.on_import("vcr.errors", self._watch_refusals)
            yield

    def take(self) -> list[list[Play]]:
        """Return the plays since the last time, in one list for each cassette."""
        by_cassette: dict[int, list[tuple[Play, _Sender]]] = {}
        while self._waiting:
            play, sender = self._waiting.popleft()
            by_cassette.setdefault(id(play.cassette), []).append((play, sender))
        taken = []
        for own in by_cassette.values():
            in_turn = _are_in_turn([sender for _, sender in own])
            taken.append(
                [replace(play, is_in_turn=each) for (play, _), each in zip(own, in_turn, strict=True)]
            )
        return taken

    def _watch_answers(self, module: ModuleType) -> Changes:
        play_response = module.Cassette.play_response

        @functools.wraps(play_response)
        def watched(cassette: Any, request: Any) -> Any:
            response = play_response(cassette, request)
            index = next(index for index, (_, stored) in enumerate(cassette.data) if stored is response)
            self._note(cassette, request, index)
            return response

        return [(module.Cassette, "play_response", watched)]

    def _watch_refusals(self, module: ModuleType) -> Changes:
        """Every stub builds this error. It is noted before it is raised, so an app cannot swallow it."""
        refusal = module.CannotOverwriteExistingCassetteException
        build = refusal.__init__

        @functools.wraps(build)
        def watched(error: Exception, *arguments: Any, **options: Any) -> None:
            self._note(options["cassette"], options["failed_request"], None)
            build(error, *arguments, **options)

        return [(refusal, "__init__", watched)]

    def _note(self, cassette: Any, request: Any, index: int | None) -> None:
        filtered = cassette.filter_request(request)
        if filtered:
            self._waiting.append((Play(cassette, request, filtered, index), self._sender()))

    def _sender(self) -> _Sender:
        is_tests_thread = threading.get_ident() == self._tests_thread
        asyncio, trio = sys.modules.get("asyncio"), sys.modules.get("trio")
        # Each raises this where its loop is not running.
        with contextlib.suppress(RuntimeError):
            if asyncio:
                return _Sender(is_tests_thread, asyncio.current_task(), asyncio.all_tasks())
        with contextlib.suppress(RuntimeError):
            if trio:
                return _Sender(is_tests_thread, trio.lowlevel.current_task(), None)
        return _Sender(is_tests_thread, None, ())


def _are_in_turn(senders: Sequence[_Sender]) -> list[bool]:
    """Return, for each sender of one cassette's requests, whether no other could have come before it."""
    tasks = {sender.task for sender in senders if sender.task is not None}
    racing = set()
    for sender in senders:
        beside = tasks if sender.alive is None else tasks.intersection(sender.alive)
        if len(beside) > 1:
            racing |= beside
    # One thread of a pool may take all its jobs today and not tomorrow. Only a single task has an order.
    elsewhere = {sender.task for sender in senders if not sender.is_tests_thread}
    is_one_task = len(elsewhere) == 1 and None not in elsewhere
    in_turn = []
    for sender in senders:
        was_alone = sender.task not in racing or len(sender.alive or ()) == 1
        in_turn.append(was_alone and (sender.is_tests_thread or is_one_task))
    return in_turn
