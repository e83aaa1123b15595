"""Compares results with baselines, and moves baselines. Start at `verdict`."""
