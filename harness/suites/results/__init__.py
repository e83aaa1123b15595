"""The data that running a case gives: its row, its evidence and its outcome."""
