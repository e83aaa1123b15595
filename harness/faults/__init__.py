"""Damaging replies on purpose, and judging what the app did about it."""
