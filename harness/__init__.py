"""A regression gate for software that calls language models."""
