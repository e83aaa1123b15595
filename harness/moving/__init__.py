"""Moves a project from vcrpy: its tests run through our recorder, and their cassettes answer."""
