"""Loaded by each process that a test starts. Collecting garbage is a third of a short run's time."""

import atexit
import gc
import sys
from types import ModuleType

gc.set_threshold(100_000)
atexit.register(gc.freeze)
# As if httpx had no `cli` extra. It would load rich and click, which other dev tools have brought.
sys.modules["httpx._main"] = ModuleType("httpx._main")
