"""What was edited since a baseline was accepted, or a rebuild staged. Reports tell it, and no verdict."""
