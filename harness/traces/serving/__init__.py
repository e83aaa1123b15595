"""Answering an app from the traces that its cases were imported from."""
