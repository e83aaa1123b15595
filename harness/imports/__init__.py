"""Takes in what other recorders have stored."""
