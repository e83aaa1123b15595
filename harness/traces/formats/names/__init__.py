"""The conventions for naming a span's attributes, whichever file or service carries the span."""
