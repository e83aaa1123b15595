"""Opens recordings of format 1, and makes the loose key by which they and imported ones are named."""
