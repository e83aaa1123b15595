"""One `*_hook` module for each HTTP client, and their helpers. `capture.hooks` lists and installs them."""
