"""What a span says of a model call. Tracers pass on whatever shape the app used, so all formats share it."""
