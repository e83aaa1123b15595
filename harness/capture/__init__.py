"""Catching an app's HTTP traffic."""
