"""Tests that use vcrpy, observed as they run: `harness audit`, and the gate of `harness accept --vcr`."""
