"""Pure functions of calls: which layer broke."""
