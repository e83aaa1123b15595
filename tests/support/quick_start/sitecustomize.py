"""Loaded by each process that a test starts. Collecting garbage is a third of a short run's time."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
