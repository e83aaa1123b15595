"""Finds secrets, and puts markers and stand-ins in their place. Start at `scrub`."""
