"""Statistics: whether a metric is better or worse, and when enough cases have been asked."""
