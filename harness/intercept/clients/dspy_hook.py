"""DSPy's requests pass through lm15. This keeps its cache from answering them before they get that far.

Across cases it would hide calls from the gate, and on disk it would hand replayed replies to the real app.
"""

import copy
import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from harness.recording.recorder import Recorder
from harness.recording.scope import Scope


def patch(module: ModuleType, recorder: Recorder) -> list[tuple[type, str, Any]]:
    """Return the attributes to set on DSPy's cache, so that each sample has an empty one of its own."""
    memories: WeakKeyDictionary[Scope, dict[tuple[Any, int], dict[str, Any]]] = WeakKeyDictionary()

    def in_use(cache: Any) -> Any:
        if (scope := recorder.scope()) is None:
            return cache
        own = copy.copy(cache)
        own.enable_memory_cache = cache.enable_memory_cache or cache.enable_disk_cache
        own.enable_disk_cache = False
        own.memory_cache = memories.setdefault(scope, {}).setdefault((cache, scope.sample), {})
        return own

    def redirected(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(cache: Any, *arguments: Any, **options: Any) -> Any:
            return method(in_use(cache), *arguments, **options)

        return call

    names = ("get", "put", "reset_memory_cache")
    return [(module.Cache, name, redirected(getattr(module.Cache, name))) for name in names]
