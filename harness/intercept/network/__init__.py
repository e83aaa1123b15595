"""Stops the traffic that no hook has caught."""
