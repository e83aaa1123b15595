"""`harness import TRACES`: choosing traces, and writing their cases."""
