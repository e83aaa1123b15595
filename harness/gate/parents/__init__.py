"""A git merge in the project: what is in conflict, and how a run compares with each parent."""
