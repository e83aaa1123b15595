"""Accepted scorecards as files: reading them, each case's snapshot, stages, and changing them safely."""
