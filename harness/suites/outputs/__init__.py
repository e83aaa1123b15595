"""Turns whatever a suite returns into data that can be compared."""
