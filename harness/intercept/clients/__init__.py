"""A hook for each client, and their helpers. `intercept.hooks` lists and installs them."""
