"""What changes or removes files after a run: accept, prune, and the last sweep for secrets."""
