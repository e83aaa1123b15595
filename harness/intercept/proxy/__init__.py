"""Brings the HTTP of child processes to the recorder. Start at `children`."""
