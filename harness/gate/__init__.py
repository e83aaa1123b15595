"""Compares results with baselines, and reaches the verdict. Start at `verdict`."""
