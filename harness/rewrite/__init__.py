"""What files hold in the place of secrets, paths and ids, and the way back."""
