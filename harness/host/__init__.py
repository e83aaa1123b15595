"""Our footing in the app's process: its clock, its event loop, its forks, and our own sends."""
