"""Recordings as files: keys, takes, and which recording answers whom. Start at `cassettes`."""
