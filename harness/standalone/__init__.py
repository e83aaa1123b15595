"""The ways in that need no pytest: a `harness.replay` block, and the program that `harness run` starts."""
