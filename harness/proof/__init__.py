"""The second run, which shows that a replay gives what the first run got. Start at `compare`."""
