"""Views of a receipt."""
