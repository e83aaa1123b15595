"""Show a run. `summary` works out the facts, and each renderer lays them out."""
