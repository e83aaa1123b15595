"""Names the cause of an exception that a reply led to."""
