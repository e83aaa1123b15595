"""Production traces: read from an export, kept as cases, and served to the app that made them."""
