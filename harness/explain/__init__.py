"""Explains a miss by the nearest recording, and offers masks for what varies."""
