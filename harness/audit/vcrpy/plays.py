"""Watches vcrpy answer requests from its cassettes, and refuse them."""

import contextlib
import functools
import sys
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from harness.audit.vcrpy.lazy_patches import Changes, LazyPatches


@dataclass(frozen=True, slots=True)
class Play:
    """A request that reached a cassette. The objects are vcrpy's."""

    cassette: Any
    raw: Any  # as it was sent
    filtered: Any  # as the project's filters left it
    index: int | None  # of the interaction that answered it. None: vcrpy refused it
    is_in_turn: bool  # no other thread or task was sending, so the test chose its place in the order


class Plays:
    """The plays that have not been judged yet."""

    def __init__(self) -> None:
        self._waiting: deque[Play] = deque()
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
        by_cassette: dict[int, list[Play]] = {}
        while self._waiting:
            play = self._waiting.popleft()
            by_cassette.setdefault(id(play.cassette), []).append(play)
        return list(by_cassette.values())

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
            self._waiting.append(Play(cassette, request, filtered, index, self._is_in_turn()))

    def _is_in_turn(self) -> bool:
        if threading.get_ident() != self._tests_thread:
            return False
        asyncio = sys.modules.get("asyncio")
        try:
            return asyncio is None or len(asyncio.all_tasks()) <= 1
        except RuntimeError:  # no loop is running
            return True
