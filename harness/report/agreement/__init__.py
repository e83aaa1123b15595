"""A judge's agreement with its labels: the words, and their layout in each view."""
