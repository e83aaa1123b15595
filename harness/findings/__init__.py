"""The checks: pure functions from calls to findings. Start at `check` and `registry`."""
