"""The two main sources, `replay` and `record`, and the parts of recording."""
