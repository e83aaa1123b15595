"""Keys, takes and the store."""
