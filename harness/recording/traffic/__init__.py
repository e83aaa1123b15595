"""Tells kinds of traffic apart, by the settings and by the run's own servers. Start at `classify`."""
