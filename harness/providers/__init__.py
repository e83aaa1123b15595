"""Provider formats: bytes to a decoded call, and back for faults."""
