"""Finds the files that have been edited since a long-lived process read them."""
