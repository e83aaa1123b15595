"""Runs pytest for a command, in a process of its own, and reads its receipt."""
