"""Ready metrics."""
