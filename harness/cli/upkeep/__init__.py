"""The commands that tend the cassettes: prune and import."""
