"""The commands that check a judge."""
