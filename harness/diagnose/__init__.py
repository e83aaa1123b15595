"""Pure functions of calls: which layer broke, and what the checks find."""
