"""DSPy's requests pass through lm15. This keeps it from fetching its list of models in a case.

The list is over 5 MB, and would belong to whichever case ran first.
"""

import functools
from types import ModuleType
from typing import Any

from harness.capture.recorder import Recorder


def patch(metadata: ModuleType, recorder: Recorder) -> list[tuple[Any, str, Any]]:
    """Return the attributes to set on DSPy, so that a case has the list that came with it."""
    load, lock = metadata._load, metadata._lock

    @functools.wraps(load)
    def load_bundled() -> Any:
        if metadata._data is not None or recorder.context() is None:
            return load()
        import pytest

        with lock, pytest.MonkeyPatch.context() as changed:
            changed.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
            return load()

    return [(metadata, "_load", load_bundled)]
