"""Catches an app's traffic and hands it to the recorder. `hooks` installs all of it."""
