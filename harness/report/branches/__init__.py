"""What a report says of a run against other commits: a branch's base, and a merge's parents."""
