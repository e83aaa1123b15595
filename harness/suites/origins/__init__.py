"""Where a suite's cases come from, and what they are made of, so that a report can tell of an edit."""
