"""Show a run. `overview` works out the facts, and each renderer lays them out."""
